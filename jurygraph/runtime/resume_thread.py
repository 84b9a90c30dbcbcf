"""Resuming a thread that is our graph's own, with `None` or a `Command` as its input."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START
from langgraph.types import Command

from jurygraph.core.values import Json, plain
from jurygraph.runtime import internals
from jurygraph.runtime.checkpoints import (
    ANSWER,
    Checkpoints,
    addressed,
    already_answered,
    open_questions,
    questions,
    written,
)
from jurygraph.runtime.stamps import STANDING_KEY, Stamp


async def input_to_resume_with(
    checkpoints: Checkpoints, stamp: Stamp, given: Command[Any] | None, config: RunnableConfig
) -> Json | Command[Any] | None:
    """What was given, or the input for a new start: if that was edited, or the jury has changed.

    The votes that stand in the second case go into the config.
    """
    checkpoint_id = config["configurable"].get("checkpoint_id")
    saved = await checkpoints.load(checkpoints.address("", checkpoint_id))
    if saved is None:
        return given
    state, command = saved.checkpoint["channel_values"], given or Command()
    edits = stamp.given_in(internals.update_of(command))
    if START in state and not edits:  # it has its input, and is yet to open it
        return given
    request = stamp.given_in(state) | edits
    if request and not stamp.is_about(state, request, config):
        return request
    if command.resume is not None:
        await _check_answer(checkpoints, saved, command.resume, bool(state.get(stamp.result)))
    if stamp.is_to_rejudge(state, config):
        config["configurable"][STANDING_KEY] = await stamp.standing(checkpoints, saved, config)
        return request
    return given


async def _check_answer(
    checkpoints: Checkpoints, saved: CheckpointTuple, resume: Any, has_ended: bool
) -> None:
    asking = await _latest_that_asked(checkpoints, saved)
    if asking is None:
        return
    is_by_id = isinstance(resume, dict) and bool(resume.keys() & questions(asking))
    if asking is saved and open_questions(saved):
        by_id, bare = (resume, None) if is_by_id else ({}, resume)
        await checkpoints.claim(saved, addressed(saved, by_id=by_id, bare=bare))
        return
    # The run has moved on. To repeat one's answer after a crash is fine.
    earlier = [answer for _, answer in written(asking, ANSWER)]
    answers = resume.values() if is_by_id else [resume]
    is_new = any(plain(answer) not in earlier for answer in answers)
    if is_new and (earlier or has_ended):
        raise already_answered()


async def _latest_that_asked(
    checkpoints: Checkpoints, saved: CheckpointTuple | None
) -> CheckpointTuple | None:
    while saved and not questions(saved):
        if saved.metadata.get("source") == "input":  # anything before it is another run's
            return None
        saved = await checkpoints.load(saved.parent_config)
    return saved
