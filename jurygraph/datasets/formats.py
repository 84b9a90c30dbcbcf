"""Rows from each format of table: delimited text, JSON and workbooks."""

import importlib.util
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import Any, BinaryIO, TextIO

from jurygraph.core.errors import InputError

IsHeader = Callable[[list[str]], bool]
Row = tuple[str, dict[str, Any]]
Cells = tuple[str, list[str]]

_TOP = 30  # Rows among which the header is looked for.
_LONGEST = 32_000_000  # Characters in a line or a cell: room for 10 MB of text in JSON's escapes.


def delimited_rows(text: TextIO, name: str, is_header: IsHeader) -> Iterator[Row]:
    """Rows of CSV or TSV, split by whichever delimiter gives the best header."""
    guesses = []
    for delimiter in "\t,;|" if name.lower().endswith(".tsv") else ",;\t|":
        top: list[Cells] = []
        # A wrong delimiter breaks the quoting. With the right one, the real reading reports it.
        with suppress(InputError):
            top.extend(islice(_split(text, name, delimiter, strict=False), _TOP))
        if top:
            found, at = _find_header(top, is_header)
            cells = top[at][1]
            body = [len(row) == len(cells) for _, row in top[at + 1 :] if any(row)]
            # Split wrongly, a line of some cell's text can pass for a header, but no table follows.
            found = found and (at == 0 or 2 * sum(body) >= len(body))
            rank = (found, _width(cells) > 1, -at if found else sum(body), _width(cells))
            spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
            guesses.append((rank, delimiter, spaced))
    _, delimiter, spaced = max(guesses, key=lambda guess: guess[0], default=((), ",", False))
    yield from _named(_split(text, name, delimiter, skipinitialspace=spaced), is_header)


def workbook_rows(file: BinaryIO, name: str, is_header: IsHeader) -> Iterator[Row]:
    """Rows of the one visible sheet that holds the table."""
    from jurygraph.datasets.workbooks import read_sheets

    sheets = read_sheets(file, name)
    tables = [sheet for sheet in sheets if _find_header(sheet.rows[:_TOP], is_header)[0]] or sheets
    if len(tables) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in tables)
        raise InputError(
            f"{name} has data on several sheets ({titles}). "
            "Hide or delete all but one, or save that one as CSV."
        )
    for sheet in tables:
        if sheet.fault:
            raise InputError(sheet.fault)
        yield from _named(iter(sheet.rows), is_header)


def json_rows(text: TextIO, name: str, is_header: IsHeader) -> Iterator[Row]:
    """Rows of JSON or JSONL. People give either one the other's suffix, so the content decides."""
    lines = (
        (n, line) for n, line in enumerate(_lines(text, name), 1) if line.strip("\ufeff \t\r\n")
    )
    if _is_one_a_line(text, name):
        for number, line in lines:
            for value in _values(line, name, number):
                yield from _objects([(f"{name}, line {number}", value)])
        return
    values = list(_values(text.read(), name, 1))
    rows = _unwrap(values[0], name, is_header) if len(values) == 1 else values
    yield from _objects((f"{name}, item {number}", row) for number, row in enumerate(rows, 1))


def _is_one_a_line(text: TextIO, name: str) -> bool:
    starts = (line.strip("\ufeff \t\r\n") for line in iter(lambda: text.readline(_LONGEST), ""))
    first, second = islice(chain(filter(None, starts), ["", ""]), 2)
    text.seek(0)
    if not first.startswith("{") or first.endswith(("{", "[", ",")):
        return False
    return second.startswith("{") or not name.lower().endswith(".json")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {twice!r:.40} twice")
    return found


_JSON = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=lambda _: None)
_VALUE = re.compile(r"[^\s\ufeff]")


def _values(text: str, name: str, line: int) -> Iterator[Any]:
    """The JSON values in `text`, which starts on `line`. `jq` writes several in a row."""
    text, end = text.rstrip(), 0
    while start := _VALUE.search(text, end):
        try:
            value, end = _JSON.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {line + error.lineno - 1}: not valid JSON at column {error.colno} "
                f"({error.msg.removesuffix(' at')}). Mend it: JSON needs double quotes and closed "
                "brackets, and allows no comments or trailing commas."
            ) from None
        except (ValueError, RecursionError) as error:
            line += text.count("\n", 0, start.start())
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise InputError(f"{name}, JSON from line {line}: {cause}. Mend it.") from None
        yield value


