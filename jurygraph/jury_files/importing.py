"""Importing `module:attribute` from beside a jury file, or from the current folder."""

import importlib
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from os.path import isfile
from pathlib import Path
from types import ModuleType
from typing import Any

from jurygraph.core.errors import InputError, JurygraphError, SetupError, unknown
from jurygraph.core.redact import redact

REFERENCE = r"^([\w.-]+|.+\.py):([\w.]+)$"

_importing = threading.RLock()
_ours: dict[str, ModuleType] = {}
"""The top-level modules that we imported from a user's folder, by name."""
_shelved: dict[str, dict[str, ModuleType]] = {}
"""Those that gave way to a namesake, with their submodules, by where they came from."""


def import_object(reference: str, *, folder: Path | None = None) -> Any:
    """The object that `module:attribute` or `path/to/file.py:attribute` names.

    The module is looked for in `folder`, then in the current one, then among those installed.
    """
    parts = re.fullmatch(REFERENCE, reference)
    if not parts or (parts[1].startswith(".") and not parts[1].endswith(".py")):
        raise InputError(f"{reference!r:.80} is not module:attribute, such as checks:is_short.")
    name, folders = parts[1], [folder or Path.cwd(), Path.cwd()]
    if name.endswith(".py"):
        file = next((each / name for each in folders if isfile(each / name)), None)  # noqa: PTH113
        if file is None:
            raise InputError(f"{folders[0] / name} does not exist. Check the path.")
        if "." in file.stem:
            raise InputError(f"{file.name} can't be imported with a dot before .py. Rename it.")
        name, folders = file.stem, [file.parent, Path.cwd()]
    found: Any = _import(name, list(dict.fromkeys(str(each.resolve()) for each in folders)))
    for attribute in parts[2].split("."):
        if not hasattr(found, attribute):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise unknown(f"attribute of {name}", attribute, public)
        found, name = getattr(found, attribute), attribute
    return found


def _import(name: str, folders: list[str]) -> ModuleType:
    with _importing, _looking_in(folders):
        top = name.partition(".")[0]
        wanted, loaded = PathFinder.find_spec(top, folders), sys.modules.get(top)
        if wanted and wanted.origin and loaded and _home(loaded.__spec__) != _home(wanted):
            raise SetupError(
                f"{wanted.origin} can't be imported, as another module named {top!r} is in use "
                f"({_home(loaded.__spec__) or 'built in'}). Rename yours."
            )
        try:
            return importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise _import_fault(name, folders, error) from error


@contextmanager
def _looking_in(folders: list[str]) -> Iterator[None]:
    """Make imports find these folders' modules, not namesakes from an earlier jury's folder."""
    importlib.invalidate_caches()
    sys.path[:0] = folders
    put_aside = {}
    for top, module in list(_ours.items()):
        home, wanted = _home(module.__spec__), _home(PathFinder.find_spec(top))
        if sys.modules.get(top) is not module:
            del _ours[top]
        elif home != wanted:
            family = [name for name in list(sys.modules) if name.partition(".")[0] == top]
            _shelved[home] = {name: sys.modules.pop(name) for name in family}
            put_aside[top] = home
    before = set(sys.modules)
    for top in put_aside:
        sys.modules.update(_shelved.pop(_home(PathFinder.find_spec(top)), {}))
    try:
        yield
    finally:
        for top in {name for name in set(sys.modules) - before if "." not in name}:
            home = _home(PathFinder.find_spec(top, folders))
            if home and home == _home(getattr(sys.modules[top], "__spec__", None)):
                _ours[top] = sys.modules[top]
        for top, home in put_aside.items():
            if top not in sys.modules:
                sys.modules.update(_shelved.pop(home, {}))
        for folder in folders:
            if folder in sys.path:
                sys.path.remove(folder)


def _home(spec: ModuleSpec | None) -> str:
    """A module's file, or the first folder of a package that has no `__init__.py`."""
    if spec is None:
        return ""
    if spec.origin is None:
        # Python recomputes such a package's folders from `sys.path`, so pin them to today's.
        spec.submodule_search_locations = list(spec.submodule_search_locations or [""])
        return spec.submodule_search_locations[0]
    return str(Path(spec.origin).resolve()) if spec.has_location else ""


def _import_fault(name: str, folders: list[str], error: BaseException) -> JurygraphError:
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    if missing and f"{name}.".startswith(f"{missing}."):
        return InputError(
            f"There is no module {missing!r} in {' or '.join(folders)}, or installed. "
            "Check its name, or put it there."
        )
    frames = traceback.extract_tb(error.__traceback__)
    places = [(each.filename, each.lineno) for each in frames if each.name == "<module>"]
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places, cause = [(error.filename, error.lineno)], error.msg
    place = "{}, line {}: ".format(*places[-1]) if places else ""
    fix = f"Install {missing}, or mend that line" if missing else "Mend that module"
    cause = redact(" ".join(cause.split())).rstrip(".")
    return SetupError(
        f"Importing {name} failed: {place}{type(error).__name__}: {cause:.600}. {fix}."
    )
