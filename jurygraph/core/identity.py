"""When two cases, judges, models or requests are the same. Every stored key is made here.

Format 1's keys are frozen, as users' stores and policies hold them. So whatever is added later, be
it a field of a case or a setting, enters a key only when it differs from its default.
"""

import dis
import hashlib
import inspect
import json
import marshal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any
from urllib.parse import urlsplit

from jurygraph.core.captured import captured
from jurygraph.core.images import by_key
from jurygraph.core.meaning import CodeHash, aligned, meaning_of, with_meanings
from jurygraph.core.redact import is_secret
from jurygraph.core.values import Json, Value, differences, digest, plain

Settings = Mapping[str, Any]

BACKUPS = "backups"
"""Where a model's settings hold those of the models that stand in for it."""
DETAIL = "+"
"""Starts the name of a model's setting that format 1 didn't see. Its value is a hash."""
GIVEN_NAME = f"{DETAIL}name"
"""The setting that holds the name of a user's own judge, which format 1 didn't see either."""

_RECORD = "record"
"""Marks recorded settings that have their details, and their secrets hashed."""
CHOSEN = "the config's choice of model"
_FORMAT_1_FIELDS = {
    "output",
    "id",
    "input",
    "reference",
    "context",
    "workspace",
    "label",
    "metadata",
}


# Cases


def case_fields(case: Value) -> Json:
    """The case as it is stored and compared."""
    changed = by_key(case, exclude_defaults=True)
    return by_key(case, include=_FORMAT_1_FIELDS | changed.keys())


def cases_key(so_far: str, case: Mapping[str, object]) -> str:
    """The hash of a data set, one case further on."""
    return digest(so_far, _in_a_data_set(case))


def row_key(number: int, case: Mapping[str, object], attempt: str) -> str:
    """What code said of a data set's row is filed under this, and so holds for one `attempt`."""
    return f"{number}-{digest(_in_a_data_set(case))}{attempt}"


def inner_case_key(case: Mapping[str, object]) -> str:
    """What tells apart the cases that a judge puts to a jury of its own, within one row."""
    return digest(_in_a_data_set(case))


def question_key(seat: str, judge: str, case: Mapping[str, object], edition: str = "") -> str:
    """The id of what a data set run asks a person. `edition` is that of the case's workspace."""
    if edition:
        return digest(seat, judge, _in_a_data_set(case), edition)
    return digest(seat, judge, _in_a_data_set(case))


def workspace_key(path: str) -> str:
    return f"workspace-{digest(path)}"


def files_key(path: str, files: Mapping[str, str]) -> str:
    return f"files-{digest(path, files)}"


def _in_a_data_set(case: Mapping[str, object]) -> Json:
    # Format 1 read such lists too, and `reference` still spells them out.
    return {name: value for name, value in case.items() if name != "references"}


# Judges and juries


def describe_code(function: Callable[..., object]) -> Json:
    """What tells one user function from another, in any process: its name, source and constants."""
    bound: list[object] = []
    while isinstance(function, partial):
        bound += [*function.args, *function.keywords.values()]
        function = function.func
    inner: Any = function if inspect.isroutine(function) else type(function)
    code = getattr(inner, "__code__", None)
    source = _source(inner)
    if source is None and code:  # bytecode stands in, and keeps its constants apart
        source = f"{code.co_code.hex()} {code.co_names}"
        bound += code.co_consts
    if code:
        bound += _defaults_and_closure(inner)
    # Not `isinstance`, which asks the value for its `__class__` and so can run a proxy's code.
    constants = [value for value in bound if issubclass(type(value), str | int | float)]
    hashed = CodeHash(digest(source or "", constants)[:12])
    hashed.meaning = meaning_of(inner, source, constants, has_objects=len(bound) > len(constants))
    return {"function": inner.__name__, "code": hashed}


def _defaults_and_closure(function: FunctionType) -> list[object]:
    code = function.__code__
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    # A variable that the function itself assigns is its state, such as a count of calls.
    state = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name not in state:
            with suppress(ValueError):  # not assigned yet
                values.append(cell.cell_contents)
    return values


def _source(function: Callable[..., object]) -> str | None:
    try:
        source, file = inspect.getsource(function), inspect.getfile(function)
    except (OSError, TypeError):  # typed at a prompt, or built in
        return None
    # In a process started with -c, Python 3.13.0 gives lines of that command for any `eval`.
    is_foreign = file == "<string>" and function.__name__.strip("<>") not in source
    return None if is_foreign else source


def captured_keys(functions: Iterable[Callable[..., object]]) -> dict[str, tuple[str, bool]]:
    """The data that these functions close over, by function and name: its hash, and whether the
    function's own code may change it."""
    keys: dict[str, tuple[str, bool]] = {}
    for number, function in enumerate(functions):
        whose = getattr(function, "__qualname__", type(function).__name__)
        for part in captured(function):
            name = f"{part.name} in {whose}#{number}"
            before, is_written = keys.get(name, ("", False))
            hashed = hashlib.sha256(before.encode() + marshal.dumps(part.value, 2))
            keys[name] = hashed.hexdigest()[:16], is_written or part.is_written
    return keys


