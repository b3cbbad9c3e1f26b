"""Written English as it is spoken: `$25.` is `twenty five dollars`, and `OK` is `okay`."""

import re
import unicodedata

from rescorer.conversation.punctuation import strip_punctuation

_SPELLINGS = {
    "ok": "okay", "mr": "mister", "mrs": "missus", "dr": "doctor", "etc": "et cetera", "vs": "versus", "&": "and",
    "%": "percent", "mmm": "mm", "hm": "hmm", "uhm": "um", "umm": "um", "erm": "um", "er": "uh",
    "mhm": "mm-hmm", "mmhmm": "mm-hmm", "mmhm": "mm-hmm", "uhhuh": "uh-huh", "mmmm": "mm-mm", "uhuh": "uh-uh",
}  # fmt: skip
_CURRENCIES = {"$": "dollars", "£": "pounds", "€": "euros"}
_NUMBER = r"([$£€])?([0-9]{1,3}(?:,[0-9]{3}){1,4}|[0-9]{1,15})(?:\.([0-9]+)|:([0-9]{2})|(st|nd|rd|th|'?s)\b)?"
_PART = re.compile(rf"{_NUMBER}|([%&]|(?:[^\W\d]|[.'](?=[^\W\d]))+)")
_LONGEST = 64  # characters; anything longer is no word to read out


def folded(word: str) -> str:
    """One form for all letter cases, and for composed and decomposed accents."""
    return unicodedata.normalize("NFC", word.casefold())


def run_together(word: str) -> str:
    """One form for `LCD`, `L.C.D.` and `l_c_d`."""
    return word.replace("_", "").replace(".", "")


def spoken_words(written: str) -> list[str]:
    """In lower case. Marks such as `[noise]` and Kaldi's `#0` stay as they are."""
    word = folded(strip_punctuation(written))
    if word.startswith(("[", "<", "#0")) or len(word) > _LONGEST:
        return [word]
    if (whole := run_together(word).replace("-", "")) in _SPELLINGS:
        return _SPELLINGS[whole].split()
    words = []
    for *number, letters in _PART.findall(word):
        letters = run_together(letters).lstrip("'")
        words += _SPELLINGS.get(letters, letters).split() if letters else _number(*number)
    return words


def _number(currency: str, digits: str, decimals: str, minutes: str, ending: str) -> list[str]:
    from num2words import num2words  # slow to import, and most decodes have no digits

    if not digits:
        return []
    value = int(digits.replace(",", ""))
    is_year = len(digits) == 4 and 1900 <= value < 2100 and not (currency or decimals)
    text = num2words(value, to="ordinal" if ending in ("st", "nd", "rd", "th") else "year" if is_year else "cardinal")
    if ending.endswith("s"):
        text = text.removesuffix("y") + "ies" if text.endswith("y") else text + "s"
    if decimals:
        text += " point " + " ".join(num2words(int(digit)) for digit in decimals)
    if minutes:
        text += " o'clock" if minutes == "00" else " oh" * (minutes < "10") + " " + num2words(int(minutes))
    return re.findall(r"[\w']+", f"{text} {_CURRENCIES.get(currency, '')}")
