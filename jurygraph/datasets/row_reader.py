"""Rows as cases, and an account of how their columns were read."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from jurygraph.core.case import Case, Label, read_label
from jurygraph.core.case_input import as_reply, read_images
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.datasets import cells, newer_columns
from jurygraph.datasets.agent_states import without_response_tool
from jurygraph.datasets.columns import Columns, Layout, field_of, fold, map_option
from jurygraph.datasets.newer_columns import Row

_log = logging.getLogger("jurygraph.files")
_columns_log = logging.getLogger("jurygraph.columns")

# Names that often mean a field, but too often something else for us to assume so.
_HINTS = {
    "output": "generation generated generated_text model_answer model_response llm_output",
    "reference": "ideal target gold label_text",
    "context": "documents docs sources",
    "images": "image image_path image_url picture pictures screenshot screenshots",
    "messages": "chat dialogue history chat_history traj trajectory transcript turns",
}
_HINTED = {fold(name): field for field, names in _HINTS.items() for name in names.split()}
_MOST_LISTED = 30
_EMPTY: tuple[object, ...] = (None, "", [], "[]")


class RowReader:
    """Paths start at `folder`. In a sheet, every cell is text. `wants_messages` says that a
    conversation is to be read even from a row that is whole without it. `for_task` is for rows
    that a task is yet to answer: their output is empty."""

    def __init__(
        self,
        columns: Mapping[str, str] | None = None,
        *,
        pass_labels: Iterable[object] | None = None,
        folder: Path | None = None,
        is_sheet: bool = False,
        wants_messages: bool = False,
        for_task: bool = False,
    ) -> None:
        self.columns = Columns(columns, for_task=for_task)
        self.layout_of = lru_cache(maxsize=64)(self.columns.layout)
        self._passing = _read_pass_labels(pass_labels)
        self._folder, self.is_sheet = folder, is_sheet
        self._wants_messages = wants_messages
        # Dictionaries as sets that keep their order.
        self._used: dict[str, dict[str, None]] = defaultdict(dict)
        self._unused: dict[str, None] = {}
        self._labels: dict[Label, dict[str, None]] = defaultdict(dict)
        self._skipped_pictures: set[str] = set()
        self._names: tuple[Hashable, ...] = ()

    def read(self, row: Row) -> Case:
        self._names = tuple(row)
        layout = dict(self.layout_of(self._names))
        guessed: Layout = {}
        try:
            chosen, wanted = self.columns.chosen, self._wants_messages
            guessed = newer_columns.settle(row, layout, chosen, wants_messages=wanted)
            case = self._case_from(row, layout, [source.column for source in guessed.values()])
        except InputError as error:
            escape = "".join(
                f" --map {key}= ignores {str(each)!r}." for key, each in guessed.items()
            )
            raise InputError(f"{error}{escape}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"a value can't be written as JSON ({error!s:.100}). Give it as text."
            ) from None
        if opening := newer_columns.system_prompt(cells.simple(row.get("system")), case):
            self._used["the system prompt"]["system"] = None
            messages = [*opening, *(case.messages or ())]
            case = case.model_copy(update={"messages": messages, "output": case.output})
        return case

    def _case_from(self, row: Row, layout: Layout, also_metadata: list[Hashable]) -> Case:
        found = {field: cells.cell_at(row, source, field) for field, source in layout.items()}
        if self.columns.for_task:
            found["output"] = ""
        needed = "output" if "output" in found else "messages"
        if found[needed] is None or (needed == "messages" and not found[needed]):
            is_optional = needed == "output" and "messages" in layout
            raise InputError(
                f'{str(layout[needed])!r} is null. Remove the row, or write "" to judge an empty '
                'output (in pandas, fillna("")).'
                + (" --map output= judges the conversation's last reply." if is_optional else "")
            )
        response = None if "output" in found else cells.simple(row.get("structured_response"))
        found.setdefault("output", response)
        if "output" in layout and found.get("messages"):
            found["output"] = as_reply(found["output"])
        used = {source.column for source in layout.values()}
        others = {
            str(name): cells.simple(cell)
            for name, cell in row.items()
            if name not in used or name in also_metadata
        }
        fields = cells.text_fields(found, layout, others, self.columns.chosen, self.is_sheet)
        fields["messages"] = found.get("messages") or None
        fields["images"] = read_images(found.get("images") or None, self._folder)
        fields["label"] = self._label(cells.name_in(found.get("label")), layout)
        if workspace := cells.name_in(found.get("workspace")):
            fields["workspace"] = self._folder / workspace if self._folder else workspace
        fields["metadata"] = cells.metadata_from(
            found.get("metadata"), others, any_value_is_a_label=self._passing is not None
        )
        unused = {name: cell for name, cell in others.items() if name not in also_metadata}
        self._note(layout, found, unused)
        case = Case(id=cells.name_in(found.get("id")), **fields)
        return case if response is None else without_response_tool(case)

    def _note(self, layout: Layout, found: Json, unused: Json) -> None:
        for field, source in layout.items():
            if not source.path or found[field] is not None:
                self._used[field][str(source)] = None
        for name, cell in unused.items():
            if field_of(name) == "images" and "images" not in layout:
                if cell in _EMPTY:  # a row without pictures is no reason to doubt their column
                    continue
                self._skipped_pictures.add(name)
            if len(self._unused) < _MOST_LISTED:
                self._unused[name] = None

    def _label(self, value: str | None, layout: Layout) -> Label | None:
        if value is None:
            return None
        if self._passing is not None:
            label: Label = "pass" if _spelling(value) in self._passing else "fail"
            if len(self._labels[label]) < _MOST_LISTED:
                self._labels[label][value] = None
            return label
        if (usual := read_label(value)) is None:
            raise InputError(
                f"{value!r:.40} under {str(layout['label'])!r} is not a label. Use pass/fail, "
                "true/false, yes/no or 1/0, say which values pass with --pass-label (in Python, "
                f"pass_labels=), or keep the column as metadata with {map_option('label', '')}."
            )
        return usual

    def check_all_were_found(self) -> None:
        """Rows of JSON may leave a key out, so only the end shows that a column is in none."""
        for field, column in self.columns.chosen.items():
            if column and self._names and field not in self._used:
                raise InputError(self.columns.describe_missing(field, self._names))
        if mixed := self._skipped_pictures & self._used.get("images", {}).keys():
            raise InputError(
                f"some rows have pictures under {min(mixed)!r}, and others something else. "
                f"To find those, use {map_option('images', min(mixed))}."
            )
        if self._passing is not None and "label" not in self._used:
            raise InputError(self.columns.describe_missing("label", self._names))

    def report(self) -> None:
        """Log which column became which field, and warn of those that may have been meant to."""
        if not self._used:
            return
        read = [f"{field} from {_listed(names)}" for field, names in self._used.items()]
        kept = [n for n in self._unused if not (self.columns.for_task and field_of(n) == "output")]
        unused = f" Read as metadata: {_listed(kept)}." if kept else ""
        _columns_log.info("Columns: %s.%s", "; ".join(read), unused)
        if self._labels:
            passing, failing = _listed(self._labels["pass"]), _listed(self._labels["fail"])
            log = _columns_log.info if passing else _log.warning
            log("Labels that pass: %s. That fail: %s.", passing or "none", failing or "none")
        for doubt, option in self.doubts():
            _log.warning("%s If it should be, use %s.", doubt, option)

    def doubts(self) -> Iterator[tuple[str, str]]:
        """Each column that looks like a field but isn't read as one, and how it would be."""
        for name in self._unused:
            if self.columns.for_task and field_of(name) == "output":
                if "reference" not in self._used:
                    doubt = f"The task gives the output, and {name!r:.40} is not the reference."
                    yield doubt, map_option("reference", name)
                continue
            near = get_close_matches(fold(name), list(Case.model_fields), n=1, cutoff=0.85)
            field = field_of(name) or _HINTED.get(fold(name)) or next(iter(near), None)
            if not field or field in (
                "id",
                "label",
                "metadata",
                "references",
                *self.columns.chosen,
            ):
                continue
            rival = f", which is {_listed(self._used[field])}" if field in self._used else ""
            if name in self._used.get(field, ()):
                rival = " in some rows"
            doubt = f"The column {name!r:.40} is not read as the {field}{rival}."
            if field_of(name) == "messages":
                doubt += " Beside an output, they must lead up to it, and fill a gap in the row."
            yield doubt, map_option(field, name)


def _read_pass_labels(given: Iterable[object] | None) -> set[str] | None:
    if given is None:
        return None
    values = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    names = [cells.name_in(cells.simple(value)) for value in values]
    if not names or None in names:
        raise InputError(f'pass_labels are the values that pass, as in ["no"], not {given!r:.60}.')
    return {_spelling(name) for name in names if name}


def _spelling(label: str) -> str:
    """`No`, `false` and `0` are one value, as are `4` and `4.0`."""
    return read_label(label) or label.casefold().removesuffix(".0")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"{name!r:.60}" for name in list(names)[:_MOST_LISTED])
