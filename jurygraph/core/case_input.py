"""From what people put in a case, such as messages, documents and pictures, to what it keeps."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from jurygraph.core.errors import InputError
from jurygraph.core.images import Image, check_limits, read_image
from jurygraph.core.lists import is_texts, read_list
from jurygraph.core.message_blocks import has_call, has_picture
from jurygraph.core.message_forms import is_conversation, is_message
from jurygraph.core.messages import read_messages
from jurygraph.core.transcripts import entries, implied_fields, transcript
from jurygraph.core.values import Json, plain

TEXT_FIELDS = ("input", "output", "context", "reference")


def read_fields(given: Mapping[str, Any], folder: Path | None = None) -> Mapping[str, Any]:
    """`folder` is where the paths of pictures start, and have to stay."""
    fields = dict(given)
    images = read_images(fields.pop("images", None), folder)
    messages: list[Json] = []
    if has_own := fields.get("messages") is not None:
        fields["output"] = as_reply(fields.get("output"))
        messages, inside = read_messages(fields["messages"])
        images += [image for image in inside if image not in images]
    for name in TEXT_FIELDS:
        value = fields.get(name)
        if value is None or isinstance(value, str):
            continue
        if not holds_messages(value, name):
            if isinstance(value, BaseModel | list | tuple | Mapping):
                fields[name] = _as_text(value, name)
            continue
        said, inside = _read_in(name, value)
        images += [image for image in inside if image not in images]
        if len(said) == 1 and not said[0].keys() & {"tool_calls", "images"}:
            fields[name] = said[0]["content"]
        elif name == "output":
            fields[name] = implied_fields(said)["output"] if _has("assistant", said) else None
            messages = _continued(messages or _asking(fields.get("input"), said), said)
        elif name == "input" and not has_own:
            fields[name], messages = None, said
        else:
            fields[name] = _as_one_text(name, said, images)
    check_limits(images)
    fields |= {"messages": tuple(messages) or None, "images": tuple(images)}
    return with_references(_with_implied(fields, messages) if messages or has_own else fields)


def as_reply(output: object) -> object:
    """Beside a conversation, the output may be a provider's response: a message, or its blocks."""
    if isinstance(output, Mapping) and is_message(output):
        return [output]
    if has_call(output) and not is_conversation(output):
        return [{"role": "assistant", "content": output}]
    return output


def holds_messages(value: object, field: str) -> bool:
    """Without a picture, a lone mapping doesn't count: a model may have been asked for one like
    it. Nor do mappings as the context, whose passages are shown as JSON."""
    if has_picture(value.get("content") if isinstance(value, Mapping) else value):
        return True
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, BaseMessage) for item in items):
        return True
    return field != "context" and is_conversation(value)


def read_images(given: object, folder: Path | None = None) -> list[Image]:
    if given is None:
        return []
    images = []
    for each in given if isinstance(given, list | tuple) else [given]:
        images.append(read_image(each, folder))
        check_limits(images)  # before the next is read
    return images


def _read_in(name: str, value: object) -> tuple[list[Json], list[Image]]:
    if has_picture(value):
        value = {"role": "assistant" if name == "output" else "user", "content": value}
    try:
        said, images = read_messages(value if isinstance(value, list | tuple) else [value])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if images and name in ("context", "reference"):
        raise InputError(
            f"The {name} holds a picture, which judges couldn't tell from the others. "
            f'Put it in `images`, and have the {name} name it, as in "Picture 2".'
        )
    return said, images


def _has(role: str, messages: list[Json]) -> bool:
    return any(message["role"] == role for message in messages)


def _asking(input: object, said: list[Json]) -> list[Json]:
    """The input as the message that these reply to, unless they have the user's own."""
    is_missing = isinstance(input, str) and not _has("user", said)
    return read_messages([("user", input)])[0] if is_missing else []


def _continued(messages: list[Json], said: list[Json]) -> list[Json]:
    """An output may repeat the conversation or its end, and no call may count twice."""
    old, new = list(map(_without_ids, messages)), list(map(_without_ids, said))
    if old[-len(new) :] == new:
        return messages
    return said if new[: len(old)] == old else messages + said


def _as_one_text(name: str, said: list[Json], images: list[Image]) -> object:
    if name == "reference":  # as data, from which `ToolCalls` reads the expected calls
        return json.dumps([_without_ids(message) for message in said], ensure_ascii=False)
    if name == "context" and all(message["role"] == "tool" for message in said):
        return [message["content"] for message in said]
    return transcript(list(entries(said, images)))


def _without_ids(message: Json) -> Json:
    kept = {key: value for key, value in message.items() if key != "tool_call_id"}
    if calls := message.get("tool_calls"):
        kept["tool_calls"] = [{"name": call["name"], "args": call["args"]} for call in calls]
    return kept


def _as_text(value: Any, name: str) -> Any:
    """A list of strings stays one. What the field can't take is left for pydantic to refuse."""
    if isinstance(value, Document):
        return value.page_content
    items = value if isinstance(value, list | tuple) else [value]
    if name == "context" and items is value:
        return [_as_text(item, "reference") for item in items]
    if items and all(isinstance(item, Document) for item in items):
        passages = [item.page_content for item in items]
        return passages if name == "reference" else "\n\n".join(passages)
    is_data = name == "reference" and not (is_texts(value) or isinstance(value, str))
    if is_data or any(isinstance(item, BaseModel) for item in items):
        return json.dumps(plain(value), ensure_ascii=False)
    return value


def _with_implied(fields: Json, messages: list[Json]) -> Json:
    output = fields.get("output")
    if output is None and not _has("assistant", messages):
        raise InputError(
            "The conversation has no message from the assistant, so there is nothing to judge. "
            "Add its reply, or give the output."
        )
    implied = implied_fields(messages, output)
    return fields | {name: text for name, text in implied.items() if fields.get(name) is None}


def with_references(fields: Mapping[str, Any]) -> Mapping[str, Any]:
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
