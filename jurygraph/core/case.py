"""The thing that is judged."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator

from jurygraph.core.values import Metadata, Text, Value

Label = Literal["pass", "fail"]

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

    >>> Case(input="What is 2 + 2?", output="4", label="pass")
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    output: Text
    id: Text | None = None
    input: Text | None = None
    reference: Text | None = None
    context: Text | None = None
    workspace: Path | None = None
    label: Label | None = None
    metadata: Metadata = Field(default_factory=dict)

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

    def blind(self) -> "Case":
        """The case as judges get it: without its label."""
        return self if self.label is None else self.model_copy(update={"label": None})
