"""Opening text files and tables as people save them, whatever their encoding and format."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from jurygraph.core.decoding import OLD_EXCEL, ZIP, decode, encoding_of
from jurygraph.core.errors import InputError
from jurygraph.datasets.delimited import delimited_rows
from jurygraph.datasets.json_rows import BLANK, json_rows
from jurygraph.datasets.rows import IsHeader, Row

_START = 1 << 16


def read_text(path: str | os.PathLike[str], *, limit: int | None = None) -> str:
    """A small text file, with its line ends as they are. One over `limit` bytes is refused."""
    with _opened(path) as file:
        # A pipe has no size to ask for, so the read is bounded as well.
        if limit is None:
            data = file.read()
        elif os.fstat(file.fileno()).st_size > limit or len(data := file.read(limit + 1)) > limit:
            raise InputError(f"{path} is over the limit of {limit:,} bytes. Use a smaller file.")
    return decode(data, name=str(path))


def read_rows(path: str | os.PathLike[str], *, is_header: IsHeader) -> Iterator[Row]:
    """Each row of a CSV, TSV, JSONL, JSON or xlsx file, as its place and its cells by name.

    A place reads like `votes.csv, row 7`, to start an error message with. Cells of CSV, TSV and
    xlsx are strings, empty when blank; JSON values keep their types. Empty rows are skipped.

    `is_header` says whether a list of names is the header, which tells it from a title above it.
    If no row is, the likeliest one is used, and the caller can say which column it lacks.
    """
    name, suffix = str(path), Path(path).suffix.lower()
    with _opened(path) as file:
        if not file.seekable():
            raise InputError(f"{name} is a pipe, which can be read only once. Save it as a file.")
        head = file.read(4)
        file.seek(0)
        if head == OLD_EXCEL:
            raise InputError(
                f"{name} is an old .xls workbook, or has a password. "
                "Save it as .xlsx without a password, or as CSV."
            )
        if head == ZIP:
            from jurygraph.datasets.workbooks import workbook_rows  # openpyxl is slow to load

            yield from workbook_rows(file, name, is_header)
            return
        with io.TextIOWrapper(file, encoding_of(file, name), newline="") as text:
            start = text.read(_START).lstrip(BLANK)
            text.seek(0)
            if suffix in {".json", ".jsonl", ".ndjson"} or re.match(r'[\[\s]*\{\s*"', start):
                yield from json_rows(text, name, is_header)
            else:
                yield from delimited_rows(text, name, is_header)


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    if "\0" in str(path):
        raise InputError(f"{str(path)!r:.80} is not the path of a file.")
    try:
        found = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on "~$book.xlsx")
        if found.is_dir():
            raise InputError(f"{path} is a folder. Give the path of a file in it.")
        with found.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise InputError(
            f"{path} does not exist. Check the path: it means {found.absolute()}."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path!s:.300} can't be read ({error.strerror or error}). Check the path and its "
            "permissions, and close any program that holds it open."
        ) from None
