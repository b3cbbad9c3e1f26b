import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.conversation.corpus import Corpus, Utterance
from rescorer.conversation.diarisation import assign_speakers
from rescorer.errors import InputError
from rescorer.formats.nist import read_rttm

SPAN = st.tuples(st.integers(0, 20), st.integers(1, 6))


def rttm(path, turns):
    path.write_text("".join("SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>\n".format(*turn) for turn in turns))
    return read_rttm(path)


@given(st.lists(SPAN, min_size=1, max_size=4), st.lists(st.tuples(SPAN, st.sampled_from("abc")), min_size=1))
def test_the_speaker_who_overlaps_most_or_else_is_nearest(tmp_path_factory, spans, turns):
    corpus = Corpus.from_utterances(Utterance("m", "?", "hi", start, start + length) for start, length in spans)
    found = assign_speakers(corpus, rttm(tmp_path_factory.mktemp("r") / "r", [("audio", *s, who) for s, who in turns]))
    for start, end, speaker in zip(found.start, found.end, found.speaker.tolist(), strict=True):
        fits = {}
        for name in {who for _, who in turns}:
            overlaps = [min(end, at + length) - max(start, at) for (at, length), who in turns if who == name]
            fits[name] = sum(overlap for overlap in overlaps if overlap > 0) or max(overlaps)
        assert fits[speaker] == max(fits.values())


def test_files_are_matched_by_name(tmp_path, caplog):
    corpus = Corpus.from_utterances([Utterance("m", "x", "hi", 0, 1), Utterance("n", "y", "hi", 0, 1)])
    found = assign_speakers(corpus, rttm(tmp_path / "r", [("n", 0, 1, "Ann Lee"), ("o", 0, 1, "bo")]))
    assert found.speaker.tolist() == ["x", "Ann Lee"] and "lacks m" in caplog.text
    with pytest.raises(InputError, match="none of the recordings"):
        assign_speakers(corpus, rttm(tmp_path / "r", [("o", 0, 1, "bo")]))
    with pytest.raises(InputError, match="no times"):
        assign_speakers(Corpus.from_utterances([Utterance("o", "x", "hi")]), read_rttm(tmp_path / "r"))
    with pytest.raises(InputError, match="line 1: 'soon' is not a time"):
        rttm(tmp_path / "r", [("o", "soon", 1, "bo")])
