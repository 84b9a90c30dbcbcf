"""Reading YAML or JSON into values that remember their lines, within limits.

PyYAML's own loader recurses, expands merges without bound, keeps the last of two equal keys and
reads `no` as False. So we take only its parser's events.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from jurygraph.core.errors import InputError, JurygraphError
from jurygraph.core.redact import redact
from jurygraph.core.values import fix_surrogates
from jurygraph.datasets.tables import read_text
from jurygraph.juries.seats import MAX_DEPTH

MAX_BYTES = 1_000_000
TOO_LARGE = (
    f"A jury file is at most {MAX_BYTES:,} bytes (1 MB), with its aliases and includes expanded. "
    "Make it smaller."
)
_MAX_NESTING = 100
_TOO_DEEP = (
    f"Lists and mappings nest at most {_MAX_NESTING} levels deep, and juries {MAX_DEPTH}. "
    "Flatten this file."
)
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?")
_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}\n]|[^][{}\s,:"]+')
_ADVICE = {
    "escape|hexdecimal": "Put a text that has backslashes in single quotes.",
    "end of stream|document indicator": "Close the quote or the bracket.",
    "expected ','": "Close the bracket, and quote a text that holds any of , : [ ] { }.",
    "mapping values": "Check the indentation, and quote a text that holds ': '.",
    "": "Check the indentation, and quote a text that starts with a symbol.",
}


@dataclass(frozen=True)
class Entry:
    """A value in a file: a scalar, a list of entries or a mapping of them."""

    value: Any
    file: str
    line: int
    bare: str | None = None
    """How a scalar without quotes was written."""
    path: str = ""
    height: int = 0

    def __getitem__(self, key: str | int) -> "Entry":
        if isinstance(key, int):
            step = f"[{key}]"
        else:
            step = f".{key}" if re.fullmatch(r"[\w$-]{1,60}", key) else f"[{key!r:.60}]"
        inner: Entry = self.value[key]
        return replace(inner, path=(self.path + step).removeprefix("."))

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def fault(self, cause: object) -> JurygraphError:
        """An error that starts with this place. One of our own errors keeps its class."""
        kind = type(cause) if isinstance(cause, JurygraphError) else InputError
        place = f"{self.file}, line {self.line}" + (f", {self.path}" if self.path else "")
        return kind(f"{place}: {redact(str(cause))}")


def read_document(path: str, *, room: int = MAX_BYTES) -> tuple[Entry, int]:
    """The file's one document, and its size with aliases expanded, which must fit in `room`."""
    text = read_text(path, limit=MAX_BYTES)
    tree = _Tree(path, re.sub(r"\r\n?", "\n", text), len(text.encode()), room)
    return tree.read(), tree.size


