"""Findings as HTML. Users' text is escaped by the template, or enters as JSON that the script shows as text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rescorer.report.causes import plain_name
from rescorer.report.findings import Change, Findings


def render(findings: Findings, title: str, settings: Iterable[tuple[str, str]]) -> str:
    templates = Environment(
        loader=PackageLoader("rescorer", "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = templates.get_template("page.html").render(
        vars(findings),
        title=title,
        settings=settings,
        by_cause=_by_cause(findings.changes),
        script_data=_script_data(findings.changes),
    )
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", page)  # bytes that were not UTF-8


def _by_cause(changes: list[Change]) -> list[tuple[str, list[Change]]]:
    groups = defaultdict(list)
    for change in changes:
        groups[plain_name(change.decision.main_cause)].append(change)
    return sorted(groups.items(), key=lambda item: -len(item[1]))


def _script_data(changes: list[Change]) -> dict[str, Any]:
    """A list a change, not an object: there are thousands. script.html names the fields."""
    causes = list(dict.fromkeys(cause for change in changes for cause in change.decision.gains))
    return {"causes": list(map(plain_name, causes)), "changes": [_row(change, causes) for change in changes]}


def _row(change: Change, causes: list[str]) -> list[Any]:
    decision, is_visible = change.decision, any(column.before != column.after for column in change.columns)
    return [
        decision.key,
        change.conversation,
        change.speaker,
        change.errors,
        plain_name(decision.main_cause),
        [round(lead, 3) for lead in (decision.old_lead, decision.new_lead)],
        [round(decision.gains.get(cause, 0), 3) or 0 for cause in causes],
        [column.after if len(set(column)) == 1 else column for column in change.columns],
        None if is_visible else [decision.before, decision.after],
        change.outcome,
        change.start,
        [astuple(source) for source in decision.sources],
    ]
