import json
import resource
import shutil

import pytest

from rescorer.formats.corpora import read_corpus
from rescorer.formats.model_dir import load_model
from rescorer.model.influence import influence
from tests.report.pages import Page, keyed


@pytest.mark.parametrize(
    ("source", "options", "scoring"),
    [
        ("decode_eval", "", ""),
        ("decode_eval", "--context past --beam 4 --penalty 1 --acoustic-scale 0.1", "--cer"),
        ("nbest_eval", "--old-lm none --conversation-weight 2", "--ignore the,a"),
    ],
)
def test_figures_are_those_of_rescore_wer_and_ppl(cli, demo, tmp_path, source, options, scoring):
    model, data, out = demo / "exp/model", demo / "data/eval", tmp_path / "out"
    inputs, options = (model, data, demo / "exp" / source), ["--lang", demo / "data/lang", *options.split()]
    cli("report", *inputs, tmp_path / "page.html", *options, *scoring.split())
    cli("rescore", *inputs, out, *options)
    page = Page((tmp_path / "page.html").read_text())
    wer = json.loads(cli("wer", data, out, "--json", *scoring.split()).stdout)
    ppl = json.loads(cli("ppl", model, data, "--json").stdout)

    errors, perplexity, changed = page.texts(".//p[@class='figure']")
    assert errors.split()[2] == f"{wer['wer']:.2f}"
    assert perplexity.startswith(f"{ppl['base_perplexity']:.2f} → {ppl['perplexity']:.2f}")
    for section in ("conversations", "speakers"):
        shown = {name: (cells[1], int(cells[-1])) for name, cells in page.table(section).items()}
        assert shown == {name: (f"{counts['wer']:.2f}", counts["words"]) for name, counts in wer[section].items()}
    assert int(changed) == len(page.changes) == sum(int(cells[1]) for cells in page.table("causes").values()) > 0
    added = sum(change["errors"][1] - change["errors"][0] for change in page.changes.values())
    assert errors.split()[0] == f"{100 * (wer['errors'] - added) / wer['words']:.2f}"
    if not scoring:
        best = keyed(out / "best.txt")
        assert all(change["after"] == best[key] for key, change in page.changes.items())


def test_before_is_the_input_and_each_conversation_has_its_own_perplexity_and_map(cli, demo, tmp_path):
    model, data, source = demo / "exp/model", demo / "data/eval", demo / "exp/decode_eval"
    cli("train", tmp_path / "untuned", "--train", demo / "data/train", "--kind", "base")
    done = cli("report", tmp_path / "untuned", data, source, tmp_path / "page.html", "--lang", demo / "data/lang")
    assert done.stdout.startswith("before: " + cli("wer", data, source).stdout.splitlines()[0])

    cli("report", model, data, source, tmp_path / "page.html", "--lang", demo / "data/lang")
    page = Page((tmp_path / "page.html").read_text())
    (tmp_path / "one").mkdir()
    for file in data.iterdir():
        lines = [line for line in file.read_text().splitlines(keepends=True) if line.startswith("pottery")]
        (tmp_path / "one" / file.name).write_text("".join(lines))
    ppl = json.loads(cli("ppl", model, tmp_path / "one", "--json").stdout)
    assert page.table("conversations")["pottery"][3:5] == [f"{ppl['base_perplexity']:.1f}", f"{ppl['perplexity']:.1f}"]
    maps = influence(load_model(model), read_corpus(data))
    assert page.texts(".//caption") == [found.conversation for found in maps]
    assert page.texts(".//td[@title]") == [f"{100 * share:.1f}" for found in maps for share in found.matrix.flat]


@pytest.fixture
def small(cli, demo, tmp_path):
    """Report on Kaldi text and JSON lists, where the longer hypothesis comes to win."""

    def report(references, lists, *options, page="page.html", **how):
        (tmp_path / "text").write_text(references)
        (tmp_path / "lists.json").write_text(json.dumps(lists))
        weights = ["--base-weight", 0, "--conversation-weight", 0, "--penalty", -5]
        done = cli("report", demo / "exp/model", "text", "lists.json", page, *weights, *options, cwd=tmp_path, **how)
        return Page((tmp_path / page).read_text()) if done.returncode == 0 else done.stderr

    return report


TWO = [["the", 0], ["the kiln", -1]]


