"""The model and the tagger that come with the package."""

from pathlib import Path

NAME = "english"
_DATA = Path(__file__).parents[1] / "data"


def resolved(path: Path | str, kind: str) -> Path:
    """`path`, or the package's own "model" or "tagger" if it is `english` and no directory has that name."""
    path = Path(path)
    return _DATA / f"{NAME}-{kind}" if path == Path(NAME) and not path.is_dir() else path
