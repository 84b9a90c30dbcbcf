"""Deliberate: each juror answers the others' positions, then holds or flips."""

from langgraph.graph import END, START

from jurygraph.core.errors import Failure
from jurygraph.core.values import Json, digest
from jurygraph.deliberation.checking import checked_response
from jurygraph.deliberation.forms import response_form
from jurygraph.deliberation.positions import masker, position_of
from jurygraph.deliberation.prompts import response_prompt
from jurygraph.deliberation.record import Frame, Juror
from jurygraph.deliberation.rounds import (
    JUROR_NODES,
    RoundState,
    emit_finished,
    round_graph,
    with_error,
)
from jurygraph.deliberation.setup import Setup
from jurygraph.deliberation.state import Shared
from jurygraph.deliberation.step import Step, node
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.graphs import Graph


class _OpenView(Shared):
    jurors: list[Json]


def deliberate(setup: Setup) -> Graph:
    graph = round_graph(setup, _OpenView, _respond, _close)
    graph.add_conditional_edges(START, node(setup, _without_error), list(JUROR_NODES.values()))
    graph.add_edge("close", END)
    return graph.compile(name="deliberate")


async def _without_error(state: RoundState, step: Step) -> list[str]:
    step.emit("round_started", round=step.rounds + 1)
    jurors = [Juror.of(each) for each in state["jurors"]]
    return [JUROR_NODES[juror.seat] for juror in jurors if not juror.error]


async def _respond(state: _OpenView, step: Step, seat: int) -> Juror:
    frame, jurors = Frame.of(state["frame"]), [Juror.of(each) for each in state["jurors"]]
    juror, mask = jurors[seat - 1], masker(frame, jurors)
    others = [position_of(each, mask) for each in jurors if each.opinion and each is not juror]
    # A hash shuffles alike in every process, so a resumed run sends the same prompt.
    others.sort(key=lambda each: digest(frame.asked, step.rounds, seat, each.without_quotes))
    labels = [label for n, position in enumerate(others, 1) for label in position.labelled(n)]
    quotes = step.checks_quotes(frame)
    messages = response_prompt(
        frame,
        juror.model_copy(update={"concern": mask(juror.concern)}),
        step.setup.lenses,
        position_of(juror, mask).show(),
        [position.show(number) for number, position in enumerate(others, 1)],
        quotes=quotes,
    )
    form = response_form(frame, labels, quotes=quotes)
    try:
        response, usage, model = await step.ask_juror(juror, messages, form)
    except Failure as failure:
        juror = with_error(juror, failure)
    else:
        if model != juror.model:
            response = response.model_copy(update={"model": model})
        response = await in_thread(checked_response, response, frame, juror, others, quotes)
        responses = [*juror.responses, response]
        juror = juror.model_copy(update={"responses": responses, "usage": juror.usage + usage})
    emit_finished(step, juror, step.rounds + 1)
    return juror


async def _close(state: RoundState, step: Step) -> RoundState:
    # A juror that was lost in an earlier round has no turn in this one.
    before = enumerate(state["jurors"], 1)
    jurors = [state["turns"].get(str(seat), juror) for seat, juror in before]
    return {"jurors": jurors, "rounds": step.rounds + 1}
