"""Rows of JSON and JSONL."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from pydantic import JsonValue

from jurygraph.core.errors import InputError
from jurygraph.core.message_forms import is_conversation
from jurygraph.datasets.rows import LONGEST, IsHeader, Row, bounded_lines

BLANK = "\ufeff \t\r\n"


def json_rows(text: TextIO, name: str, is_header: IsHeader) -> Iterator[Row]:
    """People give JSON and JSONL each other's suffix, so the content decides."""
    values = _by_line(text, name) if _is_one_a_line(text, name) else _by_item(text, name, is_header)
    for place, value in values:
        if not isinstance(value, dict):
            raise InputError(
                f'{place}: {value!r:.40} is not an object. Write each row as {{"name": value}}.'
            )
        if value:
            yield place, value


def _by_line(text: TextIO, name: str) -> Iterator[tuple[str, JsonValue]]:
    for number, line in enumerate(bounded_lines(text, name), 1):
        for value in _values(line, name, number):
            yield f"{name}, line {number}", value


def _by_item(text: TextIO, name: str, is_header: IsHeader) -> Iterator[tuple[str, JsonValue]]:
    values = list(_values(text.read(), name, 1))
    if len(values) == 1:
        values = _unwrap(values[0], name, is_header)
    for number, value in enumerate(values, 1):
        yield f"{name}, item {number}", value


def _is_one_a_line(text: TextIO, name: str) -> bool:
    stripped = (line.strip(BLANK) for line in iter(lambda: text.readline(LONGEST), ""))
    filled = filter(None, stripped)
    first, second = next(filled, ""), next(filled, "")
    text.seek(0)
    if not first.startswith("{") or first.endswith(("{", "[", ",")):
        return False
    return second.startswith("{") or not name.lower().endswith((".json", ".json.gz"))


def _unique_keys(pairs: list[tuple[str, JsonValue]]) -> dict[str, JsonValue]:
    found = dict(pairs)
    if len(found) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {twice!r:.40} twice")
    return found


_JSON = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=lambda _: None)
_VALUE = re.compile(r"[^\s\ufeff]")


def _values(text: str, name: str, line: int) -> Iterator[JsonValue]:
    """The JSON values in `text`, which starts on `line`. `jq` writes several in a row."""
    text, end = text.rstrip(), 0
    while start := _VALUE.search(text, end):
        try:
            value, end = _JSON.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {line + error.lineno - 1}: not valid JSON at column {error.colno} "
                f"({error.msg.removesuffix(' at')}). Fix it: JSON needs double quotes and closed "
                "brackets, and allows no comments or trailing commas."
            ) from None
        except (ValueError, RecursionError) as error:
            line += text.count("\n", 0, start.start())
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise InputError(f"{name}, JSON from line {line}: {cause}. Fix it.") from None
        yield value


def _unwrap(document: JsonValue, name: str, is_header: IsHeader) -> list[JsonValue]:
    """The rows of a document that is a list, one row, or an object around a list."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    has_messages = any(map(is_conversation, document.values()))
    if is_header(list(document)):
        if has_messages or not all(isinstance(each, dict | list) for each in document.values()):
            return [document]
        raise InputError(
            f"{name} seems to hold columns rather than rows. Save it as a list of objects, "
            'one a row. In pandas: to_json(orient="records").'
        )
    lists, with_header = {}, {}
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            lists[key] = value
            if is_header(list(value[0])):
                with_header[key] = value
    lists = with_header or {key: rows for key, rows in lists.items() if not is_conversation(rows)}
    if len(lists) > 1:
        raise InputError(f"{name} holds several lists of rows ({', '.join(lists)}). Keep one.")
    return next(iter(lists.values()), [document])
