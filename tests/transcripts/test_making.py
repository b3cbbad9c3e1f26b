import rescorer


def test_lists_that_rescore_wrote_are_not_rescored_again(english, lists, tmp_path):
    texts = ["we saw the cat", "we saw the bat", "we saw the map", "we saw the mat", "we saw the cap", "we saw that"]
    source = lists(*(("Ann", 2.0 * i, 2.0 * i + 1, texts[i:] + texts[:i]) for i in range(len(texts))))
    corpus, out, copy = rescorer.read_corpus(source, text=False), tmp_path / "out.jsonl", tmp_path / "copy.jsonl"
    with rescorer.open_decode(source) as decode:
        best = rescorer.rescore(english, corpus, decode, out)
    copy.write_bytes(out.read_bytes())

    def words(path):
        return {
            each.key: " ".join(word.text for word in each.words) for each in rescorer.transcript(path, model=english)
        }

    assert words(out) == words(source) == best
    assert words(copy) != best  # which shows that a second pass would have mattered
