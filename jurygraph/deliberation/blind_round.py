"""Blind round: every juror gives an opinion at once, and none can see another's."""

from typing import cast

from langgraph.graph import END, START

from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json, digest
from jurygraph.deliberation.checking import checked_opinion
from jurygraph.deliberation.forms import opinion_form
from jurygraph.deliberation.investigation import Investigation, without_secrets
from jurygraph.deliberation.prompts import opinion_prompt
from jurygraph.deliberation.record import Frame, Juror
from jurygraph.deliberation.rounds import (
    JUROR_NODES,
    RoundState,
    emit_finished,
    round_graph,
    with_error,
)
from jurygraph.deliberation.seating import Profile, private_evidence
from jurygraph.deliberation.setup import Setup
from jurygraph.deliberation.state import Shared
from jurygraph.deliberation.step import Step, node
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.graphs import Graph


class _BlindView(Shared):
    """No key here ever holds an opinion or a tool's result, on a first try, a retry or a resume."""

    panel: list[Json]


def blind_round(setup: Setup) -> Graph:
    jurors = list(JUROR_NODES.values())
    graph = round_graph(setup, _BlindView, _give_opinion, _close)
    graph.add_conditional_edges(START, node(setup, _without_opinion), jurors)
    graph.add_conditional_edges("close", node(setup, _end_or_retry), [*jurors, END])
    return graph.compile(name="blind_round")


async def _without_opinion(state: RoundState, step: Step) -> list[str]:
    claims = cast(list[Profile], state["panel"])
    private_evidence(claims, state["frame"]["evidence"])  # again, as the frame may be edited
    step.emit("round_started", round=0)
    spoken = [Juror.of(each) for each in state.get("turns", {}).values()]
    done = {juror.seat for juror in spoken if juror.opinion}
    seats = range(1, len(state["panel"]) + 1)
    return [JUROR_NODES[seat] for seat in seats if seat not in done]


async def _end_or_retry(state: RoundState, step: Step) -> list[str]:
    return [END] if state["jurors"] else await _without_opinion(state, step)


async def _give_opinion(state: _BlindView, step: Step, seat: int) -> Juror:
    frame, juror = Frame.of(state["frame"]), Juror.of(state["panel"][seat - 1])
    setup, quotes = step.setup, step.checks_quotes(frame)
    messages = opinion_prompt(frame, juror, setup.lenses, quotes=quotes, tools=setup.investigates)
    form, investigation = opinion_form(frame, quotes=quotes), Investigation(step, juror)
    try:
        if setup.investigates:
            opinion, usage, model = await investigation.run(messages, form)
        else:
            opinion, usage, model = await step.ask_juror(juror, messages, form)
    except Failure as failure:
        juror = with_error(juror, failure)
    else:
        if quotes:
            informed = juror.model_copy(update={"lookups": investigation.lookups})
            opinion = await in_thread(checked_opinion, opinion, frame, informed)
        juror = juror.model_copy(update={"opinion": opinion, "usage": usage, "model": model})
    juror = juror.model_copy(update={"lookups": without_secrets(investigation.lookups)})
    emit_finished(step, juror, 0)
    return juror


async def _close(state: RoundState, step: Step) -> RoundState:
    seats = range(1, len(state["panel"]) + 1)
    jurors = [Juror.of(state["turns"][str(seat)]) for seat in seats]
    causes = [juror.error for juror in jurors if juror.error]
    too_long = [cause for cause in causes if cause.kind == "too_long"]
    if len(causes) < len(jurors) and not too_long:
        return {"jurors": [each.to_dict() for each in jurors], "voted_on": digest(state["frame"])}
    if not state.get("heard_now"):
        return {"jurors": []}  # the run was resumed, so those who were lost are asked again

    what = "A juror couldn't read the case" if too_long else "Every juror was lost"
    causes = too_long or causes
    message = " ".join(dict.fromkeys(cause.message for cause in causes))
    failure = Failure(causes[0].kind, message, usage=sum((each.usage for each in jurors), Usage()))
    raise step.give_up(what, failure, spent_before=Usage.of(state["usage"]))
