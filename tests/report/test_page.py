"""The page as a browser shows it."""

import json
import os
import shutil
import subprocess

import pytest

from tests.report.pages import Page

WORDS = ["<unk>", "<b>bold</b>", "</script><!--<script>", "&amp;", "$title", "\"'><marquee>", "日本語"]
CONVERSATION, SPEAKERS, KEY = "</caption><h6>x</h6> &lt;", ['<em title="x">ann', "bob'  <unk>"], "<u>id</u>"
MARKUP = {"unk", "b", "marquee", "h6", "em", "u", "s"}


@pytest.fixture(scope="module")
def path(cli, demo, tmp_path_factory):
    """25 changed utterances: the first is full of markup, and of the others every third gets worse."""
    folder = tmp_path_factory.mktemp("page")
    rows = [(KEY, CONVERSATION, SPEAKERS[0], [*WORDS, "the"])]
    rows += [(f"u{i}", CONVERSATION, SPEAKERS[1], ["the", "kiln"][: 1 + (i % 3 > 0)]) for i in range(12)]
    rows += [(f"u{i}", "plain", "caf\udce9", ["the", "kiln"][: 1 + (i % 3 > 0)]) for i in range(12, 24)]
    lines = ["utterance\tconversation\tspeaker\ttext", *("\t".join([*row[:3], " ".join(row[3])]) for row in rows)]
    (folder / "data.tsv").write_text("\n".join(lines), errors="surrogateescape")
    lists = {key: [["the", 0], ["the kiln", -1]] for key, *_ in rows}
    lists[KEY] = [[" ".join(WORDS), 0], [" ".join([*WORDS, "the"]), -1]]
    (folder / "<s>lists.json").write_text(json.dumps(lists))
    (folder / "<s>costs").write_text("".join(f"{key}-1 1\n{key}-2 0\n" for key in lists))
    weights = ["--base-weight", 0, "--conversation-weight", 0, "--penalty", 0, "--extra-weight", "<s>costs", 9]
    inputs = [demo / "exp/model", "data.tsv", "<s>lists.json"]
    cli("report", *inputs, "page.html", "--extra-costs", "<s>costs", "--ignore", "<s>", *weights, cwd=folder)
    return folder / "page.html"


def test_markup_stays_text_in_the_file(path):
    page = Page(path.read_text("utf-8"))
    assert not MARKUP & {element.tag for element in page.root.iter()}
    assert set(page.table("conversations")) == {CONVERSATION, "plain"}
    assert {" ".join(name.split()) for name in page.table("speakers")} >= {" ".join(name.split()) for name in SPEAKERS}
    assert list(page.table("causes")) == ["extra cost <s>costs"]
    assert page.texts(".//caption") == [CONVERSATION]
    assert page.texts(".//title") == ["Rescoring report: <s>lists.json"]
    assert page.changes[KEY]["before"] == " ".join(WORDS)


def test_the_page_needs_nothing_outside_it(path):
    html = path.read_text("utf-8")
    links = [value for tag in Page(html).root.iter() for name, value in tag.items() if name in ("src", "href")]
    assert links and all(link.startswith(("#", "data:")) for link in links)
    assert html.count("url(") == html.count('url("data:') and "@import" not in html


STEPS = """<script>
const texts = selector => [...document.querySelectorAll(selector)].map(found => found.textContent);
const set = (name, value) => {
  form.elements[name].value = value;
  form.dispatchEvent(new Event("input"));
  return byId("shown").value;
};
const seen = {tags: [...document.querySelectorAll("*")].map(found => found.localName), start: byId("shown").value};
seen.header = texts("article:first-child header > *");
seen.rows = [1, 2, 3].map(row => texts(`article:first-child .diff bdi:nth-child(${row})`));
seen.wrong = texts("article:first-child .wrong");
seen.gains = texts("article:first-child .gains tr");
document.body.style.width = "320px";
for (const details of document.querySelectorAll("details")) details.open = true;
seen.width = document.body.scrollWidth;
byId("next").click();
seen.next = [byId("shown").value, texts("article").length, byId("next").disabled];
set("order", "-1");
seen.worstFirst = texts("article strong")[0];
seen.worse = set("outcome", "worse");
seen.speakers = [...document.querySelectorAll("#speakers a")].map(link => (link.click(), byId("shown").value));
form.reset();
seen.search = set("search", "<UNK> <b>");
const byWords = document.querySelector("#speakers th:last-child button");
seen.sorted = [0, 1].map(() => (byWords.click(), texts("#speakers td:last-child")));
document.body.replaceChildren(element("pre", "", JSON.stringify(seen)));
</script></body>"""


def in_browser(path, steps):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    driven = path.with_name("driven.html")
    driven.write_text(path.read_text("utf-8").replace("</body>", steps), "utf-8")
    command = [chromium, "--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={path.parent}/profile"]
    command += ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    done = subprocess.run([*command, "--dump-dom", driven.as_uri()], capture_output=True, check=True, timeout=120)
    return json.loads(Page(done.stdout.decode()).texts(".//pre")[0])


@pytest.fixture(scope="module")
def seen(path):
    """What a reader finds, and what the controls do."""
    return in_browser(path, STEPS)


def test_markup_stays_text_in_the_browser(seen):
    assert not MARKUP & set(seen["tags"])
    assert seen["header"] == ["better: 1 → 0 errors", "moved by extra cost <s>costs", CONVERSATION, SPEAKERS[0], KEY]
    assert seen["rows"] == [[*WORDS, "the"], [*WORDS, "*"], [*WORDS, "the"]]
    assert seen["wrong"] == ["*"]
    assert seen["gains"] == ["extra cost <s>costs+9.00", "total+9.00"]


def test_paging_filters_and_sorting(seen):
    assert (seen["start"], seen["next"]) == ("1 to 20 of 25", ["21 to 25 of 25", 5, True])
    assert (seen["worse"], seen["worstFirst"]) == ("1 to 8 of 8", "worse: 0 → 1 errors")
    assert seen["speakers"] == ["1 to 1 of 1", "1 to 12 of 12", "1 to 12 of 12"]
    assert seen["search"] == "1 to 1 of 1"
    assert seen["sorted"] == [["8", "20", "20"], ["20", "20", "8"]]


def test_a_narrow_page_does_not_scroll_sideways(seen):
    assert seen["width"] == 320


def test_lists_alone_give_a_page_that_quotes_the_conversation(cli, demo, tmp_path):
    turns = [(SPEAKERS[0], 61, {"<b>so</b> the kiln is hot": 0}), ("bob", 70, {"a kitchen": 0, "a kiln": -0.01})]
    records = (
        {"id": f"u{start}", "conversation": "c", "speaker": speaker, "start": start, "end": start + 2}
        | {"nbest": [{"text": text, "score": score} for text, score in nbest.items()]}
        for speaker, start, nbest in turns
    )
    (tmp_path / "lists.jsonl").write_text("\n".join(map(json.dumps, records)))
    cli("report", demo / "exp/model", "lists.jsonl", "lists.jsonl", "page.html", cwd=tmp_path)
    steps = """<script>
    const seen = [".moved bdi", "blockquote", "mark", "b, em, .wrong"].map(
      selector => [...document.querySelectorAll(selector)].map(found => found.textContent));
    document.body.replaceChildren(element("pre", "", JSON.stringify(seen)));
    </script></body>"""
    quote = f"<b>so</b> the kiln is hot — {SPEAKERS[0]} at 1:01, 1 utterance earlier"
    assert in_browser(tmp_path / "page.html", steps) == [["kitchen", "kiln"], [quote], ["kiln"], []]
