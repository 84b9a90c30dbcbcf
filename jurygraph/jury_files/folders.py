"""Importing from a jury file's folder without editing `sys.path` or replacing a module.

A module gets its own name, as if its folder were on the path. If a folder has a namesake of
another folder's module, its modules go into a package of their own, where `import checks` means
the `checks` beside them. Nor does a folder get a module that only another folder has.
"""

import builtins
import hashlib
import importlib
import importlib.util
import os
import pkgutil
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

Folders = tuple[str, ...]
"""Where a module is looked for, in order, before the installed ones."""

PACKAGE_PREFIX = "_jury_folder_"

# Two threads must not both find a name free.
_importing = threading.RLock()


def import_from(folders: Folders, name: str) -> ModuleType:
    """The module `name` of these folders, or else the installed one."""
    top = name.partition(".")[0]
    with _importing:
        importlib.invalidate_caches()
        _check_name(top, _own_location(top, folders))
        _refuse_anothers(top, folders)
        _finder.install()
        outer, _finder.current.folders = _finder.current.folders, folders
        try:
            if _has_namesake(folders):
                name = _qualified(name, folders)
            return importlib.import_module(name)
        finally:
            _finder.current.folders = outer


def origins() -> dict[str, Folders]:
    """The folders of each top-level module that `import_from` loaded, for `adopt`."""
    return {name: folders for name, folders in _finder.found.copy().items() if _is_ours(name)}


def adopt(others: Mapping[str, Folders]) -> None:
    """Find modules where another process did, so that its pickles load here."""
    _finder.adopted.update(others)
    _finder.install()


class NameInUse(ImportError):
    """The program has a module of that name, and would expect to be given that one."""


def _check_name(top: str, own: str | None) -> None:
    if top not in sys.modules or _is_ours(top):
        return
    location = _loaded_location(top)
    if own and own != location and Path(own).is_file():
        raise NameInUse(
            f"{own} can't be imported, as another module named {top!r} is in use "
            f"({location or 'built in'}). Rename yours."
        )


def _is_anothers(top: str, folders: Folders) -> bool:
    """Whether a module is there only because a jury from another folder has loaded it."""
    if _is_ours(top):
        theirs = _loaded_location(top)
    elif top in _finder.adopted and top not in sys.modules:
        theirs = _own_location(top, _finder.adopted[top])
    else:
        return False
    if top.startswith(PACKAGE_PREFIX) or _own_location(top, folders):
        return False
    return theirs != _location(PathFinder.find_spec(top))


def _refuse_anothers(top: str, folders: Folders) -> None:
    if _is_anothers(top, folders):
        raise ModuleNotFoundError(f"No module named {top!r}", name=top)


def _has_namesake(folders: Folders) -> bool:
    """Whether plain names would give these folders another's module, or hide one of the app's."""
    for top in origins():
        if _own_location(top, folders) not in (None, _loaded_location(top)):
            return True
    # The current folder's modules do come before installed ones, as under `python -m`.
    others = [folder for folder in folders if Path(folder) != Path.cwd().resolve()]
    for module in pkgutil.iter_modules(others):
        hidden = None if module.name in sys.modules else PathFinder.find_spec(module.name)
        if hidden and hidden.origin and _location(hidden) != _own_location(module.name, folders):
            return True
    return False


def _qualified(name: str, folders: Folders) -> str:
    """The full name of a module, when these folders have a package of their own."""
    top = name.partition(".")[0]
    own = _own_location(top, folders)
    if own is None:
        return name
    # Not by its location: a module of the current folder has imported its first jury's modules.
    if top in sys.modules and (not _is_ours(top) or _finder.found[top] == folders):
        return name
    package = PACKAGE_PREFIX + hashlib.sha256(ascii(folders).encode()).hexdigest()[:12]
    _finder.found[package] = folders
    return f"{package}.{name}"


def _is_ours(top: str) -> bool:
    spec = getattr(sys.modules.get(top), "__spec__", None)
    return spec is not None and spec.loader_state is _finder


