"""Choosing the conversations that mixture weights are fitted on, and making sure that they are fit for it."""

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError, examples
from rescorer.lm.examples import Example, with_errors
from rescorer.lm.schedule import Schedule
from rescorer.model.model import Model
from rescorer.queries import UNKNOWN, Queries
from rescorer.text import runs

MOST_WORDS = 120_000  # more would only cost time
_SEEN = 0.9  # an LM that has nearly all of a text's longest n-grams was made from it
_ENOUGH_NGRAMS = 50


def hold_out(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """The rest and every tenth conversation; or, of a single conversation, its last fifth."""
    conversations = corpus.conversations()
    if len(conversations) > 1:
        step = max(min(10, len(conversations)), len(corpus.transcripts.ids) // MOST_WORDS)
        held = np.concatenate(conversations[min(step, len(conversations)) - 1 :: step])
    else:
        held = np.arange(len(corpus) * 4 // 5, len(corpus))
    parts = corpus.take(np.setdiff1d(np.arange(len(corpus)), held)), corpus.take(held)
    if not all(len(part.transcripts.ids) for part in parts):
        raise InputError("the training corpus is too small to hold any of it out; give more text, or --dev")
    return parts


def sample(corpus: Corpus, random: np.random.Generator) -> Corpus:
    """About MOST_WORDS words of the corpus, in whole conversations."""
    conversations = corpus.conversations()
    order = random.permutation(len(conversations))
    lengths = corpus.transcripts.lengths
    chosen = order[runs(np.array([lengths[conversations[i]].sum() for i in order]), MOST_WORDS)[0]]
    return corpus.take(np.concatenate([conversations[i] for i in np.sort(chosen)]))


def examples_of(
    model: Model, held_out: Corpus, labels: list[str] | None, noise: float, random: np.random.Generator
) -> list[Example]:
    """A sample of the conversations, with a share of the context's words replaced."""
    held_out, end = sample(held_out, random), model.mixture.end
    return [
        Example(with_errors(timeline, noise, end, random), np.arange(len(timeline)), said)
        for timeline, said in Schedule.of(held_out, labels).transcripts(model.tokens(held_out.transcripts), end)
    ]


def check_unseen(model: Model, train: Corpus, held_out: Corpus, given: bool) -> None:
    """Weights fitted on text that a component was made from go almost all to that component."""
    base, tokens = model.mixture.base, model.tokens(held_out.transcripts)
    if np.mean(tokens.ids == UNKNOWN) > 0.8:
        words = examples(held_out.transcripts.words[i] for i in held_out.transcripts.ids[:4])
        raise InputError(
            f"the base LM lacks nearly all words of the held-out text ({words}); check the LM, and --pieces"
        )
    queries = Queries.of_sentences(tokens.ids, tokens.offsets, None)
    # A state as deep as the table allows shows that the history is in it. Short and common ones prove nothing.
    longest = min(base.order - 1, 3)
    long = queries.depth > longest + 1
    if longest < 2 or np.count_nonzero(long) < _ENOUGH_NGRAMS:
        return
    histories = queries.recent(longest)[long]
    _, distinct = np.unique(histories, axis=0, return_index=True)
    found = base.depths(base.states(queries.parent, queries.last))[long][distinct] >= longest
    if (
        len(found) >= _ENOUGH_NGRAMS
        and found.mean() > _SEEN
        and _novelty(model, train, histories[distinct]) > 2 * (1 - _SEEN)
    ):
        what = "the --dev conversations" if given else "the training conversations, so none can be held out"
        raise InputError(f"the base LM has seen {what}; give --dev with conversations that are not in the LM's text")


def _novelty(model: Model, train: Corpus, ngrams: np.ndarray) -> float:
    """The share of these distinct n-grams that the training text lacks. Where it is low, the language is just small."""
    tokens, mix = model.tokens(train.transcripts), np.array([1, 1 << 21, 1 << 42])[: ngrams.shape[1]]
    is_known = np.zeros(len(ngrams), bool)
    for part in map(tokens.take, runs(tokens.lengths + 1, 1_000_000)):
        said = Queries.of_sentences(part.ids, part.offsets, None).recent(ngrams.shape[1])
        is_known |= np.isin(ngrams @ mix, said @ mix)
    return 1 - float(is_known.mean())
