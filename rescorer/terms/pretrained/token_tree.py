"""Hypotheses as one tree of tokens, with only the nodes that tell them apart."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

Tokens = tuple[int, ...]
Line = tuple[Tokens, ...]  # each word's tokens, and then those of the line's end
Steps = tuple[tuple[Tokens, int], ...]  # a word's tokens, each after those before it in the hypothesis


def flat(line: Line) -> Tokens:
    return tuple(chain.from_iterable(line))


@dataclass(frozen=True)
class Contest:
    """The rival hypotheses of one utterance."""

    prompt: Tokens
    hypotheses: Sequence[Line]

    def steps(self, memory: int) -> list[list[Steps]]:
        """For each word of each hypothesis. A word that all share has none, since it cannot tell them apart.

        Once a hypothesis has agreed with an earlier one for `memory` tokens, it goes on as that one.
        """
        merged: dict[tuple[Tokens, int], Tokens] = {}
        paths = []
        for line in self.hypotheses:
            path, times = list[Steps](), Counter[Tokens]()
            before: Tokens = ()
            recent: Tokens = ()
            for word in line:
                steps = []
                for token in word:
                    steps.append((before, token))
                    recent = (*recent, token)[-memory:]
                    times[recent] += 1  # a phrase that is said again is not where it was the first time
                    before = merged.setdefault((recent, times[recent]), (*before, token))
                path.append(tuple(steps))
            paths.append(path)
        shared = set(paths[0]).intersection(*paths)
        return [[() if steps in shared else steps for steps in path] for path in paths]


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


class Pass:
    """The contests that go through the network together, as one tree. They may be of several conversations."""

    def __init__(self, known: Tokens) -> None:
        """`known` are the tokens whose keys and values are at hand."""
        self.tree, self._known = TokenTree(), known
        self.asked: list[list[list[list[tuple[int, int]]]]] = []  # [contest, hypothesis, word, step]: node and token
        self.prompt: Tokens = ()  # the last one,
        self.prompt_nodes: list[int] = []  # and its nodes
        self.kept = 0  # how many nodes, the first, need not be computed again

    def size_with(self, prompt: Tokens, steps: list[list[Steps]]) -> int:
        """How many nodes there would be at most."""
        branches = TokenTree()
        for before in {before for path in steps for word in path for before, _ in word}:
            branches.add(before)
        return len(self.tree.nodes) + len(prompt) - common(prompt, self.prompt) + len(branches.nodes)

    def add(self, prompt: Tokens, steps: list[list[Steps]]) -> None:
        self.prompt, self.prompt_nodes = prompt, self.tree.add(prompt)[1:]
        root = self.prompt_nodes[-1]
        if not self.asked:
            self.kept = common(prompt, self._known)
        self.kept = min(self.kept, root)  # its logits are needed
        self.asked.append(
            [[[(self.tree.add(before, root)[-1], token) for before, token in word] for word in path] for path in steps]
        )


def common(one: Tokens, other: Tokens) -> int:
    """The length of their common start."""
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
