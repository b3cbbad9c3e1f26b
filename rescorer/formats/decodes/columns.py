"""N-best tables with lines of `<utterance>-<rank> acoustic lm more... | words`, all scores natural logs.

They do not state their acoustic scale, so the ranks are the only record of the recogniser's choice.
"""

from pathlib import Path

import numpy as np

from rescorer.formats.decodes.keyed import group_hypotheses, keyed_lines
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.numbers import match_lines, read_numbers, replace_numbers
from rescorer.formats.fields import Spans
from rescorer.formats.files import create, to_bytes

Source = tuple[Spans, Spans, np.ndarray]  # the lines, their LM scores, and each hypothesis's line


class ScoreColumns(ListDecode[Source]):
    is_ranked_anew = True

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, [path])
        self.path = path

    def _load(self, part: int) -> Lists[Source]:
        lines, keys, rest = keyed_lines(self.path)
        count = max(len(to_bytes(rest.string(0)).partition(b"|")[0].split()), 1)
        pattern = rb"\s*+" + rb"([^\s|]++)\s++" * min(count, 50) + rb"\|(.*)"
        *fields, words = match_lines(self.name, rest, pattern, f"{count} scores, | and words")
        utterances, first, rows = group_hypotheses(self.name, keys)
        costs = [-read_numbers(self.name, field)[rows] for field in fields]
        acoustic, graph, *others = costs if count > 1 else (np.zeros(len(rows)), *costs)
        extra = {f"score{column}": values for column, values in enumerate(others, 3)}
        return Lists(utterances, first, words[rows].text(), graph, acoustic, (lines, fields[:2][-1], rows), extra)

    def _hypothesis_keys(self, lists: Lists[Source]) -> list[str]:
        lines, _, rows = lists.source
        return lines[rows].partition()[0].strings()

    def _save(self, out: str, part: int, lists: Lists[Source], new: NewCosts) -> None:
        """The keys stay in the order of their ranks, and the rest of each line moves to its new rank."""
        lines, fields, rows = lists.source
        keys, ranked = lines.partition()[0], rows[new.ranking]
        after_keys = Spans(lines.data, keys.ends, lines.ends)
        moved = replace_numbers(after_keys[ranked], fields[ranked], -new.graph[new.ranking]).split(b"\n")[:-1]
        with create(Path(out)) as file:
            file.writelines(to_bytes(key) + rest + b"\n" for key, rest in zip(keys[rows].strings(), moved, strict=True))
