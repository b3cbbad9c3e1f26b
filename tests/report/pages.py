"""Reading a report back."""

import json
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

FIELDS = (
    "key",
    "conversation",
    "speaker",
    "errors",
    "cause",
    "leads",
    "gains",
    "columns",
    "unseen",
    "outcome",
    "start",
    "sources",
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self._builder = TreeBuilder()
        self.feed(html)
        self.root = self._builder.close()

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, dict(attributes))
        if tag in ("meta", "link", "input"):
            self._builder.end(tag)

    def handle_endtag(self, tag):
        assert self._builder.end(tag).tag == tag

    def handle_data(self, data):
        self._builder.data(data)

    def texts(self, path):
        return ["".join(element.itertext()) for element in self.root.findall(path)]

    def table(self, section):
        rows = self.root.findall(f".//section[@id='{section}']//tbody/tr")
        return {name: cells for name, *cells in (["".join(cell.itertext()) for cell in row] for row in rows)}

    @property
    def changes(self):
        data = json.loads(self.texts(".//script[@id='data']")[0])
        changes = {row[0]: dict(zip(FIELDS, row, strict=True)) for row in data["changes"]}
        for change in changes.values():
            change["gains"] = dict(zip(data["causes"], change["gains"], strict=True))
            change["columns"] = [[column] * 4 if isinstance(column, str) else column for column in change["columns"]]
            for name, row in (("before", 1), ("after", 3)):
                change[name] = " ".join(column[row] for column in change["columns"] if column[row])
        return changes


def keyed(path):
    return dict(line.partition(" ")[::2] for line in path.read_text().splitlines())
