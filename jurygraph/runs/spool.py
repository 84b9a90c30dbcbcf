"""A list that needn't fit in memory."""

import json
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from jurygraph.core.errors import Incomplete

_IN_MEMORY = 1 << 20


class Spool:
    """JSON values, added one by one and then read any number of times.

    With `on_disk`, all past the first megabyte goes to a nameless temporary file.
    """

    def __init__(self, *, on_disk: bool) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY if on_disk else 0)  # noqa: SIM115
        self._end = self._count = 0
        weakref.finalize(self, _discard, self._file)

    def append(self, value: Any) -> None:
        try:
            self._file.seek(self._end)
            self._end += self._file.write(json.dumps(value).encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise Incomplete(
                f"The temporary folder {tempfile.gettempdir()} failed: {error.strerror}. Free "
                "some space or set TMPDIR, and run again: stored answers are safe."
            ) from None
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        at = 0
        while at < self._end:
            self._file.seek(at)
            at += len(line := self._file.readline())
            yield json.loads(line)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries the failed write once more
        file.close()