def test_no_utterance_vanishes(small):
    page = small(
        "worse the\nbetter the kiln\nunscored IGNORE_TIME_SEGMENT_IN_SCORING\nignored the\nempty the\nundecoded the\n",
        {"worse": TWO, "better": TWO, "unscored": TWO, "ignored": [["the", 0], ["the uh", -1]], "empty": []},
        "--ignore=uh",
    )
    assert {key: (change["errors"], change["unseen"]) for key, change in page.changes.items()} == {
        "worse": ([0, 1], None),
        "better": ([1, 0], None),
        "unscored": (None, ["the", "the kiln"]),
        "ignored": ([0, 0], ["the", "the uh"]),
    }
    assert {change["cause"] for change in page.changes.values()} == {"word penalty"}
    assert page.texts("./body/p[@class='warning']") == [
        "References that count as deleted, having no hypothesis: 1 (undecoded)"
    ]
    assert page.texts(".//p[@class='figure']")[0] == "50.00 → 50.00 0.00"


def test_a_page_in_which_nothing_changed(small):
    page = small("u1 the\n", {"u1": TWO[:1]})
    assert page.changes == {} and "No utterance changed." in page.texts(".//p")


def test_without_references_the_changes_are_the_same(cli, demo, tmp_path):
    shutil.copytree(demo / "data/eval", tmp_path / "data", ignore=shutil.ignore_patterns("text"))
    pages = []
    for data in (demo / "data/eval", tmp_path / "data"):
        done = cli("report", demo / "exp/model", data, demo / "exp/nbest_eval", tmp_path / "page.html")
        pages.append(Page((tmp_path / "page.html").read_text()))
    fields = ("before", "after", "speaker", "start", "cause", "gains", "sources")
    scored, unscored = ({key: [c[name] for name in fields] for key, c in page.changes.items()} for page in pages)
    assert scored == unscored and any(change[-1] for change in unscored.values())
    assert pages[1].texts(".//p[@class='figure']") == [str(len(unscored))] and not done.stdout
    assert sum(int(cells[1]) for cells in pages[1].table("speakers").values()) == len(unscored)
    assert pages[1].texts(".//caption") == pages[0].texts(".//caption")

    (tmp_path / "data/text").write_text("same a\nsame b\n")  # broken references are not taken for none
    cli("report", demo / "exp/model", tmp_path / "data", demo / "exp/nbest_eval", tmp_path / "page.html", ok=False)


def test_the_scoring_options_are_named(small):
    page = small("u1 the\n", {"u1": TWO}, "--mer", "--normalise", "english")
    assert page.texts(".//h2")[0] == "MER %, on 1 units"
    assert "rescorer wer --mer --normalise english" in page.texts(".//dd")


def test_a_decoded_utterance_without_a_reference_is_still_context(cli, demo, tmp_path):
    shutil.copytree(demo / "data/eval", tmp_path / "data")
    lines = (tmp_path / "data/text").read_text().splitlines(keepends=True)
    (tmp_path / "data/text").write_text("".join(lines[::2]))
    pages = []
    for data in (demo / "data/eval", tmp_path / "data"):
        cli("report", demo / "exp/model", data, demo / "exp/nbest_eval", tmp_path / "page.html")
        pages.append(Page((tmp_path / "page.html").read_text()))
    kept = keyed(tmp_path / "data/text")
    assert pages[1].changes == {key: change for key, change in pages[0].changes.items() if key in kept} != {}
    assert f"having no reference: {len(lines) // 2} (" in pages[1].texts("./body/p[@class='warning']")[0]


@pytest.mark.parametrize(
    ("page", "message"), [("text", "ends in .html"), ("link.html", "not known as an earlier report")]
)
def test_no_input_is_overwritten(small, tmp_path, page, message):
    (tmp_path / "link.html").symlink_to("text")
    assert message in small("u1 the\n", {"u1": TWO}, page=page, ok=False)
    assert (tmp_path / "link.html").is_symlink() and (tmp_path / "text").read_text() == "u1 the\n"


def test_a_failed_run_leaves_the_earlier_page(small, tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    small("u1 the\n", {"u1": TWO})
    earlier = (tmp_path / "page.html").read_bytes()
    assert "too large" in small("u1 a\n", {"u1": TWO}, ok=False, preexec_fn=fill_the_disk)
    assert "not in DATA" in small("u1 a\n", {"u2": TWO}, ok=False)
    assert "no words to score" in small("u1\n", {"u1": TWO}, ok=False)
    assert (tmp_path / "page.html").read_bytes() == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lists.json", "page.html", "text"]
