"""What a report shows. Its figures are those of `rescorer wer`, `ppl` and `influence`."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np

from rescorer.conversation.corpus import Corpus, Names
from rescorer.conversation.marks import scored_rows
from rescorer.errors import InputError, examples
from rescorer.metrics.bootstrap import Comparison, paired_bootstrap
from rescorer.metrics.pairing import pair_by_id
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.metrics.wer import ErrorCounts, align_plain, error_counts
from rescorer.model.influence import Influence, influence
from rescorer.model.model import Model
from rescorer.model.perplexity import likelihood
from rescorer.report.changes import Decision
from rescorer.report.diffs import AlignedWord, diff
from rescorer.report.sources import start_of
from rescorer.text import Text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Figures:
    """Of some utterances. All but the first two need references."""

    utterances: int
    changed: int
    before: ErrorCounts | None = None
    after: ErrorCounts | None = None
    likelihood: dict[str, float] | None = None  # as `rescorer ppl --json` prints it


@dataclass(frozen=True)
class Change:
    decision: Decision
    conversation: str
    speaker: str
    start: float | None
    columns: list[AlignedWord]
    errors: tuple[int, int] | None = None  # before and after, where a reference counts

    @property
    def added_errors(self) -> int:
        return self.errors[1] - self.errors[0] if self.errors else 0

    @property
    def outcome(self) -> str:
        if self.errors is None:
            return "not scored"
        return "better" if self.added_errors < 0 else "worse" if self.added_errors else "neither"


@dataclass(frozen=True)
class Findings:
    rules: ScoringRules
    overall: Figures
    conversations: dict[str, Figures]
    speakers: dict[str, Figures]
    changes: list[Change]  # in the order spoken
    influences: list[Influence]  # of the conversations with several speakers
    comparison: Comparison | None = None  # None without references
    warnings: list[str] = field(default_factory=list)


def find(
    model: Model, spoken: Corpus, references: Corpus | None, decisions: list[Decision], rules: ScoringRules
) -> Findings:
    """`references` is the corpus `spoken`, read with its marks. Without it, `spoken` need only say who spoke when."""
    if not decisions:
        raise InputError("the decode holds no utterances; check that it finished")
    if references is None:
        return _unscored(model, spoken, decisions, rules)
    return _scored(model, spoken, references, decisions, rules)


def _unscored(model: Model, corpus: Corpus, decisions: list[Decision], rules: ScoringRules) -> Findings:
    by_key = {decision.key: decision for decision in decisions}
    corpus = corpus.take(np.flatnonzero([key in by_key for key in corpus.keys]))
    decisions = [by_key[key] for key in corpus.keys]
    before = Text.from_rows(decision.before.split() for decision in decisions)
    after = Text.from_rows(decision.after.split() for decision in decisions)
    is_changed = np.array([decision.changed for decision in decisions])

    def change(row: int) -> Change:
        columns = [AlignedWord("", old, "", new) for old, new in align_plain(before[row], after[row])]
        return Change(decisions[row], *_who_and_when(corpus, row), columns)

    def table(names: Names) -> dict[str, Figures]:
        groups = sorted(names.groups().items())
        return {name: Figures(len(rows), int(is_changed[rows].sum())) for name, rows in groups}

    changes = list(map(change, np.flatnonzero(is_changed).tolist()))
    overall, influences = Figures(len(corpus), len(changes)), _influences(model, replace(corpus, text=after))
    return Findings(rules, overall, table(corpus.conversation), table(corpus.speaker), changes, influences)


def _scored(
    model: Model, spoken: Corpus, references: Corpus, decisions: list[Decision], rules: ScoringRules
) -> Findings:
    keys, said = [decision.key for decision in decisions], references.transcripts
    before = pair_by_id(references.keys, keys, Text.from_rows(decision.before.split() for decision in decisions))
    after = pair_by_id(references.keys, keys, Text.from_rows(decision.after.split() for decision in decisions))
    rules = rules.suited_to(said, before.text)
    old, new = (error_counts(said, paired.text, rules) for paired in (before, after))
    scored = scored_rows(said)
    if not old[scored, 0].any():
        raise InputError("DATA has no words to score against; check it, --ignore and --filter")
    likely = likelihood(model, spoken)
    changed = {decision.key: decision for decision in decisions if decision.changed}
    is_changed = np.array([key in changed for key in references.keys])

    def figures(rows: np.ndarray, spoken_rows: np.ndarray) -> Figures:
        errors = ErrorCounts.of(old[rows]), ErrorCounts.of(new[rows])
        return Figures(len(rows), int(is_changed[rows].sum()), *errors, likely.summary(spoken_rows))

    def table(names: Names, spoken_names: Names) -> dict[str, Figures]:
        groups, spoken_groups = names.take(scored).groups(), spoken_names.groups()
        return {name: figures(scored[groups[name]], np.array(spoken_groups[name], int)) for name in sorted(groups)}

    def change(row: int, counts: bool, reference: list[str], first: list[str], second: list[str]) -> Change:
        errors = (int(old[row, 1:].sum()), int(new[row, 1:].sum())) if counts else None
        decision, columns = changed[references.keys[row]], diff(reference, first, second, rules.characters)
        return Change(decision, *_who_and_when(references, row), columns, errors)

    rows = np.flatnonzero(is_changed)
    compared = (rules.apply(text.take(rows)) if len(rows) else () for text in (said, before.text, after.text))
    return Findings(
        rules,
        figures(scored, np.arange(len(spoken))),
        table(references.conversation, spoken.conversation),
        table(references.speaker, spoken.speaker),
        list(map(change, rows.tolist(), np.isin(rows, scored), *compared)),
        _influences(model, spoken),
        paired_bootstrap(old[scored], new[scored], references.conversation.ids[scored]),
        _warnings([references.keys[row] for row in scored[after.missing[scored]].tolist()], after.unknown),
    )


def _who_and_when(corpus: Corpus, row: int) -> tuple[str, str, float | None]:
    return corpus.conversation[row], corpus.speaker[row], start_of(corpus, row)


def _influences(model: Model, corpus: Corpus) -> list[Influence]:
    return [found for found in influence(model, corpus) if len(found.speakers) > 1]


def _warnings(missing: list[str], unknown: list[str]) -> list[str]:
    kinds = {
        "References that count as deleted, having no hypothesis": missing,
        "Hypotheses that are left out, having no reference": unknown,
    }
    warnings = [f"{what}: {len(keys)} ({examples(keys)})" for what, keys in kinds.items() if keys]
    for warning in warnings:
        log.warning("%s", warning)
    return warnings
