"""Scoring hypotheses with a transformers model.

A stretch of a conversation is one tree: the prompt is its trunk, and each utterance's hypotheses branch off where
the utterance began. One pass scores many utterances, and the trunk's keys and values are kept for the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from inspect import signature
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from rescorer.terms.pretrained.token_tree import Contest, Step, Tokens, TokenTree

MEMORY = 4  # tokens for which hypotheses must agree to count as alike again
PASS_TOKENS = 192  # new ones in a pass: enough for fast matrix products, while few attend to others' branches
_LONGEST = 2048
# What limits how far back a model sees. Within that, a sliding window is plain attention.
_LIMITS = ("max_position_embeddings", "max_seq_len", "sliding_window", "window_size", "attention_chunk_size")


@dataclass
class Trunk:
    """The last prompt, and its keys and values."""

    tokens: Tokens = ()
    layers: list[tuple[torch.Tensor, torch.Tensor]] = field(default_factory=list)


class Network:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self._tokenizer, config = model, tokenizer, model.config.get_text_config()
        limits = [getattr(config, name, None) for name in _LIMITS]
        self.length = min([_LONGEST, *(limit for limit in limits if isinstance(limit, int) and limit > 0)])
        self.start: Tokens = () if tokenizer.bos_token_id is None else (tokenizer.bos_token_id,)
        self.encode = lru_cache(1 << 14)(self._encode)
        self._cache_argument = "cache" if "cache" in signature(model.forward).parameters else "past_key_values"

    def _encode(self, text: str, after: str = "") -> Tokens:
        """`after` is what the text follows, since some tokenizers treat the start of a text differently."""
        text = (after + text).encode(errors="replace").decode()  # words may hold bytes that are not UTF-8
        tokens = tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))
        return tokens[_common(tokens, self.encode(after)) :] if after else tokens

    def new_trunk(self) -> Trunk:
        return Trunk()

    def costs(self, contests: Sequence[Contest], trunk: Trunk, memory: int = MEMORY) -> Iterator[np.ndarray]:
        """For each contest: its hypotheses' costs in nats, up to a constant. Prompts are best given as they grow."""
        waiting: list[tuple[Tokens, list[list[Step]]]] = []
        branches = 0
        for contest in contests:
            prompt, fits = contest.prompt, self.takes_trees and max(map(len, contest.hypotheses)) < self.length
            steps = contest.steps(memory) if fits else []
            size = _size(steps)
            fits = fits and len(prompt) + size <= self.length
            if waiting:
                last = waiting[-1][0]
                is_full = len(last) - _common(last, trunk.tokens) + branches >= PASS_TOKENS
                if is_full or not fits or prompt[: len(last)] != last or len(prompt) + branches + size > self.length:
                    yield from self._together(waiting, trunk)
                    waiting, branches = [], 0
            if fits:
                waiting.append((prompt, steps))
                branches += size
            else:
                yield np.array([self._alone(prompt + each)[len(prompt) - 1 :].sum() for each in contest.hypotheses])
        if waiting:
            yield from self._together(waiting, trunk)

    def is_causal(self) -> bool:
        return np.allclose(self._alone((5, 6, 7, 8))[:2], self._alone((5, 6, 7, 9, 3))[:2], atol=1e-3)

    @cached_property
    def takes_trees(self) -> bool:
        """Found by trying. Recurrent models do not, nor those whose attention goes by distance, as with ALiBi."""
        trunk = Trunk()
        for prompt in ((5, 6), (5, 6, 7, 8)):
            contest = Contest(prompt, [(9, 10, 11, 12, 13, 14), (15, 16, 17)])
            try:
                (found,) = self._together([(prompt, contest.steps(_LONGEST))], trunk)
            except Exception:  # each architecture fails in its own way
                return False
        expected = [self._alone(prompt + each)[len(prompt) - 1 :].sum() for each in contest.hypotheses]
        return np.allclose(found, expected, rtol=0, atol=2e-3)

    @torch.inference_mode()
    def _together(self, contests: list[tuple[Tokens, list[list[Step]]]], trunk: Trunk) -> list[np.ndarray]:
        """Each prompt begins with the one before."""
        tree, longest = TokenTree(), contests[-1][0]
        tree.add(longest)
        asked = [
            [[(tree.add(before, len(prompt) - 1)[-1], token) for before, token in path] for path in steps]
            for prompt, steps in contests
        ]
        edges = sorted({edge for paths in asked for path in paths for edge in path})
        if not edges:
            return [np.zeros(len(paths)) for paths in asked]
        kept = min(_common(longest, trunk.tokens), edges[0][0])
        parents, tokens = zip(*list(tree.nodes)[kept:], strict=True)
        sees = np.zeros((len(tokens), len(tree.nodes)), bool)
        sees[:, :kept] = True
        for row, parent in enumerate(parents):
            if parent >= kept:
                sees[row] = sees[parent - kept]
            else:
                sees[row, parent + 1 :] = False
            sees[row, kept + row] = True
        cache: Any = DynamicCache()
        for layer, (keys, values) in enumerate(trunk.layers if kept else ()):
            cache.update(keys[:, :, :kept], values[:, :, :kept], layer)
        nodes, row_of = np.unique([node for node, _ in edges], return_inverse=True)
        logits = self.model(
            input_ids=self._tensor([tokens]),
            attention_mask=self._tensor(np.where(sees, np.float32(0), np.finfo(np.float32).min))[None, None],
            position_ids=self._tensor(sees.sum(1) - 1)[None],
            use_cache=True,
            logits_to_keep=self._tensor(nodes - kept),
            **{self._cache_argument: cache},
        ).logits[0]
        trunk.tokens, trunk.layers = longest, [(layer.keys, layer.values) for layer in cache.layers]
        rows, following = self._tensor(row_of), self._tensor([token for _, token in edges])
        cost = dict(zip(edges, (logits.logsumexp(1)[rows] - logits[rows, following]).tolist(), strict=True))
        return [np.array([sum(map(cost.__getitem__, path), 0.0) for path in paths]) for paths in asked]

    @torch.inference_mode()
    def _alone(self, tokens: Tokens) -> np.ndarray:
        """The cost of each token but the first. Past the model's length, windows overlap by half."""
        costs: list[float] = []
        while len(costs) < len(tokens) - 1:
            first = max(len(costs) - self.length // 2, 0)
            window = self._tensor(tokens[first : first + self.length])
            logits = self.model(input_ids=window[None], use_cache=False).logits[0, :-1]
            costs += torch.nn.functional.cross_entropy(logits, window[1:], reduction="none").tolist()[
                len(costs) - first :
            ]
        return np.array(costs)

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, device=self.model.device)


def _size(steps: list[list[Step]]) -> int:
    """How many nodes they need."""
    tree = TokenTree()
    for before in {before for path in steps for before, _ in path}:
        tree.add(before)
    return len(tree.nodes)


def _common(one: Tokens, other: Tokens) -> int:
    """The length of their common start."""
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
