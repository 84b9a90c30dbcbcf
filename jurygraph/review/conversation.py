"""A request and its conversation, as the author and the judges are shown them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.case_input import read_images
from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.core.images import read_embedded
from jurygraph.core.message_blocks import has_picture
from jurygraph.core.values import Json, fix_surrogates, plain
from jurygraph.models.sections import sections
from jurygraph.review.thinking import without_thinking

Request = str | Sequence[Any]
"""A string, or a conversation in any of LangChain's forms that ends with the user's message."""

_RECENT = 10
_SPEAKERS = {"system": "system", "human": "user", "ai": "assistant"}


class Background(TypedDict, total=False):
    """The fields of a case that judges get beside the answer."""

    input: str | None
    context: str | None
    images: list[str]


def read_request(request: object) -> str | list[Json]:
    """The request, checked, as plain JSON."""
    if isinstance(request, str):
        return fix_surrogates(check("The request", request, NonBlank))
    try:
        messages = convert_to_messages(request) if isinstance(request, list | tuple) else []
        written = convert_to_openai_messages(messages)
    except (KeyError, NotImplementedError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"A message of the request can't be read: {cause:.200}") from None
    if not (messages and isinstance(messages[-1], HumanMessage)):
        raise InputError(
            "A request is a text, or a list of messages that ends with the user's, "
            f"not {request!r:.80}."
        )
    if isinstance(said := messages[-1].content, str) and not said.strip():
        raise InputError("The request's last message is blank.")
    return list(plain(written))


def messages_of(request: Request) -> list[BaseMessage]:
    """Without thinking, as the stored form of a request changes the blocks before it."""
    messages = convert_to_messages([request] if isinstance(request, str) else request)
    return [without_thinking(message) for message in messages]


def background_of(messages: Sequence[BaseMessage]) -> Background:
    """The user's last message, and as its context what that may refer to."""
    asked = last_request_at(messages)
    split = len(messages) if asked is None else asked
    earlier = [each for each in messages[:split] if each.type in _SPEAKERS and each.text.strip()]
    shown = [each for each in earlier[:-_RECENT] if each.type == "system"] + earlier[-_RECENT:]
    context = [f"{_SPEAKERS[each.type]}: {each.text}" for each in shown]
    background: Background = {
        "input": None if asked is None else fix_surrogates(str(messages[asked].text)),
        "context": joined(*context, findings(messages[split:])),
    }
    if images := _pictures(messages[max(split - _RECENT, 0) :]):
        background["images"] = images
    return background


def _pictures(messages: Sequence[BaseMessage]) -> list[str]:
    """Those that the user and the tools showed. One that we can't read must not stop the turn, so
    it becomes a missing picture, on which no model rules."""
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
    try:
        return [image.url for image in read_images(list(dict.fromkeys(map(read_embedded, blocks))))]
    except InputError:
        return [f"sha256:{'0' * 64}"]


def last_request_at(messages: Sequence[BaseMessage]) -> int | None:
    asked = [at for at, message in enumerate(messages) if isinstance(message, HumanMessage)]
    return asked[-1] if asked else None


def findings(messages: Sequence[BaseMessage]) -> str | None:
    """What the author's tools returned."""
    results = [each for each in messages if isinstance(each, ToolMessage)]
    return joined(*(f"tool {each.name or 'result'}: {each.text}" for each in results))


def joined(*parts: str | None) -> str | None:
    return fix_surrogates("\n\n".join(filter(None, parts))) or None


def answer_in(messages: Sequence[BaseMessage], structured: object = None) -> str:
    """An agent's answer as a string."""
    if structured is not None:
        return json.dumps(plain(structured), ensure_ascii=False)
    return fix_surrogates(str(messages[-1].text)) if messages else ""


def revision_messages(answer: str, feedback: Mapping[str, str]) -> list[BaseMessage]:
    """What follows the request when a conversation's author is to revise."""
    return [AIMessage(answer.strip() or "(nothing)"), HumanMessage(_revise(feedback))]


def revision_text(request: str, answer: str, feedback: Mapping[str, str]) -> str:
    return f"{request}\n\n{_revise(feedback, answer)}"


def _revise(feedback: Mapping[str, str], answer: str | None = None) -> str:
    said = "\n".join(f"{judge}: {words}" for judge, words in feedback.items())
    return (
        f"A review rejected your answer.\n{sections({'answer': answer, 'feedback': said})}\n"
        "Answer the request again, in full, and mend what the feedback found. The user has seen "
        "neither your answer nor the feedback, so mention neither."
    )
