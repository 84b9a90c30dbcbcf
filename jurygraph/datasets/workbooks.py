"""The cells of an xlsx workbook, as the text that a person sees in them."""

import datetime
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from openpyxl import load_workbook
from openpyxl.utils.cell import range_boundaries

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.warning_filters import ignoring_warnings
from jurygraph.datasets.rows import TOP, Cells, IsHeader, Row, find_header, named_rows

_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


@dataclass
class Sheet:
    """A sheet's rows with their places. Its `fault` matters only if this sheet is the table."""

    title: str
    rows: list[Cells] = field(default_factory=list)
    fault: str = ""


def workbook_rows(
    file: BinaryIO, name: str, is_header: IsHeader, title: str | None
) -> Iterator[Row]:
    """Rows of the sheet with that title, or else of the one visible sheet that holds a table."""
    sheets = _read_sheets(file, name, title)
    tables = [sheet for sheet in sheets if find_header(sheet.rows[:TOP], is_header).is_found]
    tables = tables or sheets
    if len(tables) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in tables)
        raise InputError(
            f"{name} has data on several sheets ({titles}). "
            "Hide or delete all but one or, for cases, name it with --sheet (in Python, sheet=)."
        )
    for sheet in tables:
        if sheet.fault:
            raise InputError(sheet.fault)
        yield from named_rows(iter(sheet.rows), is_header)


def _read_sheets(file: BinaryIO, name: str, title: str | None) -> list[Sheet]:
    """Those that aren't empty. As in Excel, a title's case doesn't matter."""
    try:
        with (
            # openpyxl warns of each feature that it would lose on saving, and we never save.
            ignoring_warnings(Warning, module=r"openpyxl\."),
            closing(load_workbook(file, read_only=True, data_only=True)) as values,
            closing(load_workbook(file, read_only=True)) as formulas,
        ):
            titles = values.sheetnames
            sheets = [
                _read(sheet, formulas[sheet.title], f"{name}, sheet {sheet.title!r}")
                for sheet in values.worksheets
                if _is_wanted(sheet, title)
            ]
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
        raise InputError(
            f"{name} can't be read as an xlsx workbook ({error!s:.100}). "
            "Unpack it if it is an archive, or save it again as .xlsx or CSV."
        ) from None
    if title is not None and not sheets:
        raise unknown(f"sheet in {name}:", title, titles)
    return [sheet for sheet in sheets if sheet.fault or any(any(row) for _, row in sheet.rows)]


def _is_wanted(sheet: Any, title: str | None) -> bool:
    if title is None:
        return bool(sheet.sheet_state == "visible")
    return bool(sheet.title.strip().casefold() == str(title).strip().casefold())


def _read(values: Any, formulas: Any, place: str) -> Sheet:
    sheet = Sheet(values.title)
    # Some programs state a wrong size, which would cut the table short.
    values.reset_dimensions()
    formulas.reset_dimensions()
    grid = []
    for cells, sources in zip(values.rows, formulas.rows, strict=True):
        for cell, source in zip(cells, sources, strict=True):
            if not sheet.fault and (problem := _problem(cell, source)):
                sheet.fault = f"{place}, cell {cell.coordinate}: {problem}"
        row = [_shown(cell) for cell in cells]
        # One formatted cell in the last column must not widen every row to 16,384 cells.
        while row and not row[-1]:
            row.pop()
        grid.append(row)
    width = max(map(len, grid), default=0)
    for row in grid:
        row += [""] * (width - len(row))
    _fill_merged(grid, values)
    sheet.rows = [(f"{place}, row {number}", row) for number, row in enumerate(grid, 1)]
    return sheet


def _problem(cell: Any, source: Any) -> str | None:
    if source.data_type == "f" and cell.value is None and cell.data_type != "str":
        return (
            "its formula has no saved value. Open the workbook in a spreadsheet program and "
            "save it, or store the cell as text."
        )
    if cell.data_type == "e":
        return f"it holds the error {cell.value}. Fix or clear the cell."
    return None


def _fill_merged(grid: list[list[str]], sheet: Any) -> None:
    """A cell merged downwards belongs to each of its rows."""
    # Read-only sheets don't list merges, and the others make every cell of a merged area.
    with sheet._get_source() as xml:
        areas = _MERGED.findall(xml.read())
    for area in areas:
        left, top, _, bottom = (bound or 1 for bound in range_boundaries(area.decode()))
        for row in grid[top:bottom]:
            if left <= len(row) and any(row):
                row[left - 1] = grid[top - 1][left - 1]


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float):
        # The id 007 is stored as 7 with the format 000, and 50% as 0.5.
        if shape := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or ""):
            digits, decimals, percent = len(shape[1]), len(shape[2] or ""), shape[3]
            number = value * 100 if percent else value
            shown = f"{number:0{digits}.{decimals}f}"
            return (shown if float(shown) == number else f"{number:.15g}") + percent
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    return str(value)
