"""Writing a file so that it is either whole or as it was."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from jurygraph.core.errors import InputError

PathLike = str | os.PathLike[str]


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
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == target.resolve():
            raise InputError(f"{path} is also used by this run. Write to another file.")


@contextmanager
def replacing(path: PathLike) -> Iterator[TextIO]:
    """A UTF-8 file that takes the place of `path` once it is complete."""
    target = Path(path).expanduser()
    special = target.exists() and not target.is_file()  # such as /dev/stdout
    if not special:
        target = target.resolve()
    draft = target if special else target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", newline="") as file:
                if not special and target.exists():  # a private file stays private
                    shutil.copymode(target, draft)
                yield file
            if not special:
                draft.replace(target)
        finally:
            if not special:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} can't be written: {error.strerror or error}. Mend that or choose another "
            "path, and run again: answers in a store are not asked for twice."
        ) from None
