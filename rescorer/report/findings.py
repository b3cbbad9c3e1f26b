"""The figures of a report. They are those of `rescorer wer`, `ppl` and `influence`."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from rescorer.conversation.corpus import Corpus, Names
from rescorer.conversation.marks import scored_rows
from rescorer.errors import InputError, examples
from rescorer.metrics.bootstrap import Comparison, paired_bootstrap
from rescorer.metrics.pairing import pair_by_id
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.metrics.wer import ErrorCounts, error_counts
from rescorer.model.influence import Influence, influence
from rescorer.model.model import Model
from rescorer.model.perplexity import likelihood
from rescorer.report.changes import Decision
from rescorer.report.diffs import AlignedWord, diff
from rescorer.text import Text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Figures:
    """Of some utterances."""

    before: ErrorCounts
    after: ErrorCounts
    likelihood: dict[str, float]  # as `rescorer ppl --json` prints it


@dataclass(frozen=True)
class Change:
    decision: Decision
    conversation: str
    speaker: str
    errors: tuple[int, int] | None  # before and after; None where the reference does not count
    columns: list[AlignedWord]

    @property
    def added_errors(self) -> int:
        return self.errors[1] - self.errors[0] if self.errors else 0


@dataclass(frozen=True)
class Findings:
    rules: ScoringRules
    overall: Figures
    comparison: Comparison
    conversations: dict[str, Figures]
    speakers: dict[str, Figures]
    changes: list[Change]  # in the order spoken
    influences: list[Influence]  # of the conversations with several speakers
    warnings: list[str]


def find(model: Model, spoken: Corpus, references: Corpus, decisions: list[Decision], rules: ScoringRules) -> Findings:
    """`references` is the corpus `spoken`, read with its marks."""
    if not decisions:
        raise InputError("the decode holds no utterances; check that it finished")
    keys, said = [decision.key for decision in decisions], references.transcripts
    before = pair_by_id(references.keys, keys, Text.from_rows(decision.before.split() for decision in decisions))
    after = pair_by_id(references.keys, keys, Text.from_rows(decision.after.split() for decision in decisions))
    rules = rules.suited_to(said, before.text)
    old, new = (error_counts(said, paired.text, rules) for paired in (before, after))
    scored = scored_rows(said)
    if not old[scored, 0].any():
        raise InputError("DATA has no words to score against; check it, --ignore and --filter")
    likely = likelihood(model, spoken)

    def figures(rows: np.ndarray, spoken_rows: np.ndarray) -> Figures:
        return Figures(ErrorCounts.of(old[rows]), ErrorCounts.of(new[rows]), likely.summary(spoken_rows))

    def table(names: Names, spoken_names: Names) -> dict[str, Figures]:
        groups, spoken_groups = _rows_by_name(names.take(scored)), _rows_by_name(spoken_names)
        return {name: figures(scored[groups[name]], np.array(spoken_groups[name], int)) for name in sorted(groups)}

    changed = {decision.key: decision for decision in decisions if decision.changed}
    rows = np.flatnonzero([key in changed for key in references.keys])
    compared = (rules.apply(text.take(rows)) if len(rows) else () for text in (said, before.text, after.text))
    changes = [
        Change(
            changed[references.keys[row]],
            references.conversation[row],
            references.speaker[row],
            (int(old[row, 1:].sum()), int(new[row, 1:].sum())) if counts else None,
            diff(reference, first, second, rules.characters),
        )
        for row, counts, reference, first, second in zip(rows.tolist(), np.isin(rows, scored), *compared, strict=True)
    ]
    return Findings(
        rules,
        figures(scored, np.arange(len(spoken))),
        paired_bootstrap(old[scored], new[scored], references.conversation.ids[scored]),
        table(references.conversation, spoken.conversation),
        table(references.speaker, spoken.speaker),
        changes,
        [found for found in influence(model, spoken) if len(found.speakers) > 1],
        _warnings([references.keys[row] for row in scored[after.missing[scored]].tolist()], after.unknown),
    )


def _rows_by_name(names: Names) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, name in enumerate(names.tolist()):
        rows[name].append(row)
    return rows


def _warnings(missing: list[str], unknown: list[str]) -> list[str]:
    kinds = {
        "References that count as deleted, having no hypothesis": missing,
        "Hypotheses that are left out, having no reference": unknown,
    }
    warnings = [f"{what}: {len(keys)} ({examples(keys)})" for what, keys in kinds.items() if keys]
    for warning in warnings:
        log.warning("%s", warning)
    return warnings
