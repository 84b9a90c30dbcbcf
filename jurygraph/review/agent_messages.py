"""What the middleware reads in an agent's messages, adds to them and keeps out of them."""

import uuid
from collections.abc import Sequence

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    messages_from_dict,
)

from jurygraph.review.agent_turn import AgentTurn, State, state_of
from jurygraph.review.conversation import Background, background_of, revision_messages
from jurygraph.review.turn import last_feedback

_STAND_IN = "jurygraph-held-"


def stand_in() -> AIMessage:
    """Takes a held answer's place. Other middleware would otherwise act on an old message again."""
    return AIMessage("", id=f"{_STAND_IN}{uuid.uuid4()}")


def stand_in_removals(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [
        RemoveMessage(each.id) for each in messages if each.id and each.id.startswith(_STAND_IN)
    ]


def held_messages(turn: AgentTurn) -> list[BaseMessage]:
    return messages_from_dict(turn["held"] or [])


def background(turn: AgentTurn, messages: Sequence[BaseMessage]) -> Background:
    return background_of([SystemMessage(turn.get("system", "")), *messages])


def with_feedback(turn: AgentTurn, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The rejected draft and its feedback, where they would stand had the user seen them."""
    at = _place_of_draft(turn, messages)
    return [*messages[:at], *revision_messages(turn["answer"], last_feedback(turn)), *messages[at:]]


def is_unanswered(turn: AgentTurn, messages: Sequence[BaseMessage]) -> bool:
    """Other middleware ended the turn before the model's say. What is held is an earlier turn's."""
    if turn["held"]:
        since = messages[_place_of_draft(turn, messages) :]
        return any(isinstance(message, HumanMessage) for message in since)
    return state_of(turn) is State.CLOSED or not messages or isinstance(messages[-1], HumanMessage)


def without_text(message: BaseMessage) -> BaseMessage:
    if isinstance(message, ToolMessage):
        return message
    blocks = message.content if isinstance(message.content, list) else []
    kept = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    return message.model_copy(update={"content": kept or ""})


def _place_of_draft(turn: AgentTurn, messages: Sequence[BaseMessage]) -> int:
    """At the end, if other middleware has removed the message that it followed."""
    ids = [message.id for message in messages]
    return ids.index(turn["after"]) + 1 if turn["after"] in ids else len(ids)
