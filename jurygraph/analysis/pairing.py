"""Finding the same case in several runs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from jurygraph.analysis.paired import Tries
from jurygraph.analysis.results import JudgedCases
from jurygraph.core.errors import InputError
from jurygraph.core.judgment import read_judgment
from jurygraph.core.values import Json
from jurygraph.datasets.results import Result
from jurygraph.voting.comparisons import is_tie

Votes = tuple[tuple[str, str], ...]
"""Each asked seat's path and status."""


class Row(NamedTuple):
    """As much of a result as a comparison needs, since it holds those of every run at once."""

    at: int
    id: str
    has_id: bool | None
    """None in a file of 0.1.0, which doesn't say."""
    trial: int | None = None
    input: str | None = None
    context: str | None = None
    reference: str | None = None
    rubric: str | None = None
    status: str = "error"
    label: str | None = None
    votes: Votes = ()
    task_failed: bool = False

    @classmethod
    def of(cls, at: int, row: Json) -> "Row":
        hashes, verdict = row.get("hashes", {}), row["verdict"]
        return cls(
            at,
            row["id"],
            hashes.get("has_id"),
            trial=row.get("trial"),
            input=hashes.get("input"),
            context=hashes.get("context"),
            reference=hashes.get("reference"),
            rubric=hashes.get("rubric"),
            status=_counted_as(verdict),
            label=row["label"] and intern(row["label"]),
            votes=_shared(tuple(_votes(verdict))),
            task_failed=verdict["status"] == "error" and Result.of(row).task_failed,
        )


Cases = dict[Hashable, list[Row]]
"""A run's cases, each with its trials, under keys that mean the same in the other runs."""


def _counted_as(vote: Json) -> str:
    """Its status. But a tie is known to be no pass, so it counts with the fails."""
    is_a_tie = vote["status"] == "abstain" and is_tie(read_judgment(vote))
    return "fail" if is_a_tie else intern(vote["status"])


def _votes(verdict: Json, above: str = "") -> Iterator[tuple[str, str]]:
    for vote in verdict.get("individual", ()):
        yield above + vote["judge"], _counted_as(vote)
        yield from _votes(vote, f"{above}{vote['judge']}/")


@lru_cache(maxsize=4096)
def _shared(votes: Votes) -> Votes:
    return votes


def rows_of(results: JudgedCases) -> list[Row]:
    return [Row.of(at, row) for at, row in enumerate(results.plain_rows())]


def tries(statuses: Iterable[str | None]) -> Tries:
    given = list(statuses)
    passed = given.count("pass")
    return Tries(passed, passed + given.count("fail"))


def pair(names: Sequence[str], runs: Sequence[Sequence[Row]]) -> tuple[str, list[Cases]]:
    """What the cases were paired by, and each run's."""
    for name, rows in zip(names, runs, strict=True):
        if not rows:
            raise InputError(f"{name} has no results. Give a .jsonl file that --out wrote.")
        if any(row.has_id is None and row.id == f"#{row.at + 1}" and not row.votes for row in rows):
            raise InputError(
                f"{name} was interrupted, and lacks some cases. Resume that run first."
            )
    is_old = any(row.has_id is None for rows in runs for row in rows)
    has_ids = is_old or all(any(row.has_id for row in rows) for rows in runs)

    def keyed(asked: Callable[[Row], Hashable]) -> list[Cases]:
        def key(row: Row) -> Hashable:
            return row.id if is_old or (has_ids and row.has_id) else asked(row)

        return [_cases(name, rows, key) for name, rows in zip(names, runs, strict=True)]

    try:
        paired_by, cases = "input", keyed(lambda row: row.input and (row.input,))
    except InputError:  # as when one question is asked about many documents
        paired_by = "input and context"
        cases = keyed(lambda row: (row.input or row.context) and (row.input, row.context))
    if has_ids:
        paired_by = "id"
    if is_old and any(all(row.id == str(row.at + 1) for row in rows) for rows in runs):
        paired_by = "row number"
    if not any(all(key in others for others in cases[1:]) for key in cases[0]):
        firsts = " and ".join(f"{rows[0].id!r:.40}" for rows in runs)
        raise InputError(
            f"{' and '.join(names)} have no case in common, by {paired_by} (they begin with the "
            f"cases {firsts}). Compare runs of the same cases, with the same ids."
        )
    return paired_by, cases


def _cases(name: str, rows: Sequence[Row], key_of: Callable[[Row], Hashable]) -> Cases:
    cases: Cases = {}
    for row in rows:
        if (key := key_of(row)) is None:
            raise InputError(
                f"{name}: case {row.id} has neither an id nor an input to be paired by. "
                "Give the cases an id column, and judge them again."
            )
        trials = cases.setdefault(key, [])
        if trials and (
            row.trial is None or any(each.trial in (None, row.trial) for each in trials)
        ):
            if isinstance(key, str):
                cause = f"the id {row.id!r:.80} is repeated"
            else:
                cause = f"cases {trials[0].id:.40} and {row.id:.40} have the same input and context"
            raise InputError(
                f"{name}: {cause}, so the cases can't be paired. Give each an id of its own. "
                "To run a case several times, use --task with --trials."
            )
        trials.append(row)
    return cases
