"""Which slice of a run a case belongs to."""

from collections.abc import Hashable, Iterable

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.values import Json
from jurygraph.datasets.cells import as_text
from jurygraph.datasets.columns import field_of, fold

_FIELDS = ("id", "input", "reference", "label")


def slice_values(column: str, cases: Iterable[Json | None]) -> list[Hashable]:
    """What each case has under a key of its metadata, or in a field. None where it is blank."""
    if not isinstance(column, str):
        raise InputError(f'Slices are by one column, such as "language", not {column!r:.60}.')
    wanted = fold(column.removeprefix("metadata."))
    field = field_of(column) if field_of(column) in _FIELDS else None
    values: list[Hashable] = []
    keys: dict[str, None] = {}
    has_cases = is_found = False
    for case in cases:
        metadata = case["metadata"] if case else {}
        has_cases = has_cases or case is not None
        key = (
            column if column in metadata else next((k for k in metadata if fold(k) == wanted), None)
        )
        value = metadata[key] if key is not None else case[field] if case and field else None
        is_found = is_found or key is not None or value is not None
        if len(keys) < 30:
            keys |= dict.fromkeys(metadata)
        values.append(_as_key(value))
    if not has_cases:
        raise InputError(
            f"These results don't hold their cases, so they can't be sliced by {column!r:.80}. "
            "Judge again with --out and without --no-cases: stored answers are reused."
        )
    if not is_found:
        raise unknown("column", column, keys)
    return values


def _as_key(value: object) -> Hashable:
    if isinstance(value, str):
        return value.strip() or None
    return as_text(value) if isinstance(value, list | dict) else value


def in_order(values: Iterable[Hashable]) -> list[Hashable]:
    """Numbers, then strings, then None."""

    def place(value: Hashable) -> tuple[int, float, str]:
        if isinstance(value, int | float):
            return 0, value, ""
        return 2 if value is None else 1, 0, str(value)

    return sorted(set(values), key=place)
