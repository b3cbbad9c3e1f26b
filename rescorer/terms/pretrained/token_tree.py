"""Hypotheses as one tree of tokens, with only the nodes that tell them apart."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Tokens = tuple[int, ...]
Step = tuple[Tokens, int]  # a token after others


@dataclass(frozen=True)
class Contest:
    """The rival hypotheses of one utterance."""

    prompt: Tokens
    hypotheses: Sequence[Tokens]

    def steps(self, memory: int) -> list[list[Step]]:
        """For each hypothesis: its tokens, less those that all share, each with what it follows after the prompt.

        Once a hypothesis has agreed with an earlier one for `memory` tokens, it goes on as that one.
        """
        merged: dict[tuple[Tokens, int], Tokens] = {}
        paths = []
        for tokens in self.hypotheses:
            path, times = list[Step](), Counter[Tokens]()
            before: Tokens = ()
            for stop, token in enumerate(tokens, 1):
                path.append((before, token))
                recent = tokens[max(stop - memory, 0) : stop]
                times[recent] += 1  # a phrase that is said again is not where it was the first time
                before = merged.setdefault((recent, times[recent]), (*before, token))
            paths.append(path)
        shared = set(paths[0]).intersection(*paths)
        return [[step for step in path if step not in shared] for path in paths]


class TokenTree:
    """Nodes are numbered as they are added, so parents come first. The root's parent is -1."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, int], int] = {}  # by parent and token

    def add(self, tokens: Iterable[int], node: int = -1) -> list[int]:
        """The node that they follow, and theirs."""
        path = [node]
        for token in tokens:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        return path
