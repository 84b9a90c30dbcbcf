"""A list that needn't fit in memory."""

import json
import os
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from jurygraph.core.errors import Incomplete

_IN_MEMORY = 1 << 20
_seeking = threading.Lock()


class DiskList:
    """JSON values, added one by one and then read any number of times, by any thread or child.

    With `on_disk`, all past the first megabyte goes to a nameless temporary file.
    """

    def __init__(self, *, on_disk: bool) -> None:
        self._on_disk = on_disk
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._bounds = array("q", [0])

    def append(self, value: Any) -> None:
        data = json.dumps(value).encode()
        end = self._bounds[-1] + len(data)
        if self._on_disk and end > _IN_MEMORY:
            self._write(data)
        else:
            self._memory += data
        self._bounds.append(end)

    def _write(self, data: bytes) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
            self._file.seek(self._bounds[-1] - len(self._memory))
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise Incomplete(
                f"The temporary folder {tempfile.gettempdir()} failed: {error.strerror}. Free "
                "some space or set TMPDIR, and run again: stored answers are safe."
            ) from None

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        start, end = self._bounds[index], self._bounds[index + 1]
        if self._file is None or end <= len(self._memory):
            return json.loads(self._memory[start:end])
        return json.loads(_read_at(self._file, start - len(self._memory), end - start))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))


def _read_at(file: IO[bytes], start: int, size: int) -> bytes:
    # Forked children share the file's position, so a lock around `seek` and `read` isn't enough.
    if hasattr(os, "pread"):
        return os.pread(file.fileno(), size, start)
    with _seeking:  # Windows has no `pread`, and no fork either
        file.seek(start)
        return file.read(size)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries the failed write once more
        file.close()
