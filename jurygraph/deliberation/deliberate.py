"""Deliberate: each juror answers the others' positions, then holds or flips."""

import re
from collections.abc import Mapping

from langgraph.graph import END, START

from jurygraph.core.errors import Failure
from jurygraph.core.values import Json, digest
from jurygraph.deliberation.ballots import is_filler
from jurygraph.deliberation.forms import response_form
from jurygraph.deliberation.positions import masker, position_of, words_of
from jurygraph.deliberation.prompts import response_prompt
from jurygraph.deliberation.record import Frame, Juror, Response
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
from jurygraph.runtime.graphs import Graph

# A label opens the citation or an item of it, or is called one: "the test on 1B rows" has none.
_LABEL = re.compile(
    r"(?:^|[,;:(\[\"'*`]|\b(?:and|argument|by|label|point|position|see)s?)"
    r"[\s#]*(\d)\.?([a-z])\b(?!-\w)"
)
_FEWEST_QUOTED_WORDS = 4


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
    others.sort(key=lambda position: digest(frame.asked, step.rounds, seat, position))
    arguments: dict[str, str] = {}
    for number, position in enumerate(others, 1):
        arguments |= position.labelled(number)
    messages = response_prompt(
        frame,
        juror.model_copy(update={"concern": mask(juror.concern)}),
        step.setup.lenses,
        position_of(juror, mask).show(),
        [position.show(number) for number, position in enumerate(others, 1)],
    )
    form = response_form(frame, list(arguments))
    try:
        response, usage, model = await step.ask_juror(juror, messages, form)
    except Failure as failure:
        juror = with_error(juror, failure)
    else:
        if model != juror.model:
            response = response.model_copy(update={"model": model})
        responses = [*juror.responses, _with_citation_checked(response, juror, arguments)]
        juror = juror.model_copy(update={"responses": responses, "usage": juror.usage + usage})
    emit_finished(step, juror, step.rounds + 1)
    return juror


async def _close(state: RoundState, step: Step) -> RoundState:
    # A juror that was lost in an earlier round has no turn in this one.
    before = enumerate(state["jurors"], 1)
    jurors = [state["turns"].get(str(seat), juror) for seat, juror in before]
    return {"jurors": jurors, "rounds": step.rounds + 1}


def _with_citation_checked(
    response: Response, juror: Juror, arguments: Mapping[str, str]
) -> Response:
    """A flip is earned by a reason, and by citing an argument that another juror really made."""
    cited = _cited_argument(response.cites or "", arguments)
    earned = None
    if response.choice != juror.stances[-1].choice:
        earned = cited is not None and not is_filler(response.reason)
    return response.model_copy(update={"cited": cited, "earned": earned})


def _cited_argument(citation: str, arguments: Mapping[str, str]) -> str | None:
    """The argument that a citation points to, by its label or in its very words."""
    for number, letter in _LABEL.findall(citation.casefold()):
        if number + letter in arguments:
            return arguments[number + letter]
    quote = words_of(citation)
    for argument in arguments.values():
        part, whole = sorted((quote, words_of(argument)), key=len)
        is_excerpt = len(part.split()) >= _FEWEST_QUOTED_WORDS and part in whole
        if part.strip() and (part == whole or is_excerpt):
            return argument
    return None