def fingerprint(settings: Settings) -> str:
    """Format 1's short hash of a judge, and after a dash that of the details it missed, if any."""
    known = _as_in_format_1(settings)
    short = _format_1_hash(known)[:12]
    return short if known == settings else f"{short}-{_format_1_hash(settings)[:8]}"


def same_fingerprint(recorded: str, now: str) -> bool:
    """Whether a judge is as it was. Format 1 recorded only the part before the dash."""
    return recorded in (now, now.partition("-")[0])


def seat_key(settings: Settings) -> str:
    """Tells one seat's requests from another's. A threshold only reads the answer, and a backup
    changes nothing that the primary said. A checklist's items are each a request of their own."""
    asking = _with_models(_as_in_format_1(settings), _without_backups)
    if asking.get("type") == "checklist":
        asking.pop("items", None)
    return _format_1_hash({**asking, "threshold": None})[:16]


def run_key(settings: Settings, cases: str, choices: Sequence[object]) -> str:
    """The id of a data set run that wasn't given one."""
    return digest(plain(settings), cases, *choices)[:8]


def _format_1_hash(settings: Settings) -> str:
    # Format 1 took a path or a date in a user's own `settings()` by its `str`. No answer is ever
    # reused on the strength of this hash alone.
    text = json.dumps([settings], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def record(settings: Settings, choices: Sequence[object] = ()) -> Json:
    """Settings as a store or a checkpoint keeps them: plain JSON, with no secret.

    `choices` are the models that the call's config chose.
    """
    chosen = {CHOSEN: f"#{digest(choices)[:12]}"} if choices else {}
    return {**plain(_with_models(with_meanings(settings), _sealed)), **chosen, _RECORD: 2}


def changes(recorded: Settings, now: Settings) -> list[str]:
    """How two records differ."""
    return differences(*comparable(recorded, now))


def comparable(recorded: Settings, now: Settings) -> tuple[Json, Json]:
    """Two records, without what is no change. Format 1's is compared in what it recorded."""
    if _RECORD not in recorded:
        recorded = record(recorded)
        now = _as_in_format_1(now)
        now = {name: value for name, value in now.items() if name != CHOSEN}
    return aligned(recorded, now)


# Models and answers


def model_key(settings: Settings, details: Settings | None = None) -> str:
    """A model's part in its answers' keys. `details` are for one that `settings` don't pin down."""
    return digest(settings) if details is None else digest(settings, details)


def request_key(
    model: str, said: object, shape: object, seat: str, case_id: str | None
) -> str | None:
    """What a model's answer is filed under, or None for a request that isn't plain JSON."""
    try:
        return digest(model, said, shape, seat, case_id)
    except TypeError:
        return None


def _with_models(settings: object, change: Callable[[Settings], Settings]) -> Any:
    """A copy of the settings, with those of each model in them changed."""
    if not isinstance(settings, Mapping):
        return settings

    def visit(name: object, value: Any) -> object:
        if name == "models" and isinstance(value, list):
            return [visit("model", each) for each in value]
        # A seat can be named "model" too, but a judge's settings have a type.
        is_model = isinstance(value, Mapping) and not isinstance(value.get("type"), str)
        if name in ("model", "auto_judges") and is_model:
            return change(value)
        return _with_models(value, change)

    return {name: visit(name, value) for name, value in settings.items()}


def _as_in_format_1(settings: Settings) -> Any:
    return _without_names(_with_models(settings, _without_details))


def _without_names(settings: object) -> object:
    if not isinstance(settings, Mapping):
        return settings
    kept = {name: _without_names(value) for name, value in settings.items()}
    if isinstance(settings.get("type"), str):  # a judge's settings, and no mapping of seats
        kept.pop(GIVEN_NAME, None)
    return kept


def _without_details(model: Settings) -> Settings:
    return {name: value for name, value in model.items() if not str(name).startswith(DETAIL)}


def _without_backups(model: Settings) -> Settings:
    return {name: value for name, value in model.items() if name != BACKUPS}


def _sealed(model: Settings) -> Settings:
    """A gateway's secret can be anywhere in a query, a body or a URL, and under any name."""

    def seal(name: str, value: Any) -> object:
        if name == "wraps":
            return [_sealed(each) for each in value]
        hashed = f"#{digest(value)[:12]}"
        if isinstance(value, str) and "://" in value:
            return f"{urlsplit(value).hostname}{hashed}"
        if isinstance(value, dict | list) or (isinstance(value, str) and is_secret(name)):
            return hashed
        return value

    return {name: seal(name, value) for name, value in plain(model).items()}
