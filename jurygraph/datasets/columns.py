"""Which column of a table holds which field of a case."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError

from jurygraph.core.errors import InputError, unknown
from jurygraph.core.values import fold as fold


class Source(NamedTuple):
    """A column, and the path to a value inside its cell, such as `.choices[0].text`."""

    column: Hashable
    path: str = ""

    def __str__(self) -> str:
        return f"{self.column}{self.path}"

    def inside(self, cell: object) -> Any:
        try:
            return jmespath.search(f"cell{self.path}", {"cell": cell})
        except (JMESPathError, TypeError):
            raise InputError(
                f"{str(self)!r:.80} is not a path. Write one such as run.choices[0].text, "
                'with quotes around a key that is no plain word: run."final answer".'
            ) from None


Layout = dict[str, Source]
"""Where each field is read from."""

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
    "messages": "conversations conversation",
    "images": "",
}
_FIELD_OF = {
    name.replace("_", ""): field
    for field, aliases in _ALIASES.items()
    for name in [field, *aliases.split()]
}
# A file may have one of these beside a usual name, and 0.1.0 then read that one.
_LAST_RESORT = {"reference": "ideal"}


class Columns:
    """The columns that the user chose for some fields, and the usual names for the rest.

    `for_task` is for questions that are yet to be answered, which need no output.
    """

    def __init__(self, chosen: Mapping[str, str] | None, *, for_task: bool = False) -> None:
        self.for_task = for_task
        if not isinstance(chosen, Mapping | None):
            raise InputError(f'columns must be like {{"output": "summary"}}, not {chosen!r:.60}.')
        self.chosen: dict[str, str] = {}
        for field, column in (chosen or {}).items():
            if fold(field) not in _ALIASES:
                error = unknown("case field", field, _ALIASES)
                example = map_option("output", "summary")
                raise InputError(f"{error} The field comes first: {example}.")
            self.chosen[fold(field)] = "" if column is None else str(column)
        if for_task:
            if output := self.chosen.get("output"):
                raise InputError(f"The task gives the output, so {output!r:.60} can't. Drop one.")
            self.chosen["output"] = ""
        label, metadata = self.chosen.get("label", ""), self.chosen.get("metadata")
        if metadata and label.startswith((f"{metadata}.", f"{metadata}[")):
            raise InputError(
                f"The metadata {metadata!r} holds the label, which judges must not see. "
                f"Map a part of it, as in metadata={metadata}.{{topic: topic}}."
            )

    def is_header(self, names: list[str]) -> bool:
        # A cell of data can be megabytes long, and is neither a name nor worth caching.
        names = [name for name in names if len(name) < 1000]
        if self.for_task:
            return any(self._candidates(field, names) for field in ("input", "messages"))
        return bool(
            self._candidates("messages" if self.chosen.get("messages") else "output", names)
        )

    def layout(self, names: Sequence[Hashable]) -> Layout:
        layout: Layout = {}
        for field in _ALIASES:
            found = self._candidates(field, names)
            if len(found) == 1:
                layout[field] = found[0]
            elif found and not (field in ("messages", "images") and "output" in layout):
                columns = [source.column for source in found]
                raise InputError(
                    f"{' and '.join(map(repr, columns))} could each be the {field}. "
                    f"Say which, as in {map_option(field, columns[0])}."
                )
        if self.for_task:
            if not layout.keys() & {"input", "messages"}:
                raise InputError(self.describe_missing("input", names))
        elif "output" not in layout and ("messages" not in layout or self.chosen.get("output")):
            lacks_messages = self.chosen.get("messages") and "messages" not in layout
            raise InputError(
                self.describe_missing("messages" if lacks_messages else "output", names)
            )
        return layout

    def describe_missing(self, field: str, names: Sequence[Hashable]) -> str:
        missing = f"{self.chosen[field]!r} " if field in self.chosen else ""
        listed = ", ".join(f"{name!r:.40}" for name in names[:30]) or "none"
        otherwise = ""
        if field == "output":
            otherwise = " For a conversation, map the field messages. To run your app, add --task."
        return (
            f"there is no column {missing}for the {field}. The columns are: {listed}. "
            f"Name the right one with {map_option(field, 'NAME')}.{otherwise}"
        )

    def _candidates(self, field: str, names: Sequence[Hashable]) -> list[Source]:
        """The columns with the best claim to a field: chosen, else its own name, else an alias."""
        if field in self.chosen:
            return _named(self.chosen[field], names)
        taken = {each.column for other in self.chosen for each in self._candidates(other, names)}
        free = [name for name in names if name not in taken]
        found = (
            [name for name in free if fold(name) == field]
            or [name for name in free if field_of(name) == field]
            or [name for name in free if fold(name) == _LAST_RESORT.get(field)]
        )
        return [Source(name) for name in found]


def _named(wanted: str, names: Sequence[Hashable]) -> list[Source]:
    """A column's own name may have dots in it, so the longest name that fits comes first."""
    ends = [len(wanted), *reversed([step.start() for step in re.finditer(r"[.\[]", wanted)])]
    for end in filter(None, ends):
        exact: list[Hashable] = [name for name in names if name == wanted[:end]]
        if found := exact or [name for name in names if fold(name) == fold(wanted[:end])]:
            return [Source(name, wanted[end:]) for name in found]
    return []


def field_of(column: Hashable) -> str | None:
    """The field that a column of this name usually holds."""
    return _FIELD_OF.get(fold(column))


def map_option(field: str, column: object) -> str:
    """How to choose this column, for an error message."""
    quoted = f'"{column}"' if re.search(r"[^\w.-]", str(column)) else column
    return f'--map {field}={quoted} (in Python, columns={{"{field}": "{column}"}})'
