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

from jurygraph.core.values import Json, digest, fix_surrogates, plain
from jurygraph.review import agent_turn
from jurygraph.review.agent_turn import AgentTurn, State, state_of
from jurygraph.review.cases import CaseFields, as_in_format_1, asked_in, fields_of, results_in
from jurygraph.review.conversation import as_json, last_request_at, revision_messages
from jurygraph.review.thinking import has_thinking, without_thinking
from jurygraph.review.turn import to_fix

_STAND_IN = "jurygraph-held-"
_REVISION = "jurygraph-revision-"


def stand_in() -> AIMessage:
    """Takes a held answer's place. Other middleware would otherwise act on an old message again."""
    return AIMessage("", id=f"{_STAND_IN}{uuid.uuid4()}")


def stand_in_removals(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [RemoveMessage(str(each.id)) for each in messages if _has_id(each, _STAND_IN)]


def without_stand_ins(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [each for each in messages if not _has_id(each, _STAND_IN)]


def _has_id(message: BaseMessage, *starts: str) -> bool:
    return (message.id or "").startswith(starts)


def ends_with_an_answer(messages: Sequence[BaseMessage]) -> bool:
    return bool(messages) and messages[-1].type != "human" and not _has_id(messages[-1], _STAND_IN)


def as_held(messages: Sequence[BaseMessage]) -> list[Json]:
    """As JSON, which would spoil thinking that is encrypted as bytes."""
    intact = [
        each if plain(each.content) == each.content else without_thinking(each) for each in messages
    ]
    return as_json(intact)


def held_messages(turn: AgentTurn) -> list[BaseMessage]:
    """A revision followed feedback that is gone, and an earlier draft may now follow tool calls."""
    held = messages_from_dict(turn["held"] or [])
    bare = [without_thinking(each) for each in held] if turn["revisions"] else held
    is_empty = not any(each.content for each in bare)  # which Gemini would refuse ever after
    return held if is_empty else bare


def as_filtered(sent: Sequence[BaseMessage], thread: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Without a reminder that other middleware has added after the request, in the user's name."""
    at, ids = last_request_at(thread), [each.id for each in sent]
    if at is None or thread[at].id is None or thread[at].id not in ids:
        return list(sent)
    end = ids.index(thread[at].id) + 1
    return [*sent[:end], *(each for each in sent[end:] if each.type != "human")]


def having_seen(
    turn: AgentTurn, system: SystemMessage | None, sent: Sequence[BaseMessage]
) -> AgentTurn:
    prompt = fix_surrogates(str(system.text)) if system else ""
    asked = asked_in(_the_threads_own(sent), turn.get("asked"))
    return agent_turn.model_replied(turn, system=prompt, asked=asked)


def fields_in(
    turn: AgentTurn, messages: Sequence[BaseMessage], *, whole: bool = False
) -> CaseFields:
    """For an answer that follows these messages."""
    shown = [SystemMessage(turn.get("system", "")), *_the_threads_own(messages)]
    if "asked" not in turn:
        return as_in_format_1(shown)
    return fields_of(shown, turn["asked"], whole=whole)


def fields_for(
    turn: AgentTurn, messages: Sequence[BaseMessage], *, whole: bool, held: bool = False
) -> CaseFields:
    """For the answer that the thread ends with, or that is `held`. Those from the model's call
    stand, unless the messages have been edited since, as during a pause."""
    end = len(messages)
    if not held:  # a structured answer is a call and its echo
        end -= 2 if messages[-1].type == "tool" and not results_in(messages[-1:]) else 1
    if turn.get("thread") == key_of(messages[:end]):
        return turn["case"]
    if turn.get("thread") == "" and not whole:  # no model wrote it, and no filter had the thread
        return fields_in(turn, [])
    return fields_in(turn, messages[:end], whole=whole)


def key_of(messages: Sequence[BaseMessage]) -> str:
    return digest(plain([each.content for each in without_stand_ins(messages)]))


def _the_threads_own(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """A background review may sit inside one that revises, and so see its feedback."""
    return [each for each in messages if not _has_id(each, _STAND_IN, _REVISION)]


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
    revision = revision_messages(turn["answer"], to_fix(turn["rounds"][-1]))
    for message in revision:
        message.id = f"{_REVISION}{message.type}"
    return [*messages[:at], *revision, *since]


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
    return without_thinking(without_words(message))


def without_words(message: BaseMessage) -> BaseMessage:
    if isinstance(message, ToolMessage):
        return message
    blocks = message.content if isinstance(message.content, list) else []
    kept = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    return message.model_copy(update={"content": kept or ""})


def _place_of_draft(turn: AgentTurn, messages: Sequence[BaseMessage]) -> int:
    """At the end, if other middleware has removed the message that it followed."""
    ids = [message.id for message in messages]
    return ids.index(turn["after"]) + 1 if turn["after"] in ids else len(ids)
