"""What the formats of tables share: finding the header, and naming each row's cells by it."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from jurygraph.core.errors import InputError

IsHeader = Callable[[list[str]], bool]
Row = tuple[str, dict[str, Any]]
"""A place, such as `votes.csv, row 7`, and the cells there by name."""
Cells = tuple[str, list[str]]
"""A place, and the cells there in order."""

TOP = 30  # Rows among which the header is looked for.
LONGEST = 32_000_000  # Characters in a line or a cell: room for 10 MB of text in JSON's escapes.


class Header(NamedTuple):
    """Which row is the header or, if none `is_found`, is likeliest to be."""

    at: int
    is_found: bool


def find_header(top: list[Cells], is_header: IsHeader) -> Header:
    rows = [cells for _, cells in top]
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    candidates = []
    for at, cells in enumerate(rows):
        # Under rows that are just as full, it is data that happens to hold a column's name.
        # A blank row excuses one such row, as a title with commas in it.
        rivals = sum(
            filled[n] >= filled[at] and not rows[n][0].startswith("#")
            for n in range(at)
            if filled[n]
        )
        is_first = rivals == 0 or (rivals == 1 and not filled[at - 1])
        if filled[at] and is_first and is_header([cell.strip() for cell in cells]):
            candidates.append(at)
    if candidates:
        # A title can be a column's name too ("Answer"), but it stands alone in its row.
        return Header(max(candidates, key=lambda at: filled[at] > 1), is_found=True)
    lengths = Counter(len(cells) for cells in rows if any(cells))

    def likelihood(at: int) -> tuple[int, int]:
        return min(filled[at], 2), lengths[len(rows[at])]

    return Header(max(range(len(rows)), key=likelihood, default=0), is_found=False)


def named_rows(rows: Iterator[Cells], is_header: IsHeader) -> Iterator[Row]:
    top = list(islice(rows, TOP))
    if not top:
        return
    at = find_header(top, is_header).at
    place, header = top[at]
    width = width_of(header)
    names = [cell.strip() or f"column {n}" for n, cell in enumerate(header[:width], 1)]
    unnamed = [name for name, cell in zip(names, header, strict=False) if not cell.strip()]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{place}: two columns are named {name!r:.40}. Rename or remove one.")
    for place, cells in chain(top[at + 1 :], rows):
        used = width_of(cells)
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


def width_of(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def bounded_lines(text: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(LONGEST), ""), 1):
        if len(line) == LONGEST:
            raise InputError(f"{name}, line {number}: this row is far over 10 MB. Shorten it.")
        yield line
