"""What a review's judges are shown beside the answer."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    messages_from_dict,
)
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.case_input import read_images
from jurygraph.core.errors import InputError
from jurygraph.core.images import Image, read_embedded
from jurygraph.core.message_blocks import has_picture
from jurygraph.core.messages import read_messages
from jurygraph.core.transcripts import is_echo
from jurygraph.core.values import Json, fix_surrogates
from jurygraph.review.conversation import as_json, is_summary, last_request_at

_BAD_CALL = re.compile(
    r"(?s)\A(tool [^\n:]+: Error (?:invoking|executing) tool '[^']*') with kwargs .*"
)
_RECENT = 10


class CaseFields(TypedDict, total=False):
    input: str | None
    context: str | None
    images: list[str]
    messages: list[Json]
    """Those before the answer, as LangChain dumps them."""
    earlier_turns: list[int]
    """No field of a case: where their results start and end in the context."""


class Asked(TypedDict, total=False):
    """A request, and what tools have returned since. A summary may soon take their place."""

    input: str | None
    results: list[str]
    images: list[str]


def asked_in(messages: Sequence[BaseMessage], before: Asked | None = None) -> Asked:
    """`before` is what an earlier call of this turn saw, and counts if the request is gone."""
    at = last_request_at(messages)
    if at is not None:
        before = Asked(input=fix_surrogates(str(messages[at].text)))
    before, since = before or Asked(), messages[at or 0 :]
    kept = before.get("results", [])
    return Asked(
        input=before.get("input"),
        results=[*kept, *(each for each in results_in(since) if each not in kept)],
        images=list(dict.fromkeys([*before.get("images", ()), *pictures_in(since)])),
    )


def fields_of(
    messages: Sequence[BaseMessage], before: Asked | None = None, *, whole: bool = False
) -> CaseFields:
    """The context is what the system and the tools said. The agent's own words would support
    themselves there, so they are in `messages` alone: the recent ones, or the `whole` of them."""
    asked, at = asked_in(messages, before), last_request_at(messages) or 0
    system = [f"system: {each.text}" for each in messages if _is_system(each)]
    before_them, results = joined(*system) or "", results_in(messages[:at])
    fields = CaseFields(input=asked["input"], context=joined(*system, *results, *asked["results"]))
    if results:
        fields["earlier_turns"] = [len(before_them), len(joined(*system, *results) or "")]
    if images := [*pictures_in(messages[max(at - _RECENT, 0) : at]), *asked["images"]]:
        fields["images"] = within_limits(images)
    earlier = [each for each in messages[:at] if each.type in ("human", "ai") and each.text.strip()]
    if whole:
        fields["messages"] = as_json(readable(messages))
    elif earlier:
        said = [_as_text(_as_said(each)) for each in earlier[-_RECENT:]]
        fields["messages"] = as_json([*said, HumanMessage(asked["input"] or "")])
    return fields


def as_in_format_1(messages: Sequence[BaseMessage]) -> CaseFields:
    """For a turn that 0.1.0 paused: a person's answer holds only for the case that they saw."""
    speakers = {"system": "system", "human": "user", "ai": "assistant"}
    at, fields = last_request_at(messages) or 0, fields_of(messages)
    earlier = [each for each in messages[:at] if each.type in speakers and each.text.strip()]
    shown = [each for each in earlier[:-_RECENT] if each.type == "system"] + earlier[-_RECENT:]
    said = [f"{speakers[each.type]}: {each.text}" for each in shown]
    fields.pop("messages", None)
    fields.pop("earlier_turns", None)
    return {**fields, "context": joined(*said, *_whole_results_in(messages[at:]))}


def readable(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """As a case takes them. Their pictures are in its `images`, and a file is only mentioned."""
    return [_readable(_as_said(each)) for each in messages if not _is_blank_system(each)]


def _readable(message: BaseMessage) -> BaseMessage:
    if isinstance(message.content, str):
        return message
    blocks = [_mention("a picture") if has_picture([each]) else each for each in message.content]
    if not _can_read(message, blocks):
        unseen = _mention("an attachment that you can't see")
        blocks = [each if _can_read(message, [each]) else unseen for each in blocks]
        if not _can_read(message, blocks):  # they are too much together
            blocks = [str(message.text), unseen]
    return message.model_copy(update={"content": blocks})


def _mention(what: str) -> Json:
    return {"type": "text", "text": f"({what})"}


def _can_read(message: BaseMessage, blocks: list[Any]) -> bool:
    try:
        read_messages([message.model_copy(update={"content": blocks})])
    except InputError:
        return False
    return True


def case_of(fields: CaseFields, then: Sequence[BaseMessage], **more: Any) -> Json:
    """The arguments of a `Case`, whose messages go on with these."""
    given: Json = {name: value for name, value in fields.items() if name != "earlier_turns"}
    if "messages" in fields:
        given["messages"] = [*messages_from_dict(fields["messages"]), *readable(then)]
    return given | more


def shorter_context(fields: CaseFields) -> str | None:
    if "earlier_turns" not in fields:
        return None
    (start, end), context = fields["earlier_turns"], fields["context"] or ""
    return (context[:start] + context[end:]).strip()


def results_in(messages: Sequence[BaseMessage]) -> list[str]:
    # LangChain's error for a malformed call repeats its arguments, which are the author's words.
    return [_BAD_CALL.sub(r"\1.", result) for result in _whole_results_in(messages)]


def _whole_results_in(messages: Sequence[BaseMessage]) -> list[str]:
    return [
        fix_surrogates(f"tool {each.name or 'result'}: {each.text}")
        for each in messages
        if isinstance(each, ToolMessage) and not is_echo({"role": "tool", "content": each.text})
    ]


def joined(*parts: str | None) -> str | None:
    return fix_surrogates("\n\n".join(filter(None, parts))) or None


def _is_system(message: BaseMessage) -> bool:
    return message.type == "system" and bool(message.text.strip())


def _is_blank_system(message: BaseMessage) -> bool:
    return message.type == "system" and not _is_system(message)


def _as_said(message: BaseMessage) -> BaseMessage:
    return AIMessage(message.content) if is_summary(message) else message


def _as_text(message: BaseMessage) -> BaseMessage:
    return (HumanMessage if message.type == "human" else AIMessage)(str(message.text))


def pictures_in(messages: Sequence[BaseMessage]) -> list[str]:
    """Those that the user and the tools showed."""
    blocks: list[Any] = []
    for message in messages:
        if isinstance(message, ToolMessage):  # whose records may have a `type` too
            blocks += [
                block
                for block in message.content
                if isinstance(block, dict) and has_picture([block])
            ]
        elif isinstance(message, HumanMessage) and isinstance(message.content, list):
            blocks += [block for block in message.content_blocks if block["type"] == "image"]
    return within_limits(map(read_embedded, blocks))


def within_limits(pictures: Iterable[Image | str]) -> list[str]:
    """Too many, or one that we can't read, must not stop the turn. They become a missing picture,
    on which no model rules."""
    try:
        return [image.url for image in read_images(list(dict.fromkeys(pictures)))]
    except InputError:
        return [f"sha256:{'0' * 64}"]
