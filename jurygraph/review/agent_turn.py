"""The states of an agent's turn under review. Only the functions here change the state.

    transition       from                              to
    start            (a new request)                   DRAFTING
    model_replied    any                               DRAFTING
    hold             DRAFTING                          AWAITING_REVIEW
    reviewed         AWAITING_REVIEW                   REVIEWED
    fail_revision    DRAFTING                          REVISION_FAILED
    send_back        those three                       DRAFTING
    conclude         those three                       READY_TO_RELEASE
    release          READY_TO_RELEASE                  RELEASED
    close            any                               CLOSED

Other middleware may end the turn, or send the agent back to its model, in any state.
"""

from enum import StrEnum

from jurygraph.core.values import Json
from jurygraph.review.cases import Asked, CaseFields
from jurygraph.review.turn import Turn, new_turn


class State(StrEnum):
    """The values are stored in checkpoints, as plain strings."""

    DRAFTING = "draft"
    AWAITING_REVIEW = "review"
    REVIEWED = "reviewed"
    REVISION_FAILED = "failure"
    READY_TO_RELEASE = "release"
    RELEASED = "released"
    CLOSED = "nothing"


class AgentTurn(Turn, total=False):
    due: str
    """The `State`."""
    system: str
    """The agent's system prompt, which isn't among its messages."""
    asked: Asked
    """A turn that 0.1.0 began has none."""
    is_roster_due: bool
    thread: str
    """A hash of the agent's messages when `case` was made, which tells if they are edited. It is
    empty while the model is calling tools."""
    guarded: list[str]
    """For a `ToolGuard`: the ids of the latest calls that its judges are to pass."""
    guarded_tools: list[str]
    """Those that it guarded when the calls were made."""
    unjudged: str
    """The id of an answer that other middleware gave in the model's place."""
    held: list[Json] | None
    """The latest draft's messages, which the user hasn't seen."""
    after: str | None
    """The id of the message that they follow."""
    cause: str | None
    """Why the revision failed, or None if it was blank."""
    reviewed: Json
    """The result, until it is released with the answer."""
    unedited: dict[str, str | list[str | Json]]
    """By message id, this revision's tool calls as the model wrote them, with its thinking."""
    refused_thinking: str
    """The id of the last message whose thinking the provider refused. It outlasts the turn."""


def state_of(turn: AgentTurn) -> State:
    return State(turn["due"])


def start(earlier: AgentTurn | None) -> AgentTurn:
    new = AgentTurn(due=State.DRAFTING.value, held=None, asked=Asked(), is_roster_due=True)
    if earlier and "refused_thinking" in earlier:
        new["refused_thinking"] = earlier["refused_thinking"]
    return {**new_turn(CaseFields()), **new}


def model_replied(turn: AgentTurn, *, system: str, asked: Asked) -> AgentTurn:
    return {**turn, "due": State.DRAFTING.value, "system": system, "asked": asked}


def hold(turn: AgentTurn, *, answer: str, held: list[Json], after: str | None) -> AgentTurn:
    draft: AgentTurn = {"answer": answer, "held": held, "after": after}
    return {**turn, **draft, "unedited": {}, "due": State.AWAITING_REVIEW.value}


def reviewed(turn: AgentTurn) -> AgentTurn:
    return {**turn, "due": State.REVIEWED.value}


def fail_revision(turn: AgentTurn, *, cause: str | None) -> AgentTurn:
    return {**turn, "due": State.REVISION_FAILED.value, "cause": cause}


def send_back(turn: AgentTurn) -> AgentTurn:
    return {**turn, "due": State.DRAFTING.value}


def conclude(turn: AgentTurn, *, reviewed: Json) -> AgentTurn:
    return {**turn, "due": State.READY_TO_RELEASE.value, "reviewed": reviewed}


def release(turn: AgentTurn) -> AgentTurn:
    return _emptied(turn, State.RELEASED)


def close(turn: AgentTurn) -> AgentTurn:
    return _emptied(turn, State.CLOSED)


def _emptied(turn: AgentTurn, state: State) -> AgentTurn:
    """The roster stays: if other middleware asks the model again, that answer is reviewed too."""
    return {**start(turn), "roster": turn["roster"], "is_roster_due": False, "due": state.value}
