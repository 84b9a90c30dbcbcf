"""Jury files. All of a jury is read and checked first; only then is any code imported."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable

from jurygraph.core.errors import InputError, SetupError, unknown
from jurygraph.judges.base import Judge
from jurygraph.juries.cascade import Cascade, Stage
from jurygraph.juries.jury import Jury
from jurygraph.juries.seats import MAX_DEPTH, name_seats
from jurygraph.jury_files.documents import MAX_BYTES, read_document
from jurygraph.jury_files.entries import Entry
from jurygraph.jury_files.importing import REFERENCE, import_object
from jurygraph.jury_files.schema import PATH, STRATEGIES, TYPES, Kind, Seating
from jurygraph.jury_files.validating import validate
from jurygraph.runtime.graphs import MAX_SEATS
from jurygraph.runtime.resumable import Resumable

__all__ = ["import_object", "load", "open_jury"]

_HOLDS = {"judges": "weight", "stages": "stop_on", "judge": None}
"""The keys that hold judges, and what each of those may say about its place."""
_BELONGS = {"weight": "a seat in a jury's `judges`", "stop_on": "one of a cascade's `stages`"}
_MAX_INCLUDES = 2 * MAX_DEPTH


def load(path: str | os.PathLike[str]) -> Jury | Cascade:
    """Read a jury file, in YAML or JSON. A lone judge is seated in a jury of one.

    A jury file can import modules and run commands: trust it as you would code.

    >>> load("jury.yaml").vote({"output": "…"}).passed
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a jury file, not {path!r:.60}.")
    file = os.fspath(path)
    if file.endswith(".py"):
        raise InputError(f"{file} is Python, not a jury file. Name the jury in it: {file}:jury")
    return _seated(_build(_Reader().file(file, _Level())))


def open_jury(reference: str | os.PathLike[str]) -> Jury | Cascade:
    """The jury that a command line names: a jury file's path, or `module:attribute`."""
    name = os.fspath(reference)
    is_file = os.path.exists(name) or name.lower().endswith((".yaml", ".yml", ".json"))  # noqa: PTH110
    if is_file or not re.fullmatch(REFERENCE, name):
        return load(name)
    found = import_object(name)
    # Compiled, a jury of ours would be one seat, whose judges no budget or plan could see.
    is_users_graph = isinstance(found, Runnable) and not isinstance(found, Resumable)
    if not (isinstance(found, Judge) or callable(found) or is_users_graph):
        raise InputError(
            f"{name} is a {type(found).__name__}. Name a Jury, a Cascade or a judge, uncompiled."
        )
    return _seated(found)


def _seated(judge: Any) -> Jury | Cascade:
    return judge if isinstance(judge, Jury | Cascade) else Jury([judge])


@dataclass
class _Spec:
    """A judge or a strategy that has been checked, but not built."""

    entry: Entry
    kind: Kind
    options: dict[str, Any]
    folder: Path
    seating: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Level:
    files: tuple[Path, ...] = ()
    """The chain of includes that led here."""
    depth: int = 0
    copies: int = 1


class _Reader:
    """Reads one jury, counting its bytes and seats across all its files."""

    def __init__(self) -> None:
        self.room, self.seats = MAX_BYTES, 0

    def file(self, path: str, level: _Level, included_at: Entry | None = None) -> _Spec:
        with _placed(included_at):
            entry, size = read_document(path, room=self.room)
            real = Path(os.path.expanduser(path)).resolve()  # noqa: PTH111
            if real in level.files:
                cycle = [*level.files[level.files.index(real) :], real]
                names = " -> ".join(each.name for each in cycle)
                raise InputError(f"These includes form a cycle: {names}. Remove one of them.")
            if len(level.files) > _MAX_INCLUDES:
                raise InputError(f"Includes nest at most {_MAX_INCLUDES} deep. Flatten them.")
        self.room -= size
        return self.judge(entry, replace(level, files=(*level.files, real)))

    def judge(self, entry: Entry, level: _Level, may_say: str | None = None) -> _Spec:
        if not isinstance(entry.value, dict):
            raise entry.fault(
                f"Expected a judge, but found {entry.shown()}. A judge is a mapping such as "
                "{type: length, max: 500}; several go under `judges`, with `type: jury`."
            )
        for key, home in _BELONGS.items():
            if key in entry.value and key != may_say:
                raise entry[key].fault(f"`{key}` belongs on {home}. Move it there, or remove it.")
        # `$schema` is for editors, so it is allowed but never suggested.
        others = [may_say] if may_say else [key for key in entry.value if key == "$schema"]
        spec = _spec(entry, TYPES, "type", level, others)
        seating = validate(entry, Seating, "", others=entry.value)
        if spec.kind is TYPES["include"]:
            return replace(self.include(spec, level), seating=seating)
        if "strategy" in spec.options:
            spec.options["strategy"] = _strategy(entry["strategy"], level)
        if key := next((key for key in _HOLDS if key in spec.options), ""):
            times = max(spec.options.get("times", 1), 1)
            inner = replace(level, depth=level.depth + 1, copies=level.copies * times)
            spec.options[key] = self.members(entry[key], inner, _HOLDS[key])
        else:
            self.seats += level.copies * (2 if spec.kind is TYPES["second_opinion"] else 1)
        if self.seats > MAX_SEATS:
            raise entry.fault(
                f"A jury has at most {MAX_SEATS} seats, all levels and repeats together. "
                "Remove some."
            )
        return replace(spec, seating=seating)

    def include(self, spec: _Spec, level: _Level) -> _Spec:
        with _placed(spec.entry["path"]):
            path = PATH.convert(spec.options["path"], spec.folder)
        included = self.file(str(path), level, spec.entry["path"])
        if spec.options.get("name") is not None:
            included.options["name"] = spec.options["name"]
        return included

    def members(
        self, entry: Entry, level: _Level, may_say: str | None
    ) -> _Spec | list[_Spec] | dict[str, _Spec]:
        if level.depth > MAX_DEPTH:
            raise entry.fault(f"Juries nest at most {MAX_DEPTH} levels deep. Flatten this one.")
        if may_say is None:
            return self.judge(entry, level)
        if not entry.value:
            raise entry.fault("This can't be empty. Give it at least one judge.")
        if isinstance(entry.value, list):
            return [self.judge(entry[at], level, may_say) for at in range(len(entry.value))]
        if "type" in entry.value and isinstance(entry["type"].value, str):
            raise entry["type"].fault("Expected a list of judges. Put a dash before each one.")
        return {seat: self.judge(entry[seat], level, may_say) for seat in entry.value}