class _Tree:
    def __init__(self, file: str, text: str, size: int, room: int) -> None:
        self.file, self.text, self.size, self.room = file, text, size, room
        self.anchors: dict[str, tuple[Entry, int] | None] = {}

    def fault(self, line: int, cause: str) -> JurygraphError:
        return Entry(None, self.file, line).fault(cause)

    def read(self) -> Entry:
        if self.size > self.room:
            raise self.fault(1, TOO_LARGE)
        documents = []
        try:
            events = self.events()
            for event in events:
                if isinstance(event, yaml.NodeEvent):
                    documents += [] if (got := self.entry(event, events, 0)).bare == "" else [got]
                if len(documents) > 1:
                    raise documents[1].fault(
                        "A second document starts here, and a jury file holds one. "
                        "Remove the ---, or move it to a file of its own and include that."
                    )
        except yaml.MarkedYAMLError as error:
            raise self.syntax_fault(error) from None
        if not documents:
            raise self.fault(1, "The file is empty. Start with `type: jury` and its `judges`.")
        return documents[0]

    def events(self) -> Iterator[Any]:
        named_json = self.file.lower().endswith(".json") and self.text.strip()
        if named_json or self.text.lstrip().startswith("{"):
            try:
                json.loads(self.text, parse_int=str)
                return _json_events(self.text)
            except RecursionError:
                raise self.fault(1, _TOO_DEEP) from None
            except json.JSONDecodeError as error:
                if named_json:
                    raise self.fault(
                        error.lineno,
                        f"This is not valid JSON ({error.msg}, column {error.colno}). JSON takes "
                        "double quotes, doubled backslashes, no comments and no comma at the end.",
                    ) from None
        if odd := yaml.reader.Reader.NON_PRINTABLE.search(self.text):
            raise self.fault(
                self.text.count("\n", 0, odd.start()) + 1,
                f"YAML can't hold the control character {odd[0]!r}. Remove it.",
            )
        return iter(yaml.parse(self.text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))

    def syntax_fault(self, error: Any) -> JurygraphError:
        lines = self.text.split("\n")
        number = min(error.problem_mark.line + 1, len(lines))
        if "nesting depth" in error.problem:  # libyaml looks ahead, and may get there first
            return self.fault(number, _TOO_DEEP)
        if re.match(r"[ -]*\t", lines[number - 1]):
            return self.fault(number, "This line is indented with a tab. YAML takes only spaces.")
        if re.match(r"[ -]*\xa0", lines[number - 1]):
            return self.fault(number, "This line is indented with no-break spaces. Retype them.")
        advice = next(text for sign, text in _ADVICE.items() if re.search(sign, error.problem))
        began = error.context_mark.line + 1 if error.context_mark else number
        since = f", in what starts on line {began}" if began != number else ""
        return self.fault(number, f"This is not valid YAML ({error.problem}{since}). {advice}")

    def entry(self, event: Any, events: Iterator[Any], depth: int) -> Entry:
        line, before = event.start_mark.line + 1, self.size
        last: Any
        if isinstance(event, yaml.AliasEvent):
            return self.alias(str(event.anchor), line, depth)
        if depth > _MAX_NESTING:
            raise self.fault(line, _TOO_DEEP)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.fault(
                line,
                "Jury files have no YAML tags. Quote a text that starts with !, "
                "and use `type: include` or `type: python` to bring in a file or code.",
            )
        if event.anchor:
            self.anchors[event.anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            bare = None if event.style or event.tag else event.value
            value = fix_surrogates(event.value) if bare is None else _scalar(bare)
            entry, last = Entry(value, self.file, line, bare), event
        else:
            items = []
            while not isinstance(last := next(events), yaml.CollectionEndEvent):
                items.append(self.entry(last, events, depth + 1))
            height = 1 + max((item.height for item in items), default=0)
            value = _mapping(items) if isinstance(event, yaml.MappingStartEvent) else items
            entry = Entry(value, self.file, line, height=height)
        if event.anchor:
            source = self.text[event.start_mark.index : last.end_mark.index]
            self.anchors[event.anchor] = entry, len(source.encode()) + self.size - before
        return entry

    def alias(self, name: str, line: int, depth: int) -> Entry:
        if name not in self.anchors:
            raise self.fault(
                line, f"There is no anchor &{name:.40} above. Add it, or quote this if it is text."
            )
        if (anchored := self.anchors[name]) is None:
            raise self.fault(line, f"*{name:.40} is inside its own anchor, a cycle. Remove it.")
        entry, size = anchored
        self.size += size
        if self.size > self.room:
            raise self.fault(line, TOO_LARGE)
        if depth + entry.height > _MAX_NESTING:
            raise self.fault(line, _TOO_DEEP)
        return replace(entry, line=line)


def _scalar(bare: str) -> Any:
    """Only what can't be mistaken is converted: `no`, `007`, `12:30` and dates stay text."""
    if number := _NUMBER.fullmatch(bare):
        return float(bare) if any(number.groups()) else int(bare)
    return _WORDS.get(bare, bare)


def _mapping(items: list[Entry]) -> dict[str, Entry]:
    own: dict[str, Entry] = {}
    merged: dict[str, Entry] = {}
    for key, item in zip(items[::2], items[1::2], strict=True):
        name = key.value if key.bare is None else key.bare
        if not isinstance(name, str):
            raise key.fault("A key must be a text. Quote a value that starts with { or [.")
        # The rest of such a key is a value, perhaps a secret, and so is not repeated.
        if item.bare == "" and (joined := re.match(r"[\w-]{1,60}:(?=\S)", key.bare or "")):
            raise key.fault(f"Put a space after `{joined[0]}`, or quote the text it is part of.")
        if key.bare == "<<":
            for source in item.value if isinstance(item.value, list) else [item]:
                if not isinstance(source.value, dict):
                    raise key.fault("<< merges mappings. Give it the alias of one.")
                for inherited, value in source.value.items():
                    merged.setdefault(inherited, value)
        elif name in own:
            raise key.fault(
                f"The key {name!r:.60} is already on line {own[name].line}. Remove one, "
                "or if a new list item starts here, put a dash before it."
            )
        else:
            own[name] = Entry(item.value, item.file, key.line, item.bare, height=item.height)
    return merged | own


def _json_events(text: str) -> Iterator[Any]:
    """Valid JSON as YAML's events. YAML's parser refuses some, such as an escaped emoji."""
    mark = yaml.Mark("", 0, 0, 0, None, 0)
    for token in _JSON_TOKEN.findall(text):
        if token == "\n":
            mark = yaml.Mark("", 0, mark.line + 1, 0, None, 0)
        elif token in "{[":
            start = yaml.MappingStartEvent if token == "{" else yaml.SequenceStartEvent
            yield start(None, None, True, mark)
        elif token in "]}":
            yield yaml.CollectionEndEvent()
        else:
            value, style = (json.loads(token), '"') if token[0] == '"' else (token, None)
            yield yaml.ScalarEvent(None, None, (True, True), value, mark, style=style)
