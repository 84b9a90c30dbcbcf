"""A list that needn't fit in memory."""

import json
import tempfile
import weakref
from array import array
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
        self._end = 0
        self._starts = array("q")
        weakref.finalize(self, _discard, self._file)

    def append(self, value: Any) -> None:
        try:
            start = self._file.seek(self._end)
            self._end += self._file.write(json.dumps(value).encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise Incomplete(
                f"The temporary folder {tempfile.gettempdir()} failed: {error.strerror}. Free "
                "some space or set TMPDIR, and run again: stored answers are safe."
            ) from None
        self._starts.append(start)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> Any:
        self._file.seek(self._starts[index])
        return json.loads(self._file.readline())

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries the failed write once more
        file.close()
