"""Reading YAML or JSON into values that remember their lines, within limits.

We take only the parser's events. PyYAML's loader expands merges without bound, keeps the last of
two equal keys and reads `no` as False. ruamel.yaml refuses a tab in or after a value, and its
nodes would need this same walk for the limits.
"""

import re
from dataclasses import replace

import yaml

from jurygraph.core.values import fix_surrogates
from jurygraph.datasets.tables import read_text
from jurygraph.jury_files.entries import Entry, fault_at
from jurygraph.jury_files.syntax import MAX_NESTING, TOO_DEEP, parse

MAX_BYTES = 1_000_000
_TOO_LARGE = (
    f"A jury file is at most {MAX_BYTES:,} bytes (1 MB), with its aliases and includes expanded. "
    "Make it smaller."
)
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?")
_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}


def read_document(path: str, *, room: int = MAX_BYTES) -> tuple[Entry, int]:
    """The file's one document, and its size with aliases expanded, which must fit in `room`."""
    composer = _Composer(path, read_text(path, limit=MAX_BYTES), room)
    return composer.document(), composer.size


class _Composer:
    def __init__(self, file: str, text: str, room: int) -> None:
        self.size = len(text.encode())
        self._file, self._room = file, room
        self._text = re.sub(r"\r\n?", "\n", text)
        self._events = parse(self._text, file)
        self._anchors: dict[str, tuple[Entry, int] | None] = {}
        """Each anchor's entry and expanded size, or None while it is being read."""

    def document(self) -> Entry:
        if self.size > self._room:
            raise fault_at(self._file, 1, _TOO_LARGE)
        roots = (self._entry(e, 0) for e in self._events if isinstance(e, yaml.NodeEvent))
        documents = (root for root in roots if not root.is_blank)
        first = next(documents, None)
        if first is None:
            raise fault_at(
                self._file, 1, "The file is empty. Start with `type: jury` and its `judges`."
            )
        if second := next(documents, None):
            raise second.fault(
                "A second document starts here, and a jury file holds one. "
                "Remove the ---, or move it to a file of its own and include that."
            )
        return first

    def _entry(self, start: yaml.Event, depth: int) -> Entry:
        assert start.start_mark is not None
        line = start.start_mark.line + 1
        if isinstance(start, yaml.AliasEvent):
            return self._alias(str(start.anchor), line, depth)
        assert isinstance(start, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if depth > MAX_NESTING:
            raise fault_at(self._file, line, TOO_DEEP)
        if start.tag not in (None, "tag:yaml.org,2002:str"):
            raise fault_at(
                self._file,
                line,
                "Jury files have no YAML tags. Quote a string that starts with !, "
                "and use `type: include` or `type: python` to bring in a file or code.",
            )
        if not start.anchor:
            return self._value(start, line, depth)[0]

        self._anchors[start.anchor] = None
        size_before = self.size
        entry, end = self._value(start, line, depth)
        assert end.end_mark is not None
        source = self._text[start.start_mark.index : end.end_mark.index]
        self._anchors[start.anchor] = entry, len(source.encode()) + self.size - size_before
        return entry

    def _value(self, start: yaml.Event, line: int, depth: int) -> tuple[Entry, yaml.Event]:
        """The scalar, list or mapping that starts here, and its last event."""
        if isinstance(start, yaml.ScalarEvent):
            if start.style or start.tag:
                return Entry(fix_surrogates(start.value), self._file, line), start
            return Entry(_scalar(start.value), self._file, line, bare=start.value), start
        items = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self._entry(event, depth + 1))
        value = _mapping(items) if isinstance(start, yaml.MappingStartEvent) else items
        height = 1 + max((item.height for item in items), default=0)
        return Entry(value, self._file, line, height=height), event

    def _alias(self, name: str, line: int, depth: int) -> Entry:
        here = Entry(None, self._file, line)
        if name not in self._anchors:
            raise here.fault(
                f"There is no anchor &{name:.40} above. Add it, or quote this if it is a string."
            )
        anchored = self._anchors[name]
        if anchored is None:
            raise here.fault(f"*{name:.40} is inside its own anchor, a cycle. Remove it.")
        entry, size = anchored
        self.size += size
        if self.size > self._room:
            raise here.fault(_TOO_LARGE)
        if depth + entry.height > MAX_NESTING:
            raise here.fault(TOO_DEEP)
        return replace(entry, line=line)


def _scalar(bare: str) -> str | float | bool | None:
    """Only what can't be mistaken is converted: `no`, `007`, `12:30` and dates stay strings."""
    if number := _NUMBER.fullmatch(bare):
        return float(bare) if any(number.groups()) else int(bare)
    return _WORDS.get(bare, bare)


def _mapping(items: list[Entry]) -> dict[str, Entry]:
    own: dict[str, Entry] = {}
    merged: dict[str, Entry] = {}
    for key, item in zip(items[::2], items[1::2], strict=True):
        name = key.value if key.bare is None else key.bare
        if not isinstance(name, str):
            raise key.fault("A key must be a string. Quote a value that starts with { or [.")
        # The rest of such a key is a value, perhaps a secret, and so is not repeated.
        if item.is_blank and (joined := re.match(r"[\w-]{1,60}:(?=\S)", key.bare or "")):
            raise key.fault(f"Put a space after `{joined[0]}`, or quote the string it is part of.")
        if key.bare == "<<":
            _merge(merged, key, item)
        elif name in own:
            raise key.fault(
                f"The key {name!r:.60} is already on line {own[name].line}. Remove one, "
                "or if a new list item starts here, put a dash before it."
            )
        else:
            own[name] = replace(item, line=key.line)
    return merged | own


def _merge(merged: dict[str, Entry], key: Entry, item: Entry) -> None:
    sources = item.value if isinstance(item.value, list) else [item]
    for source in sources:
        if not isinstance(source.value, dict):
            raise key.fault("<< merges mappings. Give it the alias of one.")
        for name, value in source.value.items():
            merged.setdefault(name, value)
