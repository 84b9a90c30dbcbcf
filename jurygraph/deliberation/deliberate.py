"""Deliberate: each juror answers the others' positions, then holds or flips."""

import re
from collections.abc import Mapping

from langgraph.graph import START

from jurygraph.core.errors import Failure
from jurygraph.core.values import Json, digest
from jurygraph.deliberation.ballots import is_filler
from jurygraph.deliberation.chamber import Chamber
from jurygraph.deliberation.forms import response_form
from jurygraph.deliberation.positions import masker, position_of, words_of
from jurygraph.deliberation.prompts import response_prompt
from jurygraph.deliberation.record import Frame, Juror
from jurygraph.deliberation.rounds import NODES, Brief, announce, lose, round_graph
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.nodes import Node

# A label opens the citation or an item of it, or is called one: "the test on 1B rows" has none.
_LABEL = re.compile(
    r"(?:^|[,;:(\[\"'*`]|\b(?:and|argument|by|label|point|position|see)s?)"
    r"[\s#]*(\d)\.?([a-z])\b(?!-\w)"
)
_FEWEST_QUOTED_WORDS = 4


class _Open(Brief):
    jurors: list[Json]


def deliberate(chamber: Chamber) -> Graph:
    async def those_left(state: Json, site: CallSite) -> list[str]:
        chamber.at(site).emit(state, "round_started", round=state["rounds"] + 1)
        return [NODES[juror["seat"]] for juror in state["jurors"] if not juror["error"]]

    graph = round_graph(chamber, _Open, _respond, _close)
    graph.add_conditional_edges(START, Node(those_left), list(NODES.values()))
    return graph.set_finish_point("close").compile(name="deliberate")


async def _respond(chamber: Chamber, state: Json, seat: int) -> Juror:
    frame, jurors = Frame.of(state["frame"]), [Juror.of(each) for each in state["jurors"]]
    juror, mask = jurors[seat - 1], masker(frame, jurors)
    others = [position_of(each, mask) for each in jurors if each.opinion and each is not juror]
    # A hash shuffles alike in every process, so a resumed run sends the same prompt.
    others.sort(key=lambda position: digest(frame.asked, state["rounds"], seat, position))
    arguments = {
        label: argument
        for number, position in enumerate(others, 1)
        for label, argument in position.labelled(number).items()
    }
    messages = response_prompt(
        frame,
        juror.model_copy(update={"concern": mask(juror.concern)}),
        chamber.lenses,
        position_of(juror, mask).show(),
        [position.show(number) for number, position in enumerate(others, 1)],
    )
    try:
        form = response_form(frame, list(arguments))
        response, usage = await chamber.ask_juror(state, juror, messages, form)
    except Failure as failure:
        return announce(chamber, state, lose(juror, failure), state["rounds"] + 1)
    cited = _find(response.cites or "", arguments)
    held = response.choice == juror.stances[-1].choice
    earned = None if held else cited is not None and not is_filler(response.reason)
    responses = [*juror.responses, response.model_copy(update={"cited": cited, "earned": earned})]
    juror = juror.model_copy(update={"responses": responses, "usage": juror.usage + usage})
    return announce(chamber, state, juror, state["rounds"] + 1)


def _find(citation: str, arguments: Mapping[str, str]) -> str | None:
    """The argument that a citation points to, by its label or in its very words."""
    for number, letter in _LABEL.findall(citation.casefold()):
        if number + letter in arguments:
            return arguments[number + letter]
    quote = words_of(citation)
    for argument in arguments.values():
        said = words_of(argument)
        part, whole = sorted((quote, said), key=len)
        if part.strip() and (
            part == whole or (len(part.split()) >= _FEWEST_QUOTED_WORDS and part in whole)
        ):
            return argument
    return None


async def _close(chamber: Chamber, state: Json) -> Json:
    jurors = [state["turns"].get(str(juror["seat"]), juror) for juror in state["jurors"]]
    return {"jurors": jurors, "rounds": state["rounds"] + 1}
