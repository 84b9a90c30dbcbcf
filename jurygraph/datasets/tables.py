"""Opening text files and tables as people save them, whatever their encoding and format."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from jurygraph.core.decoding import OLD_EXCEL, ZIP, decode, encoding_of
from jurygraph.core.errors import InputError
from jurygraph.datasets.delimited import delimited_rows
from jurygraph.datasets.json_rows import BLANK, json_rows
from jurygraph.datasets.parquet import parquet_rows
from jurygraph.datasets.rows import IsHeader, Row

_START = 1 << 16
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"  # with the byte that follows, as a CSV file may have a column named PAR1


def read_text(path: str | os.PathLike[str], *, limit: int | None = None) -> str:
    """A small text file, with its line ends as they are. One over `limit` bytes is refused."""
    with _opened(path) as file:
        # A pipe has no size to ask for, so the read is bounded as well.
        if limit is None:
            data = file.read()
        elif os.fstat(file.fileno()).st_size > limit or len(data := file.read(limit + 1)) > limit:
            raise InputError(f"{path} is over the limit of {limit:,} bytes. Use a smaller file.")
    return decode(data, name=str(path))


def has_only_text(path: str | os.PathLike[str]) -> bool:
    """Whether it is a sheet, whose cells can't hold a list or an object."""
    return not re.search("json|parquet", _suffix(path))


def _suffix(path: str | os.PathLike[str]) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_rows(
    path: str | os.PathLike[str], *, is_header: IsHeader, sheet: str | None = None
) -> Generator[Row]:
    """Each row of a CSV, TSV, JSONL, JSON, xlsx or Parquet file: its place, and its cells by name.

    A place reads like `votes.csv, row 7`, to start an error message with. Cells of CSV, TSV and
    xlsx are strings, empty when blank; other values keep their types. Empty rows are skipped.

    `is_header` says whether a list of names is the header, which tells it from a title above it.
    If no row is, the likeliest one is used, and the caller can say which column it lacks.
    Close it after a fault in a row, or the error keeps the file open.
    """
    name = str(path)
    with _opened(path) as packed, _unpacked(packed, name) as file:
        head = _head(file)
        if head.startswith(OLD_EXCEL):
            raise InputError(
                f"{name} is an old .xls workbook, or has a password. "
                "Save it as .xlsx without a password, or as CSV."
            )
        if head.startswith(ZIP):
            from jurygraph.datasets.workbooks import workbook_rows  # openpyxl is slow to load

            yield from workbook_rows(file, name, is_header, sheet)
        elif sheet is not None:
            raise InputError(f"{name} is not an xlsx workbook, so it has no sheets. Name none.")
        elif head.startswith(_PARQUET):
            yield from parquet_rows(file, name)
        else:
            yield from _text_rows(file, name, is_header)


def _text_rows(file: BinaryIO, name: str, is_header: IsHeader) -> Iterator[Row]:
    with io.TextIOWrapper(file, encoding_of(file, name), newline="") as text:
        start = text.read(_START).lstrip(BLANK)
        text.seek(0)
        if _suffix(name) in {".json", ".jsonl", ".ndjson"} or re.match(r'[\[\s]*\{\s*"', start):
            yield from json_rows(text, name, is_header)
        elif _suffix(name) in {".yaml", ".yml"}:
            raise InputError(
                f"{name} is YAML, which is for jury files. Save its rows as JSON, JSONL or CSV."
            )
        else:
            yield from delimited_rows(text, name, is_header)


def _head(file: BinaryIO) -> bytes:
    head = file.read(8)
    file.seek(0)
    return head


@contextmanager
def _unpacked(file: BinaryIO, name: str) -> Iterator[BinaryIO]:
    if not file.seekable():
        raise InputError(f"{name} is a pipe, which can be read only once. Save it as a file.")
    if not _head(file).startswith(_GZIP):
        yield file
        return
    try:
        with gzip.open(file) as unpacked:
            yield cast(BinaryIO, unpacked)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is damaged or cut short ({error}). Get it again.") from None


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
