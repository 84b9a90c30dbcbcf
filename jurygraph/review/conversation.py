"""A request and its conversation, as the author is shown them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    convert_to_messages,
    convert_to_openai_messages,
    messages_to_dict,
)

from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json, fix_surrogates, plain
from jurygraph.models.sections import sections
from jurygraph.review.thinking import without_thinking

Request = str | Sequence[Any]
"""A string, or a conversation in any of LangChain's forms that ends with the user's message."""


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


def as_json(messages: Sequence[BaseMessage]) -> list[Json]:
    return list(plain(messages_to_dict(messages)))


def last_request_at(messages: Sequence[BaseMessage]) -> int | None:
    for at in reversed(range(len(messages))):
        if isinstance(messages[at], HumanMessage) and not is_summary(messages[at]):
            return at
    return None


def is_summary(message: BaseMessage) -> bool:
    """LangChain's summary of a conversation is a user's message, but a model wrote it."""
    return message.additional_kwargs.get("lc_source") == "summarization"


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
