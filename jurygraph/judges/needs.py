"""Saying, before a run, that a judge needs a field that none of its cases has."""

import logging
from collections import defaultdict
from collections.abc import Container, Iterable

from jurygraph.core.values import Json
from jurygraph.judges.base import Judge

_log = logging.getLogger("jurygraph.judges")


def needs_of(judge: Judge) -> list[str]:
    """A built-in judge lists them in `needed_fields`, a key of the metadata as `metadata.KEY`."""
    needed = getattr(judge, "needed_fields", ())
    return [str(field) for field in dict.fromkeys(needed)] if isinstance(needed, tuple) else []


def warn_of_absent_fields(
    jury: Judge, cases: Iterable[Json], only: Container[str] | None = None
) -> None:
    absent = defaultdict(list)
    for path, judge in jury.walk():
        for field in needs_of(judge):
            if only is None or field in only:
                absent[field].append("/".join(path) or judge.name)
    keys: dict[str, None] = {}
    for case in cases:
        if not absent:
            return
        keys |= dict.fromkeys(case["metadata"])
        given = case | {f"metadata.{key}": value for key, value in case["metadata"].items()}
        for field in [field for field in absent if given.get(field) is not None]:
            del absent[field]
    unread = f" Read as metadata: {', '.join(keys):.200}." if keys else ""
    for field, seats in absent.items():
        fix = "Add that column."
        if not field.startswith("metadata."):
            fix = f"Add that column, or name it with --map, as in --map {field}=NAME."
        who = ", ".join(map(repr, seats))
        _log.warning("No case has the %s, for the judge %.200s. %s%s", field, who, fix, unread)
