"""A receipt for each file that we write, which tells later whether anyone has changed it.

Receipts are in the user's cache, as a CSV file or a policy has no room for a checksum. A missing
one is harmless: the file then counts as somebody's work.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jurygraph.core.cache import cache_folder
from jurygraph.core.values import digest

# RuntimeError is pathlib's for a user without a home folder.
_NO_CACHE = (OSError, RuntimeError)


class Receipt(NamedTuple):
    checksum: str
    unjudged: int
    """How many of the file's cases erred, wait or weren't run."""


def checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def keep_receipt(file: Path, receipt: Receipt) -> None:
    with suppress(*_NO_CACHE):
        place = _place_of(file)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text(json.dumps(receipt))


def receipt_for(file: Path) -> Receipt | None:
    """The file's receipt, if the file is still as we wrote it."""
    try:
        receipt = Receipt(*json.loads(_place_of(file).read_text()))
        return receipt if receipt.checksum == checksum(file) else None
    except (*_NO_CACHE, ValueError, TypeError):
        return None


def _place_of(file: Path) -> Path:
    return cache_folder() / "receipts" / digest(str(file.resolve()))
