"""Findings as HTML. Users' text enters only through `_tag`, which escapes it, or as JSON that is shown as text."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

from rescorer.metrics.wer import ErrorCounts
from rescorer.model.influence import Influence
from rescorer.report.diffs import AlignedWord
from rescorer.report.findings import Change, Figures, Findings

DOCTYPE = "<!doctype html>"
_DARKEST = 0.25  # the influence at which a cell's colour is full; one scale serves all maps


class _Markup(str):
    """Text that is HTML already."""


def render(findings: Findings, title: str, settings: Iterable[tuple[str, str]]) -> str:
    rate, unit = ("CER", "characters") if findings.characters else ("WER", "words")
    template, browser = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.html", "script.html"))
    page = Template(template).substitute(
        title=_joined([title]),
        rate=rate,
        warnings=_joined(_tag("p", warning, class_="warning") for warning in findings.warnings),
        summary=_summary(findings, rate, unit),
        conversations=_breakdown("conversation", findings.conversations, rate, unit),
        speakers=_breakdown("speaker", findings.speakers, rate, unit),
        causes=_causes(findings.changes),
        influence=_joined(map(_influence_map, findings.influences)) or _tag("p", "No conversation has two speakers."),
        settings=_joined(_joined([_tag("dt", name), _tag("dd", value)]) for name, value in settings),
        changes=_changes_json(findings.changes, "" if findings.characters else " "),
        script=browser,
    )
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", page)  # bytes that were not UTF-8


def _joined(parts: Iterable[object]) -> _Markup:
    return _Markup("".join(part if isinstance(part, _Markup) else escape(str(part)) for part in parts))


def _tag(name: str, *content: object, **attributes: object) -> _Markup:
    pairs = "".join(f' {key.strip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items())
    return _Markup(f"<{name}{pairs}>{_joined(content)}</{name}>")


def _table(name: str, header: Sequence[str], rows: dict[str, list[_Markup]]) -> _Markup:
    """Its headers sort it, and the name of a row filters the changed utterances."""
    head = _tag("tr", *(_tag("th", _tag("button", label), scope="col") for label in header))
    body = (_tag("tr", _tag("th", _tag("a", key, href="#changes"), scope="row"), *cells) for key, cells in rows.items())
    return _tag("div", _tag("table", _tag("thead", head), _tag("tbody", *body), data_filter=name), class_="scroll")


def _signed(name: str, change: float, form: str) -> _Markup:
    """Less is better, of errors and of perplexity."""
    verdict = "better" if change < 0 else "worse" if change else "same"
    return _tag(name, format(change, "+" * bool(change) + form), class_=verdict)


def _perplexities(figures: Figures) -> tuple[float, float]:
    return figures.likelihood["base_perplexity"], figures.likelihood["perplexity"]


def _outcomes(changes: list[Change]) -> tuple[int, int, int]:
    """How many got better, got worse, or did neither."""
    added = [_added_errors(change) for change in changes]
    return sum(errors < 0 for errors in added), sum(errors > 0 for errors in added), added.count(0)


def _added_errors(change: Change) -> int:
    return change.errors[1] - change.errors[0] if change.errors else 0


def _summary(findings: Findings, rate: str, unit: str) -> _Markup:
    def card(label: str, figure: Iterable[object], *lines: str) -> _Markup:
        notes = (_tag("p", line) for line in lines)
        return _tag("div", _tag("h2", label), _tag("p", *figure, class_="figure"), *notes, class_="card")

    def edits(counts: ErrorCounts) -> str:
        return f"{counts.insertions:,} ins, {counts.deletions:,} del, {counts.substitutions:,} sub"

    overall, comparison, interval = findings.overall, findings.comparison, findings.comparison.interval
    before, after, (base, model) = overall.before, overall.after, _perplexities(overall)
    better, worse, neither = _outcomes(findings.changes)
    errors = card(
        f"{rate} %, on {after.words:,} {unit}",
        [f"{before.wer:.2f} → {after.wer:.2f} ", _signed("small", comparison.difference, ".2f")],
        f"Before: {edits(before)}",
        f"After: {edits(after)}",
        f"95% interval of the change: {interval.low:+.2f} to {interval.high:+.2f}",
        f"p = {comparison.p_value:.4f}, by bootstrap over {interval.units:,} {interval.unit}",
    )
    perplexity = card(
        f"Perplexity, on {overall.likelihood['tokens']:,} tokens",
        [f"{base:.2f} → {model:.2f} ", _signed("small", model / base - 1, ".1%")],
        "Of the references: the base LM, then the model with past context.",
        f"{overall.likelihood['oovs']:,} OOVs are left out of both.",
    )
    changed = card(
        f"Changed, of {after.utterances:,} utterances",
        [f"{len(findings.changes):,}"],
        f"{better:,} better, {worse:,} worse, {neither:,} neither",
        f"Utterances with an error: {before.ser:.1f}% → {after.ser:.1f}%",
    )
    return _joined([errors, perplexity, changed])


def _breakdown(name: str, table: dict[str, Figures], rate: str, unit: str) -> _Markup:
    def cells(figures: Figures) -> list[_Markup]:
        before, after, (base, model) = figures.before, figures.after, _perplexities(figures)
        perplexities = [_tag("td", f"{base:.1f}"), _tag("td", f"{model:.1f}"), _signed("td", model / base - 1, ".1%")]
        return [
            _tag("td", f"{before.wer:.2f}"),
            _tag("td", f"{after.wer:.2f}"),
            _signed("td", after.wer - before.wer, ".2f"),
            *(perplexities if figures.likelihood["tokens"] else [_tag("td", "–")] * 3),
            _tag("td", after.words),
        ]

    header = [name, f"{rate} before", f"{rate} after", "change", "base ppl", "model ppl", "change", unit]
    return _table(name, header, {member: cells(figures) for member, figures in table.items()})


def _causes(changes: list[Change]) -> _Markup:
    groups = defaultdict(list)
    for change in changes:
        groups[change.decision.main_cause].append(change)
    rows = {
        cause: [
            _signed("td", sum(map(_added_errors, group)), "d"),
            *(_tag("td", count) for count in (len(group), *_outcomes(group))),
        ]
        for cause, group in sorted(groups.items(), key=lambda item: -len(item[1]))
    }
    header = ["main cause", "errors", "changed", "better", "worse", "neither"]
    return _table("cause", header, rows) if rows else _tag("p", "No utterance changed.")


def _influence_map(found: Influence) -> _Markup:
    def cell(share: float, speaker: str, source: str) -> _Markup:
        depth = min(share / _DARKEST, 1) ** 0.5
        return _tag("td", f"{100 * share:.1f}", style=f"--depth:{depth:.2f}", title=f"{speaker} from {source}")

    numbers = range(1, len(found.speakers) + 1)
    head = _tag("tr", *(_tag("th", label, scope="col") for label in ("", *numbers, "words")))
    rows = (
        _tag(
            "tr",
            _tag("th", f"{number} ", _tag("bdi", speaker), scope="row"),
            *(cell(share, speaker, source) for share, source in zip(shares, found.speakers, strict=True)),
            _tag("td", words),
        )
        for number, speaker, shares, words in zip(numbers, found.speakers, found.matrix, found.words, strict=True)
    )
    table = _tag("table", _tag("caption", found.conversation), _tag("thead", head), _tag("tbody", *rows))
    return _tag("div", table, class_="map")


def _changes_json(changes: list[Change], space: str) -> str:
    """A list a change, not an object: there are thousands. script.html names the fields."""
    causes = list(changes[0].decision.gains) if changes else []
    rows = [
        [
            change.decision.key,
            change.conversation,
            change.speaker,
            change.errors,
            change.decision.main_cause,
            [round(lead, 3) for lead in (change.decision.old_lead, change.decision.new_lead)],
            [round(change.decision.gains[cause], 3) or 0 for cause in causes],
            [column.after if len(set(column)) == 1 else column for column in change.columns],
            None if _shows_change(change.columns) else [change.decision.before, change.decision.after],
        ]
        for change in changes
    ]
    text = json.dumps({"causes": causes, "space": space, "changes": rows}, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", "\\u003c")  # so that no word can end the script element, or open a comment in it


def _shows_change(columns: list[AlignedWord]) -> bool:
    return any(column.before != column.after for column in columns)
