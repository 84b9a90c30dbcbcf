"""Opening text files and tables as people save them, whatever their encoding and format."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from jurygraph.core.errors import InputError
from jurygraph.datasets.formats import IsHeader, Row, delimited_rows, json_rows, workbook_rows
from jurygraph.judges.text.decoding import BYTE_ORDER_MARKS

_CHUNK = 1 << 16
_BINARY = (b"PK\x03\x04", b"%PDF-", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8\xff")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
# No Western word has five accented letters in a row, and most words of other scripts do.
_OTHER_SCRIPT = re.compile(rb"(?=[\x80-\xff]{0,4}[\xc0-\xff])[\x80-\xff]{5}")


def decode(data: bytes, *, name: str = "The text") -> str:
    """Bytes in UTF-8, UTF-16, UTF-32 or Windows-1252 as text. `name` is for the error message."""
    return data.decode(_encoding(io.BytesIO(data), name)).lstrip("\ufeff")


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
        if head == _OLD_EXCEL:
            raise InputError(
                f"{name} is an old .xls workbook, or has a password. "
                "Save it as .xlsx without a password, or as CSV."
            )
        if head == b"PK\x03\x04":
            yield from workbook_rows(file, name, is_header)
            return
        with io.TextIOWrapper(file, _encoding(file, name), newline="") as text:
            start = text.read(_CHUNK).lstrip("\ufeff \t\r\n")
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


def _encoding(file: BinaryIO, name: str) -> str:
    """The encoding in which all of the file is valid, so that reading can't fail halfway."""
    head = file.read(_CHUNK)
    marked = next(
        (encoding for mark, encoding in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None
    )
    # UTF-16 without a mark shows in its ASCII characters, which each have a zero byte.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if not marked and max(even, odd) > max(4 * min(even, odd), len(head) // 50, 1):
        marked = "utf-16-le" if odd > even else "utf-16-be"
    # A stray zero byte, as in a program's captured output, doesn't make a file binary.
    if head.startswith((*_BINARY, _OLD_EXCEL)) or (not marked and even + odd > len(head) // 20):
        raise InputError(f"{name} is binary, not text. Unpack it, or export it as UTF-8 text.")
    encoding = marked or "utf-8"
    if (line := _first_bad_line(file, encoding)) is None:
        return encoding
    if not marked and _is_western(file):
        return "cp1252"
    raise InputError(
        f"{name}, line {line}: this is not valid {encoding.removesuffix('-sig').upper()}. The text "
        "is damaged, mixes encodings or has one that can't be recognised. Save it again as UTF-8."
    )


def _first_bad_line(file: BinaryIO, encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for chunk in _chunks(file):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].count(b"\n")
    return None


def _is_western(file: BinaryIO) -> bool:
    """Whether a file that isn't UTF-8 is Windows-1252, rather than UTF-8 with a few bad bytes."""
    balance = 0
    for chunk in _chunks(file):
        if b"\0" in chunk or _OTHER_SCRIPT.search(chunk):
            return False
        text = chunk.decode("utf-8", "replace")
        bad = text.count("\ufffd")
        good = len(text) - len(text.encode("ascii", "ignore")) - bad
        balance += bad - good
    return balance > 0 and _first_bad_line(file, "cp1252") is None


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    """All of the file, which is left at its start for the next reader."""
    file.seek(0)
    yield from iter(lambda: file.read(_CHUNK), b"")
    file.seek(0)