def _unwrap(document: Any, name: str, is_header: IsHeader) -> list[Any]:
    """The rows of a document that is a list, one row, or an object around a list."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if is_header(list(document)):
        if not all(isinstance(value, dict | list) for value in document.values()):
            return [document]
        raise InputError(
            f"{name} seems to hold columns rather than rows. Save it as a list of objects, "
            'one a row. In pandas: to_json(orient="records").'
        )
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    lists = {key: rows for key, rows in lists.items() if is_header(list(rows[0]))} or lists
    if len(lists) > 1:
        raise InputError(f"{name} holds several lists of rows ({', '.join(lists)}). Keep one.")
    return next(iter(lists.values()), [document])


def _objects(values: Iterable[tuple[str, Any]]) -> Iterator[Row]:
    for place, value in values:
        if not isinstance(value, dict):
            raise InputError(
                f'{place}: {value!r:.40} is not an object. Write each row as {{"name": value}}.'
            )
        if value:
            yield place, value


@cache
def _csv() -> Any:
    """Our own instance of csv's C module: the shared one has one cell limit for the process."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_LONGEST)
    return module


def _lines(text: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(_LONGEST), ""), 1):
        if len(line) == _LONGEST:
            raise InputError(f"{name}, line {number}: this row is far over 10 MB. Shorten it.")
        yield line


def _split(text: TextIO, name: str, delimiter: str, **dialect: bool) -> Iterator[Cells]:
    text.seek(0)
    lines = _lines(text, name)
    first = next(lines, "").lstrip("\ufeff")
    reader = _csv().reader(
        chain([first], lines), delimiter=delimiter, **{"strict": True, **dialect}
    )
    row = 0
    while True:
        # A spreadsheet shows rows and an editor lines; they part once a cell holds a line break.
        row, line = row + 1, reader.line_num + 1
        place = f"{name}, row {row}" if line == row else f"{name}, row {row} (line {line})"
        try:
            yield place, next(reader)
        except StopIteration:
            return
        except _csv().Error as error:
            if "field limit" in str(error):
                raise InputError(
                    f"{place}: a cell is far over 10 MB. Shorten it, or close its quote."
                ) from None
            raise InputError(
                f"{place}: a quote is not closed, or text follows its end. "
                'Put the whole cell in quotes, and write each quote inside it as "".'
            ) from None


def _width(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _find_header(top: list[Cells], is_header: IsHeader) -> tuple[bool, int]:
    """Whether one of these rows is the header, and which it is or is likeliest to be."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    candidates = []
    for at, (_, cells) in enumerate(top):
        # Under rows that are just as full, it is data that happens to hold a column's name.
        # A blank row excuses one such row, as a title with commas in it.
        rivals = sum(
            filled[n] >= filled[at] and top[n][1][0][:1] != "#" for n in range(at) if filled[n]
        )
        excused = rivals == 1 and not filled[at - 1]
        if filled[at] and (not rivals or excused) and is_header([cell.strip() for cell in cells]):
            candidates.append(at)
    if candidates:
        # A title can be a column's name too ("Answer"), but it stands alone in its row.
        return True, max(candidates, key=lambda at: filled[at] > 1)
    lengths = Counter(len(cells) for _, cells in top if any(cells))
    likely = [(min(filled[at], 2), lengths[len(cells)]) for at, (_, cells) in enumerate(top)]
    return False, max(range(len(top)), key=likely.__getitem__, default=0)


def _named(rows: Iterator[Cells], is_header: IsHeader) -> Iterator[Row]:
    top = list(islice(rows, _TOP))
    if not top:
        return
    _, at = _find_header(top, is_header)
    place, header = top[at]
    width = _width(header)
    names = [cell.strip() or f"column {n}" for n, cell in enumerate(header[:width], 1)]
    unnamed = [name for name, cell in zip(names, header, strict=False) if not cell.strip()]
    for twice in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"{place}: two columns are named {twice!r:.40}. Rename or remove one.")
    for place, cells in chain(top[at + 1 :], rows):
        used = _width(cells)
        # Files that were joined end to end repeat their header.
        if not used or (width > 1 and [cells[0].lstrip("\ufeff"), *cells[1:]] == header):
            continue
        if used > width:
            raise InputError(
                f"{place}: it has {used} cells, but the header names {width}. Name every column, "
                "and in a text file put quotes around a cell that holds the delimiter."
            )
        if len(cells) < width:
            raise InputError(
                f"{place}: it has {len(cells)} of the header's {width} cells. Add the missing "
                "ones, put quotes around a cell with a line break, or remove the row."
            )
        row = dict(zip(names, cells, strict=False))
        for margin in unnamed:
            if not row[margin]:
                del row[margin]
        yield place, row
