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
    messages_to_dict,
)

from jurygraph.core.values import Json, plain
from jurygraph.review.agent_turn import AgentTurn, State, state_of
from jurygraph.review.conversation import Background, background_of, revision_messages
from jurygraph.review.thinking import has_thinking, without_thinking
from jurygraph.review.turn import last_feedback

_STAND_IN = "jurygraph-held-"


def stand_in() -> AIMessage:
    """Takes a held answer's place. Other middleware would otherwise act on an old message again."""
    return AIMessage("", id=f"{_STAND_IN}{uuid.uuid4()}")


def stand_in_removals(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [
        RemoveMessage(each.id) for each in messages if each.id and each.id.startswith(_STAND_IN)
    ]


def as_held(messages: Sequence[BaseMessage]) -> list[Json]:
    """As JSON, which would spoil thinking that is encrypted as bytes."""
    intact = [
        each if plain(each.content) == each.content else without_thinking(each) for each in messages
    ]
    return list(plain(messages_to_dict(intact)))


def held_messages(turn: AgentTurn) -> list[BaseMessage]:
    """A revision followed feedback that is gone, and an earlier draft may now follow tool calls."""
    held = messages_from_dict(turn["held"] or [])
    bare = [without_thinking(each) for each in held] if turn["revisions"] else held
    is_empty = not any(each.content for each in bare)  # which Gemini would refuse ever after
    return held if is_empty else bare


def background(turn: AgentTurn, messages: Sequence[BaseMessage]) -> Background:
    return background_of([SystemMessage(turn.get("system", "")), *messages])


def for_model(turn: AgentTurn, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """What one call is sent. None of the changes enters the agent's state."""
    sent = _with_feedback(turn, messages) if turn["rounds"] else list(messages)
    ids = [message.id for message in sent]
    refused = turn.get("refused_thinking", "")
    end = ids.index(refused) + 1 if refused in ids else 0
    return [*map(without_thinking, sent[:end]), *sent[end:]]


def _with_feedback(turn: AgentTurn, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The rejected draft and its feedback, where they would stand had the user seen them."""
    at, unedited = _place_of_draft(turn, messages), turn.get("unedited", {})
    since = [
        each.model_copy(update={"content": unedited[each.id]}) if each.id in unedited else each
        for each in messages[at:]
    ]
    return [*messages[:at], *revision_messages(turn["answer"], last_feedback(turn)), *since]


def keep_unedited(turn: AgentTurn, messages: Sequence[BaseMessage]) -> AgentTurn:
    """So that the model has its thinking for as long as it has the feedback before it."""
    written = {each.id: each.content for each in messages if each.id and has_thinking(each)}
    return {**turn, "unedited": turn.get("unedited", {}) | written}


def is_unanswered(turn: AgentTurn, messages: Sequence[BaseMessage]) -> bool:
    """Other middleware ended the turn before the model's say. What is held is an earlier turn's."""
    if turn["held"]:
        since = messages[_place_of_draft(turn, messages) :]
        return any(isinstance(message, HumanMessage) for message in since)
    return state_of(turn) is State.CLOSED or not messages or isinstance(messages[-1], HumanMessage)


def calls_alone(message: BaseMessage) -> BaseMessage:
    """What a revision says and thinks beside its tool calls is about the feedback."""
    if isinstance(message, ToolMessage):
        return message
    blocks = message.content if isinstance(message.content, list) else []
    kept = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    return without_thinking(message.model_copy(update={"content": kept or ""}))


def _place_of_draft(turn: AgentTurn, messages: Sequence[BaseMessage]) -> int:
    """At the end, if other middleware has removed the message that it followed."""
    ids = [message.id for message in messages]
    return ids.index(turn["after"]) + 1 if turn["after"] in ids else len(ids)
