"""Telling later whether a file is still as we wrote it.

A CSV file has no room for a checksum, and we write no file unasked. So the checksum goes into the
fraction of a second of the file's time. Whatever resets that, such as a copy, is harmless: the
file then counts as somebody's work.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

Receipt = Literal["complete", "incomplete"]
"""Whether every case in the file was judged."""

_SECOND = 10**9


def checksum(file: Path) -> int:
    with file.open("rb") as opened:
        return int.from_bytes(hashlib.file_digest(opened, "sha256").digest())


def sign(file: Path, receipt: Receipt) -> None:
    now = time.time_ns()
    written = now - (now - _fractions(file)[receipt]) % _SECOND  # never in the future
    with suppress(OSError):
        os.utime(file, ns=(now, written))


def receipt_for(file: Path) -> Receipt | None:
    """How we left the file, or None if it has changed since."""
    with suppress(OSError):
        for receipt, fraction in _fractions(file).items():
            if file.stat().st_mtime_ns % _SECOND == fraction:
                return receipt
    return None


def _fractions(file: Path) -> dict[Receipt, int]:
    microseconds = 2 * (checksum(file) % 499_999) + 1  # as fine as file systems go, and never 0
    return {"complete": microseconds * 1000, "incomplete": (microseconds + 1) * 1000}
