"""Importing `module:attribute` from beside a jury file, or from the current folder."""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from jurygraph.core.errors import InputError, JurygraphError, SetupError, unknown
from jurygraph.core.redact import redact
from jurygraph.jury_files.folders import PACKAGE_PREFIX, Folders, NameInUse, import_from

# Wider than what `pkgutil.resolve_name` takes, which refuses `my-checks:rule`.
REFERENCE = r"^([\w.-]+|.+\.py):([\w.]+)$"


def import_object(reference: str, *, folder: Path | None = None) -> Any:
    """The object that `module:attribute` or `path/to/file.py:attribute` names.

    The module is looked for in `folder` and the root of its package, then in the current folder,
    then among those installed.
    """
    return _import(*_locate(reference, folder or Path.cwd()))


@contextmanager
def importing_app(reference: str) -> Iterator[Any]:
    """`import_object` for the command line, with the folders on `sys.path` while the app runs.

    An app may import its neighbours inside a function.
    """
    name, attributes, folders = _locate(reference, Path.cwd())
    app = _import(name, attributes, folders)
    # As late as can be, so that the app's `openai.py` doesn't hide the one that a judge needs.
    paths = [os.path.realpath(each) for each in sys.path]
    at = paths.index(folders[-1]) if folders[-1] in paths else len(paths)
    sys.path[at:at] = folders
    try:
        yield app
    finally:
        for folder in folders:
            if folder in sys.path:
                sys.path.remove(folder)


def _locate(reference: str, folder: Path) -> tuple[str, str, Folders]:
    parts = re.fullmatch(REFERENCE, reference)
    if not parts or (parts[1].startswith(".") and not parts[1].endswith(".py")):
        raise InputError(f"{reference!r:.80} is not module:attribute, such as checks:is_short.")
    name, attributes = parts.groups()
    if name.endswith(".py"):
        file = _find_file(name, folder)
        name, folder = file.stem, file.parent
    folder, current = folder.resolve(), Path.cwd().resolve()
    roots = _package_roots(folder / f"{name}.py", current)
    return name, attributes, tuple(dict.fromkeys(map(str, (folder, *roots, current))))


def _package_roots(file: Path, current: Path) -> Iterator[Path]:
    """`main` for `main/bot/app.py`, whose `import bot` must not find another checkout's."""
    for package in file.parents:
        if package.parent == current or current.is_relative_to(package):
            return
        if (package.parent / "__init__.py").is_file():
            continue
        if (package / "__init__.py").is_file():
            yield package.parent
        # Any folder may be a namespace package. That matters if its name means another too.
        elif other := PathFinder.find_spec(package.name, [str(current), *sys.path]):
            if other.origin is None:
                yield package.parent
            elif (
                other.submodule_search_locations
                and Path(other.origin).with_name(file.name).is_file()
            ):
                raise InputError(
                    f"{file} would import {package.name} from {Path(other.origin).parent}, not "
                    f"from its own folder. Run from {package.parent}, or add {package}/__init__.py."
                )


def _import(name: str, attributes: str, folders: Folders) -> Any:
    try:
        found: object = import_from(folders, name)
    except NameInUse as error:
        raise SetupError(str(error)) from None
    except (Exception, SystemExit) as error:
        raise _import_error(name, folders, error) from error
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise unknown(f"attribute of {name}", attribute, public)
        found, name = getattr(found, attribute), attribute
    return found


def _find_file(path: str, folder: Path) -> Path:
    for file in (folder / path, Path.cwd() / path):
        if os.path.isfile(file):  # noqa: PTH113 (pathlib's raises on a name that is too long)
            if "." in file.stem:
                raise InputError(f"{file.name} can't be imported with a dot before .py. Rename it.")
            return file
    raise InputError(f"{folder / path} does not exist. Check the path.")


def _import_error(name: str, folders: Folders, error: BaseException) -> JurygraphError:
    fix = "Fix that module"
    if isinstance(error, ModuleNotFoundError) and error.name:
        missing = re.sub(rf"^{PACKAGE_PREFIX}\w+\.", "", error.name)
        if f"{name}.".startswith(f"{missing}."):
            return InputError(
                f"There is no module {missing!r} in {' or '.join(folders)}, or installed. "
                "Check its name, or put it there."
            )
        fix = f"Install {missing}, or fix that line"
    place, cause = "", str(error)
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.name == "<module>":
            place = f"{frame.filename}, line {frame.lineno}: "
    if isinstance(error, SyntaxError) and error.filename:
        place, cause = f"{error.filename}, line {error.lineno}: ", error.msg
    cause = redact(" ".join(cause.split())).rstrip(".")
    return SetupError(
        f"Importing {name} failed: {place}{type(error).__name__}: {cause:.600}. {fix}."
    )
