import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.acts.grammar import Categories, normalise
from rescorer.acts.parser import Parser
from rescorer.errors import InputError
from rescorer.formats.grammar_files import read_grammar

GRAMMARS = {language: read_grammar(language) for language in ("en", "de")}
PAPER_TURN = [
    "Dienstags um zehn ist bei mir nun wiederum schlecht",
    "weil ich da noch trainieren bin",
    "ich denke",
    "wir sollten das Ganze dann doch auf die nächste Woche verschieben",
    "geht es bei ihnen da",
]


def parse(grammar, text):
    parser = Parser(grammar)
    return [frame for frame in [*map(parser.add, text.split()), parser.end_turn()] if frame]


def filled(frame):
    return {slot: phrases for slot, phrases in frame.slots.items() if phrases}


def test_the_papers_turn_gives_its_five_utterances_and_both_frames():
    parser, closed, so_far = Parser(GRAMMARS["de"]), [], {}
    for word in " ".join(PAPER_TURN).split():
        closed += filter(None, [parser.add(word)])
        so_far[" ".join(parser.frame.words)] = parser.frame
    closed.append(parser.end_turn())
    assert [" ".join(frame.words) for frame in closed] == PAPER_TURN

    third_phrase = {"verb-form": ["ist"], "time-at": ["Dienstags", "um zehn"]}  # Table 2
    assert filled(so_far["Dienstags um zehn ist"]) == third_phrase
    rest = {"recipient": ["bei mir"], "negation": ["schlecht"], "miscellaneous": ["nun wiederum"]}
    assert filled(closed[0]) == third_phrase | rest
    assert so_far["Dienstags um zehn ist"].type == closed[0].type == "is"

    third_phrase = {"agent": ["ich"], "miscellaneous": ["weil", "da noch"]}  # Table 3
    assert filled(so_far["weil ich da noch"]) == third_phrase
    assert filled(closed[1]) == third_phrase | {"verb-form": ["trainieren"], "auxiliary": ["bin"]}
    assert closed[1].type == "move"


@pytest.mark.parametrize(
    ("language", "turn"),
    [
        ("en", "Tuesday at 10 is for me now again bad / because I there still train"),
        ("en", "we need tea and coffee / and I will bring it"),
        ("en", "yeah / but the room is small / so we should move"),
        ("en", "I am free on Monday / when would it suit you"),
        ("en", "Fine. / The red one? / “Yes!” / Ask Dr. Li... or J. Smith at 3 p.m. about the t._v. set"),
        ("de", "Gut. / Am 3. Mai? / Gerne"),
        ("de", "ich habe Zeit am Montag und Dienstag / und ich komme gerne"),
        ("de", "am Freitag habe ich keine Zeit / wann passt es ihnen"),
    ],
)
def test_boundaries(language, turn):
    frames = parse(GRAMMARS[language], turn.replace("/", ""))
    assert " / ".join(" ".join(frame.words) for frame in frames) == turn


def test_times_and_places():
    [frame] = parse(GRAMMARS["en"], "we can fly from Berlin to London from nine until noon")
    assert filled(frame) == {
        "agent": ["we"],
        "auxiliary": ["can"],
        "verb-form": ["fly"],
        "location-from": ["from Berlin"],
        "location-to": ["to London"],
        "time-from": ["from nine"],
        "time-to": ["until noon"],
    }


@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("Sarah will send the slides to John.", {"agent": ["Sarah"], "recipient": ["to John."]}),
        ("sarah will send the slides to john", {"agent": ["sarah"], "recipient": ["to john"]}),
        ("Can Emily talk to Dr. Okafor?", {"agent": ["Emily"], "recipient": ["to Dr. Okafor?"]}),
        ("Ann and Tom Jones also sent it", {"agent": ["Ann", "Tom Jones"], "object": ["it"]}),
        ("Ted flies to Lisbon", {"agent": ["Ted"], "recipient": [], "location-to": ["to Lisbon"]}),
        ("we need to show how to design it", {"agent": ["we"], "recipient": []}),
        ("I want to design a remote", {"agent": ["I"], "recipient": []}),
        ("from 9am until 10.30am", {"time-from": ["from 9am"], "time-to": ["until 10.30am"]}),
        *(
            (f"how about {time}", {"time-at": [f"about {time}"], "time-to": []})
            for time in ("15:30", "3:30 pm", "3 p.m.", "10 am", "half past three", "quarter to four")
        ),
        ("it is 12.50", {"time-at": []}),
    ],
)
def test_names_and_clock_times(text, slots):
    [frame] = parse(GRAMMARS["en"], text)
    assert {slot: frame.slots[slot] for slot in slots} == slots


@given(st.sampled_from(list(GRAMMARS)), st.data())
def test_any_words_give_frames_and_none_is_lost(language, data):
    grammar = GRAMMARS[language]
    words = data.draw(st.lists(st.sampled_from(sorted(grammar.lexicon)) | st.text("aß.?'7語", min_size=1), max_size=40))
    frames = parse(grammar, " ".join(words))
    assert [word for frame in frames for word in frame.words] == words
    for frame in frames:
        assert frame.words
        assert sorted(" ".join(sum(frame.slots.values(), [])).split()) == sorted(frame.words)


def test_the_users_categories_outrank_the_lexicon():
    parser = Parser(GRAMMARS["en"])
    parser.add("nous", Categories("pronoun+subject", "NG", "animate", "agent"))
    parser.add("partons", Categories("verb+finite", "VG", "move", "verb-form"))
    parser.add("we", Categories("noun", "NG", "-", "location-to"))
    frame = parser.add("car", Categories("subordinator+cause", "CG"))
    assert (frame.type, filled(frame)) == ("move", {"agent": ["nous"], "verb-form": ["partons"], "location-to": ["we"]})


def test_the_users_files(tmp_path):
    (tmp_path / "words").write_bytes("\ufeff# mine\r\n\r\nmark\t-\t-\tconfirm\tÉh *oo\r\n".encode())
    (tmp_path / "rules").write_text("cut mark !mark -  # before each\n")
    grammar = read_grammar("en", tmp_path / "words", tmp_path / "rules")
    frames = parse(grammar, "we go because éh yahoo now ÉH")
    assert [frame.words for frame in frames] == [["we", "go", "because"], ["éh", "yahoo", "now"], ["ÉH"]]
    assert frames[1].slots["confirm"] == ["éh", "yahoo"]


@pytest.mark.parametrize(
    ("option", "line"),
    [("lexicon", "noun NG - word"), ("lexicon", "a,b,c,d,e"), ("rules", "snip a - -"), ("rules", "cut a||b - -")],
)
def test_a_bad_line_is_named(tmp_path, option, line):
    (tmp_path / "file").write_text(f"# title\n{line}\n")
    with pytest.raises(InputError, match="file, line 2"):
        read_grammar(**{option: tmp_path / "file"})


def test_case_and_punctuation_do_not_count():
    assert [normalise(word) for word in ("“Okay,”", "It’s", "Mm-hmm.", "?")] == ["okay", "it's", "mm-hmm", "?"]
