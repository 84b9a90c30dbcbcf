"""`compare`: is the new version better?"""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import overload

from jurygraph.analysis.comparison import Change, sides_of
from jurygraph.analysis.ranking import Ranked
from jurygraph.core.errors import InputError
from jurygraph.datasets.labels import LabelFiles, join, listed, read_labels
from jurygraph.datasets.writing import PathLike, replacing
from jurygraph.runs.results import Results, read_file

Run = Results | PathLike

MOST_RUNS = 20
_IN_ORDER = "Give --labels once for each run, in the runs' order."


class Comparison(Change):
    """What `compare` gives for two runs: new minus old, on the `cases` that both judged.

    `difference`, `interval` and `p_value` are for the pass rate, and `fixed` and `regressed` are
    ids. So are `unjudged`, `only_old`, `only_new`, `changed_cases` and `crashed`, which say what
    to doubt. `judges`, `by(column)` and `people` give the figures for seats, slices and labels.
    """

    def save(self, path: PathLike, *, by: str | None = None) -> None:
        """Write an `.html` page, or `.md` for a pull request, with slices `by` a column."""
        _save(self, path, by)


class Ranking(Ranked):
    """What `compare` gives for more than two runs, on the `cases` that all of them judged.

    `order` has their names, best first, and `pass_rates` their rates. `ties` gives for each the
    runs that it can't be told apart from, by the `p_values` of all pairs together. `left_out`
    has the ids of the other cases.
    """

    def save(self, path: PathLike, *, by: str | None = None) -> None:
        """Write an `.html` page, or `.md` for a pull request, with slices `by` a column."""
        _save(self, path, by)


@overload
def compare(old: Run, new: Run, *, labels: LabelFiles | None = None) -> Comparison: ...
@overload
def compare(
    old: Run, new: Run, third: Run, /, *more: Run, labels: LabelFiles | None = None
) -> Ranking: ...
def compare(
    old: Run, new: Run, *more: Run, labels: LabelFiles | None = None
) -> Comparison | Ranking:
    """Set two runs against each other, case by case, or rank more than two. No model is called.

    A run is `Results` or the path of a `.jsonl` file of them. Cases are paired by id, or by input
    where there are no ids. `labels` are files of people's labels, one for each run, in order. A
    single file goes to the runs whose outputs it is about.

    >>> change = compare("main.jsonl", evaluate(jury, "questions.csv", task=app))
    >>> change.difference, change.p_value, change.regressed
    """
    given = (old, new, *more)
    if len(given) > MOST_RUNS:
        raise InputError(f"{len(given)} runs are over the limit of {MOST_RUNS}. Compare fewer.")
    runs = [_results(each) for each in given]
    names = _names(given)
    if labels:
        runs = _labelled(runs, names, listed(labels))
    if more:
        return Ranking(*sides_of(names, runs))
    return compare_named(names, runs)


def compare_named(names: Sequence[str], runs: Sequence[Results]) -> Comparison:
    (old, new), paired_by = sides_of(names, runs)
    return Comparison(old, new, paired_by)


def _results(run: object) -> Results:
    if isinstance(run, Results):
        return run
    if isinstance(run, str | os.PathLike):
        return read_file(Results, run, on_disk=True)
    raise InputError(f"A run is Results, or the path of a results file, not {run!r:.60}.")


def _names(runs: Sequence[Run]) -> list[str]:
    places = ["old", "new"] if len(runs) == 2 else [f"run {at + 1}" for at in range(len(runs))]
    names = [
        place if isinstance(run, Results) else os.fspath(run)
        for place, run in zip(places, runs, strict=True)
    ]
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} ({place})"
        for place, name in zip(places, names, strict=True)
    ]


def _with_own_labels(run: Results, name: str, file: PathLike) -> Results:
    labels = read_labels(file)
    try:
        return run.relabelled(join(labels, run.subjects()))
    except InputError as error:
        raise InputError(f"For {name}: {error} {_IN_ORDER}") from None


def _labelled(runs: list[Results], names: list[str], files: Sequence[PathLike]) -> list[Results]:
    if len(files) == len(runs):
        return list(map(_with_own_labels, runs, names, files))
    if len(files) > 1:
        raise InputError(f"There are {len(runs)} runs and {len(files)} labels files. {_IN_ORDER}")
    # A run gets all of the file or none. Were it to get just the labels of the outputs that
    # stayed the same, people would seem to find no difference.
    labels, joined, refusals = read_labels(files), {}, []
    for at, run in enumerate(runs):
        try:
            joined[at] = join(labels, run.subjects())
        except InputError as error:
            refusals.append(f"For {names[at]}: {error}")
    if not joined:
        raise InputError(f"{refusals[-1]} {_IN_ORDER}")
    if not all(label.is_checkable for label in labels):
        outputs = [
            {each.id: each.hash for place, each in enumerate(runs[at].subjects()) if place in found}
            for at, found in joined.items()
        ]
        if any(each != outputs[0] or None in each.values() for each in outputs):
            raise InputError(f"{files[0]} doesn't say whose outputs it is about. {_IN_ORDER}")
    return [run.relabelled(joined[at]) if at in joined else run for at, run in enumerate(runs)]


def report_kind(path: PathLike) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    kind = {"htm": "html", "markdown": "md"}.get(suffix, suffix)
    if kind not in ("html", "md"):
        raise InputError(f"{path}: a comparison is written as .html or .md. Rename it.")
    return kind


def _save(compared: Change | Ranked, path: PathLike, by: str | None) -> None:
    from jurygraph.reports.account import as_html, as_markdown
    from jurygraph.reports.comparison import account_of

    write = as_html if report_kind(path) == "html" else as_markdown
    text = write(account_of(compared, by))
    with replacing(path) as file:
        file.write(text)
