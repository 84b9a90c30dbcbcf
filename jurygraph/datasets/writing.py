"""Writing a file so that it is either whole or as it was, and nobody's work is lost."""

import itertools
import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from jurygraph.core.errors import InputError
from jurygraph.core.receipts import Receipt, checksum, receipt_for, sign

PathLike = str | os.PathLike[str]

_log = logging.getLogger("jurygraph.files")


def check_writable(path: PathLike, *, inputs: tuple[object, ...] = ()) -> None:
    """Refuse, before any money is spent, a path that can't be written or is one of `inputs`."""
    try:
        target = Path(path).expanduser()
        if target.is_dir():
            raise InputError(f"{path} is a folder. Give the path of a file to write.")
        folder = next(parent for parent in target.absolute().parents if parent.exists())
    except (OSError, RuntimeError) as error:  # too long a name, or an unknown ~user
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"{path} can't be written: {cause}. Choose another path.") from None
    if not (folder.is_dir() and os.access(target if target.exists() else folder, os.W_OK)):
        raise InputError(f"{path} can't be written. Choose a path in a folder that can be.")
    for source in inputs:
        if not isinstance(source, str | os.PathLike):
            continue
        # pathlib's own raises on a name such as "~$book.xlsx".
        if Path(os.path.expanduser(source)).resolve() == target.resolve():  # noqa: PTH111
            raise InputError(f"{path} is also used by this run. Write to another file.")


@contextmanager
def replacing(
    path: PathLike, *, receipt: Receipt = "complete", expendable: bool = True
) -> Iterator[TextIO]:
    """A UTF-8 file that takes the place of `path` once it is whole.

    What was there is kept in a copy, unless it is an `expendable` file of ours, unchanged, and no
    more complete than the new one. To refuse this late would lose the new work instead.
    """
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # such as /dev/stdout
            with target.open("w", encoding="utf-8", newline="") as file:
                yield file
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with draft.open("w", encoding="utf-8", newline="") as file:
                if target.exists():  # a private file stays private
                    shutil.copymode(target, draft)
                yield file
            if loss := _loss(target, draft, receipt):
                _log.warning("%s %s, so it is kept as %s.", path, loss, _copy_aside(target))
            if expendable:
                sign(draft, receipt)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} can't be written: {error.strerror or error}. Fix that or choose another "
            "path, and run again: answers in a store are not asked for twice."
        ) from None


def place_for_partial(path: PathLike) -> PathLike:
    """Where a stopped run's results go, so that they replace none that may be complete."""
    file = Path(path).expanduser()
    if not file.is_file() or not file.stat().st_size or receipt_for(file) == "incomplete":
        return path
    partial = file.with_name(f"{file.stem}.partial{file.suffix}")
    _log.warning("%s still holds an earlier run's results. This run's are in %s.", path, partial)
    return partial


def _loss(target: Path, draft: Path, new: Receipt) -> str | None:
    """Why the file at `target` mustn't simply be replaced, if it mustn't."""
    if not target.exists() or not target.stat().st_size:
        return None
    if (old := receipt_for(target)) is None:
        return None if checksum(target) == checksum(draft) else "may have held somebody's work"
    return "held complete results" if (old, new) == ("complete", "incomplete") else None


def _copy_aside(target: Path) -> Path:
    for number in itertools.count(1):
        copy = target.with_name(f"{target.stem}.kept-{number}{target.suffix}")
        try:
            copy.touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            continue
        shutil.copy2(target, copy)
        break
    return copy
