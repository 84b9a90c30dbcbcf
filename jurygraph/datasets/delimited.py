"""Rows of CSV and TSV."""

import importlib.util
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from types import ModuleType
from typing import NamedTuple, TextIO

from jurygraph.core.errors import InputError
from jurygraph.datasets.rows import (
    LONGEST,
    TOP,
    Cells,
    IsHeader,
    Row,
    bounded_lines,
    find_header,
    named_rows,
    width_of,
)


class _Guess(NamedTuple):
    delimiter: str
    is_spaced: bool = False
    """Whether a space follows each delimiter, as in `id, output`."""
    rank: tuple[int, ...] = ()


def delimited_rows(text: TextIO, name: str, is_header: IsHeader) -> Iterator[Row]:
    """The rows, split by whichever delimiter gives the best header."""
    # Of equally good ones, the first wins.
    delimiters = "\t,;|" if name.lower().endswith((".tsv", ".tsv.gz")) else ",;\t|"
    guesses = [_try(delimiter, text, name, is_header) for delimiter in delimiters]
    best = max(guesses, key=lambda guess: guess.rank)
    cells = _split(text, name, best.delimiter, skip_space=best.is_spaced)
    return named_rows(cells, is_header)


def _try(delimiter: str, text: TextIO, name: str, is_header: IsHeader) -> _Guess:
    top: list[Cells] = []
    # A wrong delimiter breaks the quoting. With the right one, the real reading reports it.
    with suppress(InputError):
        top.extend(islice(_split(text, name, delimiter, strict=False), TOP))
    if not top:
        return _Guess(delimiter)
    at, is_found = find_header(top, is_header)
    _, header = top[at]
    body = [cells for _, cells in top[at + 1 :] if any(cells)]
    fitting = sum(len(cells) == len(header) for cells in body)
    # Split wrongly, a line of some cell's text can pass for a header, but no table follows.
    if at > 0 and 2 * fitting < len(body):
        is_found = False
    width = width_of(header)
    is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    return _Guess(delimiter, is_spaced, (is_found, width > 1, -at if is_found else fitting, width))


def _split(
    text: TextIO, name: str, delimiter: str, *, strict: bool = True, skip_space: bool = False
) -> Iterator[Cells]:
    text.seek(0)
    lines = bounded_lines(text, name)
    first = next(lines, "").lstrip("\ufeff")
    reader = _csv().reader(
        chain([first], lines), delimiter=delimiter, strict=strict, skipinitialspace=skip_space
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


@cache
def _csv() -> ModuleType:
    """Our own instance of csv's C module: the shared one has one cell limit for the process."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST)
    return module