def _spec(
    entry: Entry, table: Mapping[str, Kind], what: str, level: _Level, others: list[str]
) -> _Spec:
    if "type" not in entry.value:
        raise entry.fault(f"The key `type` is missing. Add one of: {', '.join(table)}.")
    name = entry["type"].value
    if not isinstance(name, str) or name not in table:
        written = name[:80] if isinstance(name, str) else entry["type"].shown()
        raise entry["type"].fault(unknown(what, written, table))
    kind, folder = table[name], level.files[-1].parent
    others = ["type", *others]
    options = validate(entry, kind.model, f"The {what} {name}", others=others, folder=folder)
    return _Spec(entry, kind, options, folder)


def _strategy(entry: Entry, level: _Level) -> _Spec:
    if isinstance(entry.value, dict):
        return _spec(entry, STRATEGIES, "strategy", level, [])
    keys = {"type": entry}
    if isinstance(entry.value, str) and ":" in entry.value:
        keys = {"type": replace(entry, value="python"), "function": entry}
    return _spec(replace(entry, value=keys), STRATEGIES, "strategy", level, [])


def _build(spec: _Spec) -> Any:
    arguments = {key: _argument(spec, key, value) for key, value in spec.options.items()}
    if "judges" in arguments:
        with _placed(spec.entry["judges"]):
            arguments["judges"] = name_seats(arguments["judges"])
        if weights := _seat_weights(spec, arguments["judges"]):
            arguments["weights"] = (arguments.get("weights") or {}) | weights
    try:
        return spec.kind.build(**arguments)
    except (InputError, SetupError) as error:
        # A constructor's message names the argument at fault before any other.
        named = (word for word in re.findall(r"\w+", str(error)) if word in spec.options)
        key = next(named, "")
        raise (spec.entry[key] if key in spec.entry.value else spec.entry).fault(error) from None
    except RecursionError:
        raise spec.entry.fault("Something in here nests too deep. Flatten it.") from None


def _seat_weights(jury: _Spec, seats: Iterable[str]) -> dict[str, float]:
    """The weights that are written on the seats themselves."""
    members = jury.options["judges"]
    if isinstance(members, dict):
        members = members.values()
    weights = {}
    for seat, member in zip(seats, members, strict=True):
        if "weight" not in member.seating:
            continue
        if seat in (jury.options.get("weights") or {}):
            raise jury.entry["weights"][seat].fault("This seat has a `weight` too. Keep one.")
        weights[seat] = member.seating["weight"]
    return weights


def _argument(spec: _Spec, key: str, value: Any) -> Any:
    def member(inner: _Spec) -> Any:
        return Stage(_build(inner), **inner.seating) if key == "stages" else _build(inner)

    if isinstance(value, _Spec):
        return _build(value)
    if key in _HOLDS and isinstance(value, dict):
        return {seat: member(inner) for seat, inner in value.items()}
    if key in _HOLDS:
        return [member(inner) for inner in value]
    if value is None or (special := spec.kind.keys.get(key)) is None:
        return value
    with _placed(spec.entry[key]):
        return special.convert(value, spec.folder)


@contextmanager
def _placed(entry: Entry | None) -> Iterator[None]:
    try:
        yield
    except (InputError, SetupError) as error:
        if entry is None:
            raise
        raise entry.fault(error) from error.__cause__
