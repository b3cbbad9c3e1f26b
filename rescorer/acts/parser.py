"""The symbolic segmentation parser of Wermter and Löchel (1996): it cuts a turn into utterances and fills frames."""

from collections.abc import Sequence
from dataclasses import dataclass

from rescorer.acts.grammar import BOUNDARY_ACTIONS, PHRASE_ACTIONS, SLOTS, Categories, Grammar, tags_of


@dataclass(frozen=True)
class Frame:
    """An utterance's phrases, sorted into flat slots."""

    words: list[str]
    type: str | None  # the meaning of its main verb
    slots: dict[str, list[str]]  # every one of SLOTS, with its phrases


def fill_frame(grammar: Grammar, words: Sequence[str], categories: Sequence[Categories]) -> Frame:
    """Every word lands in a slot: the one that a rule names, else its phrase's role, else `miscellaneous`."""
    tags = [tags_of(each) for each in categories]
    utterance = frozenset().union(*tags)
    phrases: list[list[int]] = []
    for i in range(len(words)):
        if i and grammar.action(PHRASE_ACTIONS, tags[i], tags[i - 1], utterance) == "join":
            phrases[-1].append(i)
        else:
            phrases.append([i])
    slots: dict[str, list[str]] = {slot: [] for slot in SLOTS}
    kind, previous = None, frozenset[str]()
    for phrase in phrases:
        head, together = categories[phrase[-1]], frozenset().union(*(tags[i] for i in phrase))
        ahead = {f"before-{tag}" for following in tags[phrase[-1] + 1 : phrase[-1] + 2] for tag in following}
        slot = grammar.action(SLOTS, together | ahead, previous, utterance) or head.role
        slot = slot if slot in slots else "miscellaneous"
        slots[slot].append(" ".join(words[i] for i in phrase))
        if slot == "verb-form" and kind is None and head.meaning != Categories().meaning:
            kind = head.meaning
        utterance, previous = utterance | {f"has-{slot}"}, together
    return Frame(list(words), kind, slots)


class Segmenter:
    """Applies the boundary rules to one turn."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._earlier = self._previous = frozenset[str]()  # the categories before the previous word, and its own
        self._length = 0

    def cut(self, categories: Categories) -> int:
        """Hear a word. If an utterance has ended, say how many of the latest words open the next one; else 0."""
        tags = tags_of(categories)
        action = self._grammar.action(BOUNDARY_ACTIONS, tags, self._previous, self._earlier)
        moved = {"cut": 1, "cut-before": 2}.get(action, 0)
        if moved > self._length:
            moved = 0
        if moved:
            self._earlier = self._previous if moved == 2 else frozenset()
        elif not self._previous <= self._earlier:
            self._earlier |= self._previous
        self._previous, self._length = tags, moved or self._length + 1
        return moved


class Parser:
    """Takes a speaker's words one at a time. It accepts any sequence, and loses no word."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar, self._segmenter = grammar, Segmenter(grammar)
        self._words: list[str] = []
        self._categories: list[Categories] = []

    @property
    def frame(self) -> Frame:
        """Of the utterance so far."""
        return fill_frame(self._grammar, self._words, self._categories)

    def add(self, word: str, categories: Categories | None = None) -> Frame | None:
        """The frame that this word closes, if any. Without `categories`, they come from the lexicon."""
        self._words.append(word)
        self._categories.append(categories or self._grammar.categories(word))
        moved = self._segmenter.cut(self._categories[-1])
        return self._close(len(self._words) - moved) if moved else None

    def end_turn(self) -> Frame | None:
        """The last frame, unless no word is left."""
        self._segmenter = Segmenter(self._grammar)
        return self._close(len(self._words)) if self._words else None

    def _close(self, length: int) -> Frame:
        frame = fill_frame(self._grammar, self._words[:length], self._categories[:length])
        del self._words[:length], self._categories[:length]
        return frame
