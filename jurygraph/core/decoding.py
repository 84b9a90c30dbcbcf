"""Bytes as text: `decode` refuses what it would garble, and `decode_leniently` marks it.

No statistical detector is asked. Even when limited to these encodings, charset-normalizer reads
short UTF-8 and Windows-1252 files as UTF-16, and UTF-8 with a stray byte as Windows-1252.
"""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO, Literal, NamedTuple

from jurygraph.core.errors import InputError

ZIP = b"PK\x03\x04"
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_BINARY = (ZIP, OLD_EXCEL, b"%PDF-", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8\xff")

# UTF-32 comes first, as one of its marks begins with one of UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CHUNK = 1 << 16
# No Western word has five accented letters in a row, and most words of other scripts do.
_OTHER_SCRIPT = re.compile(rb"(?=[\x80-\xff]{0,4}[\xc0-\xff])[\x80-\xff]{5}")
# Unmarked UTF-16 and ISO-2022 can spell other scripts in ASCII's bytes, with these among them.
_DISGUISED = re.compile(r"[\x01-\x06\x0e-\x19]|\x1b\$")


class Decoded(NamedTuple):
    """`trust` says which of the text's characters are known to be the file's own."""

    text: str
    trust: Literal["all", "ascii", "none"]

    def would_show(self, part: str) -> bool:
        """Whether `part` is sure to be in the text if it is in the file."""
        return self.trust == "all" or (self.trust == "ascii" and part.isascii())


def decode(data: bytes, *, name: str = "The text") -> str:
    """Bytes in UTF-8, UTF-16, UTF-32 or Windows-1252 as text. `name` is for the error message."""
    return data.decode(encoding_of(io.BytesIO(data), name)).lstrip("\ufeff")


def decode_leniently(data: bytes) -> Decoded:
    """Unicode if the bytes are valid as that, and otherwise the nearest text, marked as in doubt.

    This is for files that are being judged, whose owner can't be asked to save them again.
    """
    encoding = _marked_encoding(data) or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        valid = data.decode(encoding, "ignore")
        # Windows-1252 is read only as ASCII with some accents, never beside real Unicode.
        if encoding == "utf-8" and valid.isascii() and 2 * len(valid) >= len(data):
            return Decoded(data.decode("cp1252", "replace"), "ascii")
        return Decoded(data.decode(encoding, "replace"), "none")
    if data.isascii() and _DISGUISED.search(text):
        return Decoded(text, "ascii")
    return Decoded(text, "all")


def encoding_of(file: BinaryIO, name: str) -> str:
    """The encoding in which all of the file is valid, so that reading can't fail halfway.

    The file is never in memory whole, and is left at its start.
    """
    head = file.read(_CHUNK)
    evident = _marked_encoding(head) or _unmarked_utf16(head)
    # A stray zero byte, as in a program's captured output, doesn't make a file binary.
    if head.startswith(_BINARY) or (not evident and head.count(0) > len(head) // 20):
        raise InputError(f"{name} is binary, not text. Unpack it, or export it as UTF-8 text.")
    encoding = evident or "utf-8"
    line = _first_bad_line(file, encoding)
    if line is None:
        return encoding
    if not evident and _is_western(file):
        return "cp1252"
    raise InputError(
        f"{name}, line {line}: this is not valid {encoding.removesuffix('-sig').upper()}. The text "
        "is damaged, mixes encodings or has one that can't be recognised. Save it again as UTF-8."
    )


def _marked_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    return None


def _unmarked_utf16(head: bytes) -> str | None:
    """It shows in its ASCII characters, which each have a zero byte on the same side."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) <= max(4 * min(even, odd), len(head) // 50, 1):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _first_bad_line(file: BinaryIO, encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for chunk in _chunks(file):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].count(b"\n")
    return None


def _is_western(file: BinaryIO) -> bool:
    """Whether a file that isn't UTF-8 is Windows-1252, rather than UTF-8 with a few bad bytes."""
    invalid = non_ascii = 0
    for chunk in _chunks(file):
        if b"\0" in chunk or _OTHER_SCRIPT.search(chunk):
            return False
        text = chunk.decode("utf-8", "replace")
        invalid += text.count("\ufffd")
        non_ascii += len(text) - len(text.encode("ascii", "ignore"))
    return 2 * invalid > non_ascii and _first_bad_line(file, "cp1252") is None


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    """All of the file, which is left at its start for the next reader."""
    file.seek(0)
    yield from iter(lambda: file.read(_CHUNK), b"")
    file.seek(0)
