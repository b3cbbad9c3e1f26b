"""Scoring hypotheses with a transformers model.

A stretch of a conversation is one tree: the prompt is its trunk, and each utterance's hypotheses branch off where
the utterance began. One pass scores many utterances, also of several conversations, and the last prompt's keys and
values are kept for the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from inspect import signature
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from rescorer.terms.pretrained.token_tree import Contest, Line, Pass, Tokens, common, flat
from rescorer.text import offsets_of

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
        return tokens[common(tokens, self.encode(after)) :] if after else tokens

    def new_trunk(self) -> Trunk:
        return Trunk()

    def costs(self, contests: Sequence[Contest], trunk: Trunk, memory: int = MEMORY) -> Iterator[list[np.ndarray]]:
        """For each contest and hypothesis: each word's cost in nats, or 0 where all hypotheses share the word.

        Prompts are best given as they grow.
        """
        waiting = Pass(trunk.tokens)
        for contest in contests:
            prompt, lines = contest.prompt, contest.hypotheses
            fits = self.takes_trees and max(len(flat(line)) for line in lines) < self.length
            steps = contest.steps(memory) if fits else []
            is_full = len(waiting.tree.nodes) - waiting.kept >= PASS_TOKENS
            if is_full or not fits or waiting.size_with(prompt, steps) > self.length:
                yield from self._together(waiting, trunk)
                waiting = Pass(trunk.tokens)
            if fits and (waiting.asked or waiting.size_with(prompt, steps) <= self.length):
                waiting.add(prompt, steps)
            else:
                yield [self._words_alone(prompt, line) for line in lines]
        yield from self._together(waiting, trunk)

    def is_causal(self) -> bool:
        return np.allclose(self._alone((5, 6, 7, 8))[:2], self._alone((5, 6, 7, 9, 3))[:2], atol=1e-3)

    @cached_property
    def takes_trees(self) -> bool:
        """Found by trying. Recurrent models do not, nor those whose attention goes by distance, as with ALiBi."""
        trunk = Trunk()
        for prompt in ((5, 6), (5, 6, 7, 8)):
            contest, one = Contest(prompt, [((9, 10, 11, 12, 13, 14),), ((15, 16, 17),)]), Pass(trunk.tokens)
            one.add(prompt, contest.steps(_LONGEST))
            try:
                (found,) = self._together(one, trunk)
            except Exception:  # each architecture fails in its own way
                return False
        return np.allclose(found, [self._words_alone(prompt, each) for each in contest.hypotheses], rtol=0, atol=2e-3)

    @torch.inference_mode()
    def _together(self, work: Pass, trunk: Trunk) -> list[list[np.ndarray]]:
        tree, kept = work.tree, work.kept
        edges = sorted({edge for paths in work.asked for path in paths for word in path for edge in word})
        if not edges:
            return [[np.zeros(len(path)) for path in paths] for paths in work.asked]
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
        trunk.tokens, stem = work.prompt, self._tensor(work.prompt_nodes)
        trunk.layers = [(layer.keys[:, :, stem], layer.values[:, :, stem]) for layer in cache.layers]
        rows, following = self._tensor(row_of), self._tensor([token for _, token in edges])
        cost = dict(zip(edges, (logits.logsumexp(1)[rows] - logits[rows, following]).tolist(), strict=True))
        return [
            [np.array([sum(map(cost.__getitem__, word), 0.0) for word in path]) for path in paths]
            for paths in work.asked
        ]

    def _words_alone(self, prompt: Tokens, line: Line) -> np.ndarray:
        so_far = np.append(0, self._alone(prompt + flat(line))[len(prompt) - 1 :].cumsum())
        return np.diff(so_far[offsets_of(list(map(len, line)))])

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
