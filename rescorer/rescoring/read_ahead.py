"""Both passes in one process, with the first only as far ahead as the second needs it."""

from collections import defaultdict

import numpy as np

from rescorer.rescoring.conversations import Counts
from rescorer.rescoring.passes import Outcome, Passes


class ReadAhead:
    """A conversation mostly lies in neighbouring parts, whose batches are then kept and need not be read again."""

    def __init__(self, passes: Passes) -> None:
        self._passes, self._counts = passes, defaultdict[int, list[Counts]](list)
        self._states = passes.states(self._counts)
        self._uncounted = np.bincount(passes.conversations.schedule.conversation)  # each conversation's utterances
        self._conversations_of: list[list[int]] = []  # for each part that is counted

    def write(self, out: str, part: int) -> Outcome:
        while self._passes.needs_counts and not self._is_ready(part):
            found = self._passes.count(len(self._conversations_of) + 1, keep=True)
            for conversation, counts in found:
                self._counts[conversation].append(counts)
                self._uncounted[conversation] -= len(counts.rows)
            self._conversations_of.append([conversation for conversation, _ in found])
        return self._passes.write(out, self._states, part)

    def _is_ready(self, part: int) -> bool:
        """An utterance of DATA that has not turned up yet may be in any later part."""
        counted = len(self._conversations_of)
        if counted == self._passes.decode.parts:
            return True
        return counted >= part and not self._uncounted[self._conversations_of[part - 1]].any()
