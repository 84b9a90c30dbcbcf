"""The thing that is judged."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from jurygraph.core.errors import InputError
from jurygraph.core.lists import is_texts, read_list
from jurygraph.core.values import Metadata, Text, Value

Label = Literal["pass", "fail"]

MAX_CASE_BYTES = 10_000_000

_WORDS: dict[str, Label] = {
    **dict.fromkeys(["pass", "passed", "true", "yes", "y", "1", "1.0"], "pass"),
    **dict.fromkeys(["fail", "failed", "false", "no", "n", "0", "0.0"], "fail"),
}


def read_label(value: object) -> Label | None:
    """`pass` or `fail` for one of the usual ways to write them, and None for anything else."""
    return _WORDS.get(str(value).strip().casefold())


class Case(Value):
    """An output to judge, and what a judge may need to know about it.

    `label` is the known right answer, for measuring judges. It never reaches one.

    A list of strings as the `reference` means any of them. They are then in `references`, and
    `reference` is the list as JSON. `references` follows `reference`: a new one replaces both.

    >>> Case(input="What is 2 + 2?", output="4", label="pass")
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    output: Text
    id: Text | None = None
    input: Text | None = None
    reference: Text | None = None
    references: tuple[Text, ...] | None = Field(default=None, exclude_if=lambda given: not given)
    context: Text | None = None
    workspace: Path | None = None
    label: Label | None = None
    metadata: Metadata = Field(default_factory=dict)

    if TYPE_CHECKING:  # the validators take more than the fields hold

        def __init__(
            self,
            *,
            output: str | float,
            id: str | int | None = None,
            input: str | float | None = None,
            reference: str | float | Sequence[str] | None = None,
            references: Sequence[str] | None = None,
            context: str | Sequence[str] | None = None,
            workspace: str | os.PathLike[str] | None = None,
            label: str | bool | int | None = None,
            metadata: Mapping[str, Any] | None = None,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _read_references(cls, fields: Any) -> Any:
        return _with_references(fields) if isinstance(fields, Mapping) else fields

    @field_validator("context", mode="before")
    @classmethod
    def _join_passages(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return "\n\n".join(value) or None
        return value

    @field_validator("workspace", mode="before")
    @classmethod
    def _blank_is_none(cls, value: Any) -> Any:
        # Path("") is the current folder, which nobody means by an empty cell.
        return None if isinstance(value, str) and not value.strip() else value

    @field_validator("label", mode="before")
    @classmethod
    def _read_label(cls, value: Any) -> Label | None:
        if value is None or value == "":
            return None
        if label := read_label(value):
            return label
        raise ValueError(f"{value!r:.40} is not a label: use pass/fail, true/false, yes/no or 1/0")

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # Pydantic validates no copy, so the old list would outlive a new reference.
        if update and update.keys() & {"reference", "references"}:
            update = _with_references({"references": self.references, **update})
        return super().model_copy(update=update, deep=deep)

    def blind(self) -> "Case":
        """The case as judges get it: without its label."""
        return self if self.label is None else self.model_copy(update={"label": None})


def check_size(fields: Mapping[str, object]) -> None:
    """Refuse a case that is too large to judge. `Case` takes any size, as old runs may hold one."""
    size = sum(_size(value) for name, value in fields.items() if name != "references")
    if size > MAX_CASE_BYTES:
        which = f"case {fields['id']!r:.80}" if fields.get("id") else "this case"
        raise InputError(
            f"{which} has {size:,} bytes, over the limit of 10 MB. Shorten it, or leave it out."
        )


def _size(value: object) -> int:
    if value and isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return 0
    return len(value) if value.isascii() else len(value.encode(errors="replace"))


def _with_references(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """The fields, with a `reference` and `references` that agree."""
    references = fields.get("references")
    reference = fields.get("reference", references)
    if is_texts(reference):
        as_json = json.dumps(reference, ensure_ascii=False)
        return {**fields, "reference": as_json, "references": tuple(reference)}
    if references is None:
        return fields
    if not is_texts(references):
        raise ValueError(f"references must be a list of strings, not {references!r:.60}")
    agree = isinstance(reference, str) and read_list(reference) == list(references)
    return {**fields, "references": tuple(references) if agree else None}
