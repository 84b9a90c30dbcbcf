"""The request that puts a framed question to the jury again, after `reconsider` or an edit."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.constants import START

from jurygraph.core.values import Json, digest
from jurygraph.deliberation.record import Earlier, Frame, Juror
from jurygraph.deliberation.request import (
    CONVERSATION,
    INPUTS,
    Basis,
    read_request,
    with_more_evidence,
)


def request_again(
    frame: Frame, jurors: Sequence[Juror], decision: Json | None, evidence: object
) -> Json:
    """The same frame and jurors, with this evidence added to the old."""
    merged, earlier = with_more_evidence(frame.evidence, evidence), None
    if decision:
        seen = decision["record"]["frame"]["evidence"]
        new = [name for name, text in merged.items() if seen.get(name) != text]
        earlier = Earlier(choice=decision["choice"], confidence=decision["confidence"], added=new)
    basis = Basis(
        **frame.model_dump(include={"question", "leading", "clarification", "reading"}),
        earlier=earlier,
        jurors=[
            juror.model_dump(include={"role", "persona", "lens", "concern", "evidence"})
            for juror in jurors
        ],
    )
    given = {"question": frame.asked, "options": frame.options, "rubric": frame.rubric}
    return {**given, "evidence": merged, "reconsiders": basis.to_dict()}


def request_after_edits(states: Sequence[Json]) -> Json | None:
    """What a thread is to start anew with, if it was edited.

    `states` are its last checkpoint before any edit, and then what it held after each one. An
    input key lasts for one step, so a second edit would wipe out the first.
    """
    before, state = states[0], {key: value for each in states for key, value in each.items()}
    edits = [edit for edit in map(_given_in, states[1:]) if edit and edit != _given_in(before)]
    if opening := before.get(START) or _given_in(before):  # it has not been framed yet
        return _edited(opening, edits) if edits else None
    if not (state.get("frame") and (edits or has_another_frame(state))):
        return None

    frame, ask = Frame.of(state["frame"]), state.get("ask")
    fixed = ask or state["frame"]
    was = {key: fixed[key] for key in ("options", "rubric")}
    was |= {"question": frame.asked, "evidence": frame.evidence, "clarify": bool(ask)}
    request = _edited(was, edits)
    if request["question"] != frame.asked:
        evidence = dict(frame.evidence)
        if isinstance(request["question"], list):
            evidence.pop(CONVERSATION, None)
        # The old question's options and rubric may have been the foreman's.
        return _edited((was if ask else {"clarify": False}) | {"evidence": evidence}, edits)
    if ask:
        return request
    request = dict(read_request(request))
    changes: Json = {"rubric": request["rubric"] or frame.rubric}
    if request["options"] not in ([], frame.options):  # the restated question may name the old
        options = request["options"]
        changes |= {"options": options, "leading": options[0], "question": frame.asked}
    jurors = [Juror.of(each) for each in state.get("panel", ())]
    frame = frame.model_copy(update=changes)
    return request_again(frame, jurors, state.get("decision"), request["evidence"])


def has_another_frame(state: Mapping[str, Any]) -> bool:
    """Whether the frame was edited after the jurors had voted on it."""
    return bool(state.get("voted_on")) and state["voted_on"] != digest(state["frame"])


def _given_in(state: Json) -> Json:
    return {key: state[key] for key in (*INPUTS, "clarify") if key in state}


def _edited(request: Json, edits: Sequence[Json]) -> Json:
    for edit in edits:
        evidence = with_more_evidence(request.get("evidence"), edit.get("evidence"))
        if edit.get("question", request.get("question")) != request.get("question"):
            request = {key: value for key, value in request.items() if key != "reconsiders"}
        request = request | edit | {"evidence": evidence}
    return request
