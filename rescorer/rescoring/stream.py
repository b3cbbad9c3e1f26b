"""Live rescoring of many conversations, as JSON lines in and out."""

from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.json_lists import json_line
from rescorer.formats.decodes.lists import Lists
from rescorer.formats.decodes.offers import Offer
from rescorer.formats.decodes.record_stream import RecordStream
from rescorer.formats.decodes.records import Record, id_of
from rescorer.formats.live_records import MOST_BYTES, Heading, parse_line
from rescorer.model.model import Model
from rescorer.model.weights import InputKind
from rescorer.rescoring.live import Live
from rescorer.rescoring.options import OldLm, RescoreOptions
from rescorer.rescoring.session import Session


class Stream:
    """One recogniser's output. Past `most_conversations`, the one that has been silent for longest is forgotten."""

    def __init__(
        self, model: Model, old_lm: OldLm, options: RescoreOptions, scores: str = "auto", most_conversations: int = 256
    ) -> None:
        usual = InputKind(options.acoustic_scale or 1.0, has_acoustic=False)
        self._live, self._records = (
            Live(model, old_lm, options, usual, bool(options.acoustic_scale)),
            RecordStream(scores),
        )
        self._live.scores_lone_hypotheses = False
        self._sessions, self._most = OrderedDict[str, Session](), most_conversations
        self.errors = 0

    def answers(self, source: IO[bytes]) -> Iterator[bytes]:
        """A line for each line that is not blank. The next one is not read until that has been taken."""
        for number, line in enumerate(iter(partial(source.readline, MOST_BYTES + 1), b""), 1):
            rest, record = line, {}
            while len(rest) > MOST_BYTES and not rest.endswith(b"\n"):
                rest = source.readline(MOST_BYTES + 1)
            if not line.strip() and len(line) <= MOST_BYTES:
                continue
            try:
                record = parse_line(f"line {number}", line)
                self.rerank(f"line {number}", record)
            except InputError as error:
                self.errors += 1
                record = {"error": str(error), "line": number} | ({"id": key} if (key := id_of(record)) else {})
            yield json_line(record)

    def rerank(self, name: str, record: Record) -> None:
        """Change the record in place. `name` is for messages."""
        heading = Heading.of(name, record)
        if not (heading.closes and heading.is_bare):
            session = self._sessions.get(heading.conversation) or Session.of(self._live)
            self._records.rerank(name, record, partial(self._rescore, name, session, heading), heading.is_final)
            if heading.is_final:
                session.commit()
            self._sessions[heading.conversation] = session
            self._sessions.move_to_end(heading.conversation)
        if heading.closes:
            self._sessions.pop(heading.conversation, None)
        if len(self._sessions) > self._most:
            self._sessions.popitem(last=False)

    def _rescore(
        self, name: str, session: Session, heading: Heading, lists: Lists[Any], acoustic_scale: float, unit: str
    ) -> tuple[np.ndarray, list[Offer]]:
        self._live.usual_scale, self._live.score_unit = acoustic_scale, unit
        try:
            nbest = self._live.nbest(list(lists.text), lists.graph, lists.acoustic, lists.extra.__getitem__)
            _, total, offer = session.new_costs(nbest, heading.speaker, heading.start, heading.end, heading.act)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        is_impossible = lists.graph == np.inf
        if offer:
            is_impossible = np.append(is_impossible, is_impossible[offer.parent])
        return np.where(is_impossible, np.inf, total), [offer._replace(cost=0.0)] if offer else []
