"""The thing that is judged."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from jurygraph.core.case_input import read_fields, with_references
from jurygraph.core.display import Displayed
from jurygraph.core.errors import InputError
from jurygraph.core.images import Image, ImageField
from jurygraph.core.transcripts import entries, implied_fields, transcript
from jurygraph.core.values import Json, Metadata, Text, Value

Label = Literal["pass", "fail"]

MAX_CASE_BYTES = 10_000_000

_TextLike = str | float | BaseModel | Sequence[BaseModel | Mapping[str, Any]]
_ImageLike = str | bytes | os.PathLike[str] | Image

_WORDS: dict[str, Label] = {
    **dict.fromkeys(["pass", "passed", "true", "yes", "y", "1", "1.0"], "pass"),
    **dict.fromkeys(["fail", "failed", "false", "no", "n", "0", "0.0"], "fail"),
}


def read_label(value: object) -> Label | None:
    """`pass` or `fail` for one of the usual ways to write them, and None for anything else."""
    return _WORDS.get(str(value).strip().casefold())


class Case(Value, Displayed):
    """An output to judge, and what a judge may need to know about it.

    `label` is the known right answer, for measuring judges. It never reaches one.

    A list of strings as the `reference` means any of them. They are then in `references`, and
    `reference` is the list as JSON. `references` follows `reference`: a new one replaces both.

    `messages` is a conversation in LangChain, OpenAI, Anthropic or ShareGPT form. Unless they are
    given, `output` is then the assistant's last text, `input` the user's text before it, and
    `context` what the tools returned. `images` are paths, URLs or bytes.

    >>> Case(input="What is 2 + 2?", output="4", label="pass")
    >>> Case(messages=agent.invoke(request)["messages"])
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
    messages: tuple[Json, ...] | None = Field(default=None, exclude_if=lambda given: not given)
    images: tuple[ImageField, ...] = Field(default=(), exclude_if=lambda given: not given)

    if TYPE_CHECKING:  # the validators take more than the fields hold

        def __init__(
            self,
            *,
            output: _TextLike = ...,
            id: str | int | None = None,
            input: _TextLike | None = None,
            reference: _TextLike | Sequence[str | Mapping[str, Any]] | None = None,
            references: Sequence[str] | None = None,
            context: _TextLike | Sequence[str] | None = None,
            workspace: str | os.PathLike[str] | None = None,
            label: str | bool | int | None = None,
            metadata: Mapping[str, Any] | None = None,
            messages: Sequence[Any] | None = None,
            images: _ImageLike | Sequence[_ImageLike] | None = None,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _read_fields(cls, fields: Any, info: ValidationInfo) -> Any:
        folder = info.context if isinstance(info.context, Path) else None
        return read_fields(fields, folder) if isinstance(fields, Mapping) else fields

    @field_validator("context", mode="before")
    @classmethod
    def _join_passages(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return "\n\n".join(value)  # of none: nothing was retrieved, which is worth judging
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
        # Pydantic validates no copy, so what followed from a field would outlive its change.
        if update and update.keys() & {"reference", "references"}:
            update = with_references({"references": self.references, **update})
        if update and update.keys() & {"messages", "images"}:
            fields = dict(self)
            if "messages" in update:
                fields |= dict.fromkeys(implied_in(fields))
                inside = images_in(self)
                fields["images"] = [image for image in self.images if image not in inside]
            return self.of({**fields, **update})
        return super().model_copy(update=update, deep=deep)

    @property
    def transcript(self) -> str | None:
        """The conversation as judges read it. No message in it can pass for another's."""
        return transcript(list(entries(self.messages, self.images))) if self.messages else None

    def blind(self) -> "Case":
        """The case as judges get it: without its label."""
        return self if self.label is None else self.model_copy(update={"label": None})


def implied_in(fields: Mapping[str, Any]) -> list[str]:
    """The fields of a case that only repeat a part of its messages."""
    if not fields.get("messages"):
        return []
    implied = implied_fields(fields["messages"], fields["output"])
    return [name for name, text in implied.items() if fields[name] == text]


def images_in(case: Case) -> list[Image]:
    """The case's pictures that are part of its messages."""
    keys = {key for message in case.messages or () for key in message.get("images", ())}
    return [image for image in case.images if image.key in keys]


def check_size(fields: Mapping[str, object]) -> None:
    """Refuse a case that is too large to judge. `Case` takes any size, as old runs may hold one."""
    uncounted = ("references", "images", *implied_in(fields))
    size = sum(_size(value) for name, value in fields.items() if name not in uncounted)
    if size > MAX_CASE_BYTES:
        which = f"case {fields['id']!r:.80}" if fields.get("id") else "this case"
        raise InputError(
            f"{which} has {size:,} bytes, over the limit of 10 MB. Shorten it, or leave it out."
        )


def _size(value: object) -> int:
    if value and isinstance(value, dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return 0
    return len(value) if value.isascii() else len(value.encode(errors="replace"))
