"""Whether a workspace is still the one that was judged, although judges write to it themselves."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from jurygraph.core.receipts import checksum, receipt_for

Files = dict[str, str]
"""A hash of each file, by its path in the workspace."""

_MADE_BY_TOOLS = re.compile(
    r"\.(git|gradle|hypothesis|jurygraph|langgraph_api|\w+_cache)|__pycache__|node_modules"
)
_MARKS_OF_TOOLS = {"CACHEDIR.TAG", "pyvenv.cfg", "maven-status"}
_LARGEST_READ = 10_000_000


def files_in(workspace: str | Path) -> Files:
    """Without tools' folders, SQLite databases and our own results, which never hold still."""
    root = Path(workspace).expanduser()
    found = {}
    for folder, folders, names in os.walk(root):
        if _MARKS_OF_TOOLS & {*folders, *names} and Path(folder) != root:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not _MADE_BY_TOOLS.fullmatch(name)]
        for name in names:
            path = Path(folder, name)
            with suppress(OSError):
                if (contents := _contents(path)) is not None:
                    found[ascii(path.relative_to(root).as_posix())] = contents
    return found


def _contents(path: Path) -> str | None:
    if not path.is_file() or _is_sqlite(path):  # a pipe would be waited on for ever
        return None
    if (about := path.stat()).st_size > _LARGEST_READ:
        return f"{about.st_size}-{about.st_mtime_ns}"
    is_ours = path.suffix in (".csv", ".jsonl", ".html", ".xml") and receipt_for(path)
    return None if is_ours else f"{checksum(path):x}"[:16]


def _is_sqlite(path: Path) -> bool:
    database = path.with_name(re.sub("-(wal|shm|journal)$", "", path.name))
    with (database if database.is_file() else path).open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def differing(one: Files, other: Files) -> list[str]:
    return sorted({name for name, _ in one.items() ^ other.items()})


def note_judges_work(workspace: str | Path, before: Files) -> Files:
    """Remember what changed while judges were at work, and return the files as they are now."""
    now = files_in(workspace)
    for name in differing(before, now):
        _rewrites(Path(workspace).absolute())[name].append((before.get(name), now.get(name)))
    return now


def changed_file(workspace: str | Path, judged: Sequence[Files], now: Files) -> str | None:
    """A file that is in none of its `judged` versions, nor one that this process's judges made
    of them."""
    rewrites = _rewrites(Path(workspace).absolute())
    for name in differing(judged[-1], now):
        versions = {files.get(name) for files in judged}
        steps = list(rewrites.get(name, ()))  # a copy, as another thread may be adding one
        while more := {after for before, after in steps if before in versions} - versions:
            versions |= more
        if now.get(name) not in versions:
            return name
    return None


@lru_cache(maxsize=256)
def _rewrites(workspace: Path) -> defaultdict[str, deque[tuple[str | None, str | None]]]:
    """For each file, its versions before and after each time that judges changed it."""
    return defaultdict(lambda: deque(maxlen=1000))
