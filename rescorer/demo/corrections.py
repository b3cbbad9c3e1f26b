"""A few sentences that rescoring corrected, for the demo to show."""

from pathlib import Path


def describe_corrections(references: Path, before: Path, after: Path) -> list[str]:
    """Counts of the sentences mended and spoiled, and the mended one with the most errors in each conversation."""
    said, old, new = map(_sentences, (references, before, after))
    mended = [key for key in said if old[key] != said[key] == new[key]]
    spoiled = [key for key in said if old[key] == said[key] != new[key]]
    lines = [f"Of {len(said)} sentences, {len(mended)} became wholly right and {len(spoiled)} became wrong. Mended:"]
    # The simulated recogniser only substitutes, so the words line up. An id begins with its conversation.
    by_errors = sorted(mended, key=lambda key: sum(a != b for a, b in zip(old[key], new[key], strict=True)))
    for _, key in sorted({key.partition("_")[0]: key for key in by_errors}.items()):
        lines += ["", f"  before: {' '.join(old[key])}", f"  after:  {' '.join(new[key])}"]
    return lines


def _sentences(path: Path) -> dict[str, list[str]]:
    return {key: words for key, *words in map(str.split, path.read_text().splitlines())}
