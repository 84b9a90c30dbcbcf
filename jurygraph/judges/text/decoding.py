"""A file's bytes as text, and how far that text can be trusted."""

import codecs
import re
from typing import Literal, NamedTuple

# UTF-32 comes first, as one of its marks begins with one of UTF-16's.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Unmarked UTF-16 and ISO-2022 can spell other scripts in ASCII's bytes, with these among them.
_DISGUISED = re.compile(r"[\x01-\x06\x0e-\x19]|\x1b\$")


class Decoded(NamedTuple):
    """`trust` says which of the text's characters are known to be the file's own."""

    text: str
    trust: Literal["all", "ascii", "none"]

    def would_show(self, part: str) -> bool:
        """Whether `part` is sure to be in the text if it is in the file."""
        return self.trust == "all" or (self.trust == "ascii" and part.isascii())


def decode(data: bytes) -> Decoded:
    """Unicode if the bytes are valid as that, and otherwise the nearest text, marked as in doubt.

    No detector is asked: nearly any bytes are valid in any code page, so it could only guess.
    """
    encoding = next(
        (name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark)), "utf-8"
    )
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        valid = data.decode(encoding, "ignore")
        # Windows-1252 is read only as ASCII with some accents, never beside real Unicode.
        if encoding == "utf-8" and valid.isascii() and 2 * len(valid) >= len(data):
            return Decoded(data.decode("cp1252", "replace"), "ascii")
        return Decoded(data.decode(encoding, "replace"), "none")
    return Decoded(text, "ascii" if data.isascii() and _DISGUISED.search(text) else "all")
