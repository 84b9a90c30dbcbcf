"""Reading HTML without a browser."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """`text` is what a reader would see with everything opened, and `tags` the elements."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self._pieces, self._hidden = [], [], [], False
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs
        self._hidden = tag in ("script", "style")
        self._pieces.append(" " * (tag in ("dd", "dt", "td", "th", "div", "li")))

    def handle_endtag(self, tag):
        self._hidden = False

    def handle_data(self, data):
        if not self._hidden:
            self._pieces.append(data)