def _search(top: str, folders: Folders) -> ModuleSpec | None:
    spec = PathFinder.find_spec(top, [*folders, *sys.path])
    if spec and spec.origin is None:
        # Python would work out a namespace package's folders again, from `sys.path` alone.
        spec.submodule_search_locations = list(spec.submodule_search_locations or ())
    return spec


def _own_location(top: str, folders: Folders) -> str | None:
    """Where these folders have a module of that name, if they do."""
    location = _location(PathFinder.find_spec(top, folders))
    # A mere directory, such as `data/`, gives way to an installed package.
    return location if location and location == _location(_search(top, folders)) else None


def _loaded_location(top: str) -> str | None:
    return _location(getattr(sys.modules.get(top), "__spec__", None))


def _location(spec: ModuleSpec | None) -> str | None:
    """A module's file, or the first folder of a package that has no `__init__.py`."""
    if spec is None:
        return None
    if spec.has_location and spec.origin:
        return os.path.realpath(spec.origin)
    folders = list(spec.submodule_search_locations or ())
    return os.path.realpath(folders[0]) if folders else None


class _Current(threading.local):
    folders: Folders = ()


class _Finder:
    """Shows a jury's folders to the thread that is loading it, and to no other."""

    def __init__(self) -> None:
        self.current = _Current()
        self.found: dict[str, Folders] = {}
        self.adopted: dict[str, Folders] = {}

    def install(self) -> None:
        # It stays, since to remove it would make an import in another thread skip a finder.
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith(PACKAGE_PREFIX):
            return self._in_own_package(name, path)
        top = name.partition(".")[0]
        folders = self.current.folders or self.adopted.get(top)
        if not folders or not _own_location(top, folders):
            return None
        if path is None:
            spec = self._claim(_search(name, folders), folders)
        else:
            spec = PathFinder.find_spec(name, path) if _is_ours(top) else None
        # With nothing to keep it from, a module runs just as Python would run it.
        if any(_is_anothers(other, folders) for other in origins() | self.adopted):
            return _with_own_imports(spec, folders)
        return spec

    def _in_own_package(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        folders = self.found.get(package) or self.adopted.get(package)
        if folders is None:
            return None
        if name == package:
            root = ModuleSpec(name, None)
            root.submodule_search_locations = list(folders)
            return self._claim(root, folders)
        return _with_own_imports(PathFinder.find_spec(name, path), folders)

    def _claim(self, spec: ModuleSpec | None, folders: Folders) -> ModuleSpec | None:
        if spec:
            spec.loader_state = self
            self.found[spec.name] = folders
        return spec


def _with_own_imports(spec: ModuleSpec | None, folders: Folders) -> ModuleSpec | None:
    if spec and isinstance(spec.loader, SourceFileLoader):
        spec.loader = _NeighboursFirst(spec.name, spec.loader.path, folders)
    return spec


class _NeighboursFirst(SourceFileLoader):
    """Runs a module whose imports find its own folder's modules, and no other jury's."""

    def __init__(self, name: str, path: str, folders: Folders) -> None:
        super().__init__(name, path)
        self._folders = folders

    def exec_module(self, module: ModuleType) -> None:
        # Python looks in `sys.modules` before it asks any finder, so a finder can't do this.
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        super().exec_module(module)

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        # C code passes a list, and then reads `sys.modules` under the name that it asked for.
        if level or fromlist == []:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(self._resolve(name), globals, locals, fromlist)
        if module.__name__.startswith(PACKAGE_PREFIX) and not fromlist:
            return sys.modules[self._resolve(name.partition(".")[0])]
        return self._importlib() if module is importlib else module

    def _resolve(self, name: str) -> str:
        _refuse_anothers(name.partition(".")[0], self._folders)
        return _qualified(name, self._folders) if self.name.startswith(PACKAGE_PREFIX) else name

    def _importlib(self) -> ModuleType:
        """`importlib`, with an `import_module` that agrees with the import statement."""

        def import_module(name: str, package: str | None = None) -> ModuleType:
            absolute = importlib.util.resolve_name(name, package)
            return importlib.import_module(self._resolve(absolute))

        view = ModuleType("importlib")
        vars(view).update(__getattr__=partial(getattr, importlib), import_module=import_module)
        return view


_finder = _Finder()
