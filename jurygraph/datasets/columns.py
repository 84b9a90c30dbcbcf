"""Which column of a table holds which field of a case."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

from jurygraph.core.errors import InputError, unknown

Layout = dict[str, Hashable]
"""The column that each field is read from."""

_ALIASES = {
    "output": "answer response completion prediction actual_output model_output generated_answer",
    "id": "case_id test_id",
    "input": "question prompt query instruction user_input",
    "reference": "expected expected_output expected_answer ground_truth ground_truths "
    "reference_answer reference_output gold_answer correct_answer",
    "context": "contexts retrieved_contexts retrieval_context passages",
    "workspace": "",
    "label": "human_label gold_label true_label expected_label ground_truth_label expected_verdict",
    "metadata": "",
}
_FIELD_OF = {
    name.replace("_", ""): field
    for field, aliases in _ALIASES.items()
    for name in [field, *aliases.split()]
}


class Columns:
    """The columns that the user chose for some fields, and the usual names for the rest."""

    def __init__(self, chosen: Mapping[str, str] | None) -> None:
        if not isinstance(chosen, Mapping | None):
            raise InputError(f'columns must be like {{"output": "summary"}}, not {chosen!r:.60}.')
        self.chosen: dict[str, str] = {}
        for field, column in (chosen or {}).items():
            if fold(field) not in _ALIASES:
                error = unknown("case field", field, _ALIASES)
                example = map_option("output", "summary")
                raise InputError(f"{error} The field comes first: {example}.")
            self.chosen[fold(field)] = "" if column is None else str(column)

    def is_header(self, names: list[str]) -> bool:
        # A cell of data can be megabytes long, and is neither a name nor worth caching.
        return bool(self._candidates("output", [name for name in names if len(name) < 1000]))

    def layout(self, names: Sequence[Hashable]) -> Layout:
        layout = {}
        for field in _ALIASES:
            found = self._candidates(field, names)
            if len(found) > 1:
                raise InputError(
                    f"{' and '.join(map(repr, found))} could each be the {field}. "
                    f"Say which, as in {map_option(field, found[0])}."
                )
            if found:
                layout[field] = found[0]
        if "output" not in layout:
            raise InputError(self.describe_missing("output", names))
        return layout

    def describe_missing(self, field: str, names: Sequence[Hashable]) -> str:
        missing = f"{self.chosen[field]!r} " if field in self.chosen else ""
        listed = ", ".join(f"{name!r:.40}" for name in names[:30]) or "none"
        return (
            f"there is no column {missing}for the {field}. The columns are: {listed}. "
            f"Name the right one with {map_option(field, 'NAME')}."
        )

    def _candidates(self, field: str, names: Sequence[Hashable]) -> list[Hashable]:
        """The columns with the best claim to a field: chosen, else its own name, else an alias."""
        if field in self.chosen:
            wanted = self.chosen[field]
            exact: list[Hashable] = [name for name in names if name == wanted]
            return exact or [name for name in names if wanted and fold(name) == fold(wanted)]
        taken = {name for other in self.chosen for name in self._candidates(other, names)}
        known = [name for name in names if field_of(name) == field and name not in taken]
        return [name for name in known if fold(name) == field] or known


def field_of(column: Hashable) -> str | None:
    """The field that a column of this name usually holds."""
    return _FIELD_OF.get(fold(column))


@lru_cache(maxsize=1024)
def fold(name: object) -> str:
    """`Ground Truth`, `ground_truth` and `groundTruth` are one name."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", str(name)).casefold()


def map_option(field: str, column: object) -> str:
    """How to choose this column, for an error message."""
    quoted = f'"{column}"' if re.search(r"[^\w.-]", str(column)) else column
    return f'--map {field}={quoted} (in Python, columns={{"{field}": "{column}"}})'
