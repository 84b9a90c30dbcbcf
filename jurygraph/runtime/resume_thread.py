"""Resuming a thread that is our graph's own, with `None` or a `Command` as its input."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START
from langgraph.types import Command

from jurygraph.core.errors import RefusedResume
from jurygraph.core.values import Json, plain
from jurygraph.runtime import internals
from jurygraph.runtime.checkpoints import (
    ANSWER,
    Checkpoints,
    addressed,
    already_answered,
    open_questions,
    questions,
    values_of,
    written,
)
from jurygraph.runtime.stamps import STANDING_KEY, Stamp, Standing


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
    saved = await stamp.to_resume_from(checkpoints, saved, config)
    state, command = values_of(saved), given or Command()
    update = internals.update_of(command)
    if edited := stamp.after_edits([*await checkpoints.since_last_step(saved), update]):
        return edited
    edits = stamp.given_in(update)
    if START in state:  # it has its input, which would overwrite an edit, and is yet to open it
        return stamp.given_in(state[START]) | edits if edits else given
    request = stamp.given_in(state) | edits
    if request and not stamp.is_about(state, request, config):
        return request

    late = await _late_answers(checkpoints, stamp, saved, command.resume, config)
    if late is None and command.resume is not None:
        await _check_answer(checkpoints, saved, command.resume, bool(state.get(stamp.result)))
    if not (late or stamp.is_to_rejudge(state, config)):
        return given
    standing = await stamp.standing(checkpoints, saved, config, _on_files(stamp, saved))
    config["configurable"][STANDING_KEY] = Standing((late or {}) | standing.votes)
    return request


def _on_files(stamp: Stamp, saved: CheckpointTuple) -> Sequence[str]:
    """The seats that may have read a workspace. Only a node has noted how its files were."""
    return stamp.seats if stamp.workspace(values_of(saved)) else ()


async def _late_answers(
    checkpoints: Checkpoints,
    stamp: Stamp,
    saved: CheckpointTuple,
    resume: Any,
    config: RunnableConfig,
) -> dict[tuple[str, ...], Json] | None:
    """The votes that stand, if the answers are by ids from before the run was taken over. They are
    empty if it had those answers already, and None for any other answers."""
    if not (stamp.rejudging and isinstance(resume, dict)):
        return None
    old: CheckpointTuple | None = saved
    unknown, has_other_answers = resume.keys() - questions(saved), False
    while unknown and old and not unknown & questions(old):
        has_other_answers |= bool(written(old, ANSWER) or resume.keys() & questions(old))
        old = await checkpoints.load(old.parent_config)
    if old is None or values_of(old).get("stamp") == values_of(saved).get("stamp"):
        return None
    if not stamp.takes_over(old, values_of(saved), config):
        return None
    answers = addressed(old, by_id=resume)
    is_new = bool(answers.keys() - dict(written(old, ANSWER)).keys())
    if is_new and (has_other_answers or values_of(saved).get(stamp.result)):
        raise RefusedResume(
            "This question has had another id since the jury changed, and may be answered already. "
            "Read the open questions again."
        )
    await checkpoints.claim(old, answers)
    if not is_new:
        return None if resume.keys() & questions(saved) else {}
    return (await stamp.standing(checkpoints, old, config, _on_files(stamp, old))).votes


async def _check_answer(
    checkpoints: Checkpoints, saved: CheckpointTuple, resume: Any, has_ended: bool
) -> None:
    asking = await _latest_that_asked(checkpoints, saved)
    if asking is None:
        return
    is_by_id = internals.is_by_id(resume)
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
