"""SubRip and WebVTT, in cues that are short enough to read."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from rescorer.conversation.punctuation import ends_in_punctuation
from rescorer.conversation.segments import Segment

LINE = 42  # characters; a cue has at most two lines
SHORTEST, LONGEST, PAUSE = 1.0, 7.0, 1.5  # seconds: of a cue, and of a silence that ends one
_JOINER = "\N{WORD JOINER}"
_ANGLES = str.maketrans("<>", "‹›")
_BRACES = str.maketrans("{}", "\N{FULLWIDTH LEFT CURLY BRACKET}\N{FULLWIDTH RIGHT CURLY BRACKET}")


class _Span(NamedTuple):
    start: float
    end: float
    text: str


def srt_text(segments: list[Segment]) -> str:
    """A speaker's name opens each of their utterances, and each cue that follows somebody else's."""
    blocks, last = [], None
    for number, (cue, segment) in enumerate(_cues(segments, named=True), 1):
        name = _name(segment) if segment is not last else ""
        text, last = _lines(f"{name}: {cue.text}" if name else cue.text), segment
        # SubRip has no escapes. An invisible character breaks up markup, but players hide whatever is in braces.
        text = re.sub(r"[<\\]|&(?=#?\w+;)|--(?=>)", rf"\g<0>{_JOINER}", text).translate(_BRACES)
        blocks.append(f"{number}\n{clock(cue.start, ',')} --> {clock(cue.end, ',')}\n{text}\n\n")
    return "".join(blocks)


def vtt_text(segments: list[Segment]) -> str:
    blocks = ["WEBVTT\n\n"]
    for cue, segment in _cues(segments, named=False):
        # FFmpeg ends a tag even at an escaped >, and takes \N for a line break.
        name, text = _name(segment).translate(_ANGLES), _lines(cue.text).replace("\\", f"\\{_JOINER}")
        name, text = html.escape(name, quote=False), html.escape(text, quote=False)
        blocks.append(f"{clock(cue.start, '.')} --> {clock(cue.end, '.')}\n{f'<v {name}>' * bool(name)}{text}\n\n")
    return "".join(blocks)


def clock(seconds: float, point: str) -> str:
    whole, thousandths = divmod(max(round(seconds * 1000), 0), 1000)
    return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{point}{thousandths:03d}"


def one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())


def _name(segment: Segment) -> str:
    return one_line(segment.speaker) if segment.speaker != segment.conversation else ""


def _cues(segments: list[Segment], named: bool) -> Iterator[tuple[_Span, Segment]]:
    """In order of time. `named` leaves room for the speaker's name."""
    cues = []
    for segment in segments:
        spans = [_Span(word.start or 0, word.end or 0, one_line(word.text)) for word in segment.words]
        if spans and segment.act:
            spans[0] = spans[0]._replace(text=f"[{one_line(segment.act)}] {spans[0].text}")
        words = [piece for span in spans for piece in _pieces(span)]
        lead = f"{_name(segment)[: LINE // 2]}: " if named and _name(segment) else ""
        cues += [(cue, segment) for cue in _cut(words, lead)] if words else []
    cues.sort(key=lambda pair: pair[0].start)
    for place, (cue, segment) in enumerate(cues, 1):
        until = cues[place][0].start if place < len(cues) else cue.start + SHORTEST
        yield cue._replace(end=max(cue.end, min(cue.start + SHORTEST, until), cue.start + 0.01)), segment


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def _pieces(word: _Span) -> Iterator[_Span]:
    """What is wider than a line, as a sentence of Chinese or Japanese is, gets cut into equal parts."""
    count = -(-_width(word.text) // LINE)
    parts = textwrap.wrap(word.text, -(-len(word.text) // count)) if count > 1 else [word.text] * count
    each = (word.end - word.start) / max(len(parts), 1)
    return (_Span(word.start + i * each, word.start + (i + 1) * each, part) for i, part in enumerate(parts))


def _cut(words: list[_Span], lead: str) -> list[_Span]:
    """Halve the words until they fit, at a pause or a punctuation mark if there is one near the middle."""
    whole = _Span(words[0].start, words[-1].end, " ".join(word.text for word in words))
    pauses = [after.start - before.end for before, after in zip(words, words[1:], strict=False)]
    fits = len(whole.text) <= 2 * LINE and max(map(_width, _lines(lead + whole.text).split("\n"))) <= LINE
    if not pauses or (fits and whole.end - whole.start <= LONGEST and max(pauses) < PAUSE):
        return [whole]
    passed = list(accumulate(_width(word.text) + 1 for word in words))

    def merit(place: int) -> float:
        mark = 2 if words[place].text[-1] in ".?!。？！" else ends_in_punctuation(words[place].text)
        return mark + 2 * min(pauses[place], PAUSE) - 6 * abs(passed[place] / passed[-1] - 0.5)

    margin = len(words) // 10  # keeps the recursion shallow
    cut = max(range(margin, len(pauses) - margin), key=merit) + 1
    return _cut(words[:cut], lead) + _cut(words[cut:], lead)


def _lines(text: str) -> str:
    """One line, or two of about the same width."""
    spaces = [place for place, char in enumerate(text) if char == " "]
    if _width(text) <= LINE or not spaces:
        return text
    cut = min(spaces, key=lambda place: max(_width(text[:place]), _width(text[place + 1 :])))
    return f"{text[:cut]}\n{text[cut + 1 :]}"
