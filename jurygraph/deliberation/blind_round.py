"""Blind round: every juror gives an opinion at once, and none can see another's."""

from langgraph.graph import END, START

from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json
from jurygraph.deliberation.chamber import Chamber
from jurygraph.deliberation.forms import opinion_form
from jurygraph.deliberation.prompts import opinion_prompt
from jurygraph.deliberation.record import Frame, Juror
from jurygraph.deliberation.rounds import NODES, Brief, announce, lose, round_graph
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.nodes import Node


class _Blind(Brief):
    """No key here ever holds an opinion, on a first try, a retry or a resume."""

    panel: list[Json]


def blind_round(chamber: Chamber) -> Graph:
    async def unheard(state: Json, site: CallSite) -> list[str]:
        chamber.at(site).emit(state, "round_started", round=0)
        heard = [turn["seat"] for turn in state.get("turns", {}).values() if turn["opinion"]]
        return [NODES[juror["seat"]] for juror in state["panel"] if juror["seat"] not in heard]

    async def end_or_retry(state: Json, site: CallSite) -> list[str]:
        return [END] if state["jurors"] else await unheard(state, site)

    graph = round_graph(chamber, _Blind, _opine, _close)
    graph.add_conditional_edges(START, Node(unheard), list(NODES.values()))
    graph.add_conditional_edges("close", Node(end_or_retry), [*NODES.values(), END])
    return graph.compile(name="blind_round")


async def _opine(chamber: Chamber, state: Json, seat: int) -> Juror:
    frame, juror = Frame.of(state["frame"]), Juror.of(state["panel"][seat - 1])
    messages = opinion_prompt(frame, juror, chamber.lenses)
    try:
        opinion, usage = await chamber.ask_juror(state, juror, messages, opinion_form(frame))
        juror = juror.model_copy(update={"opinion": opinion, "usage": usage})
    except Failure as failure:
        juror = lose(juror, failure)
    return announce(chamber, state, juror, 0)


async def _close(chamber: Chamber, state: Json) -> Json:
    jurors = [Juror.of(state["turns"][str(juror["seat"])]) for juror in state["panel"]]
    causes = [juror.error for juror in jurors if juror.error]
    too_long = [cause for cause in causes if cause.kind == "too_long"]
    if len(causes) < len(jurors) and not too_long:
        return {"jurors": [juror.to_dict() for juror in jurors]}
    if not state.get("heard_now"):
        return {"jurors": []}  # the run was resumed, so those who were lost are asked again
    causes = too_long or causes
    message = " ".join(dict.fromkeys(cause.message for cause in causes))
    failure = Failure(causes[0].kind, message, usage=sum((each.usage for each in jurors), Usage()))
    what = "A juror couldn't read the case" if too_long else "Every juror was lost"
    raise chamber.give_up(state, what, failure)
