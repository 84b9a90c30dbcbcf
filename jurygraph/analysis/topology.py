"""A jury as a networkx graph: its shape, what a case can cost, and its longest chain of calls."""

from typing import TYPE_CHECKING, Any

from jurygraph.analysis.counting import Prices, prices, waves
from jurygraph.judges.base import Judge, call_range
from jurygraph.judges.function import FunctionJudge
from jurygraph.judges.llm.pairwise import PairwiseJudge
from jurygraph.juries.cascade import Cascade
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.runtime.place import Place
from jurygraph.voting.rules import Rules

if TYPE_CHECKING:
    from networkx import DiGraph

SeatPath = tuple[str, ...]


def tree(jury: Judge) -> "DiGraph[SeatPath]":
    """An edge from each judge to each of its seats.

    A node is a path of seat names, with its `judge`, its `place`, and its `fewest` and `most`
    model calls.
    """
    import networkx

    graph: DiGraph[SeatPath] = networkx.DiGraph()

    def add(judge: Judge, place: Place) -> Prices:
        graph.add_node(place.path, judge=judge, place=place)
        seats = {}
        for seat, member in judge.seats.items():
            path = (*place.path, seat)
            graph.add_edge(place.path, path)
            inner = judge._place_of(seat, place) if isinstance(judge, Composite) else Place(path)
            seats[seat] = add(member, inner)
        table = prices(judge, place, seats)
        # Splits, abstentions or errors can keep an outcome open until the last seat is heard.
        asked = [(*place.path, seat) for seat in _askable(judge)]
        most = call_range(judge)[1] + sum(graph.nodes[path]["most"] for path in asked)
        graph.add_node(place.path, fewest=min(table.values()), most=most)
        return table

    add(jury, Place())
    return graph


def _askable(judge: Judge) -> list[str]:
    """The seats that may be asked, in order. A policy can leave some out."""
    if isinstance(judge, Jury) and not isinstance(judge._rules, Rules):
        return judge._rules.policy.order
    return list(judge.seats)


def is_repeat(judge: Judge) -> bool:
    """Whether one and the same judge is in every seat, as in self-consistency."""
    seats = judge.seats.values()
    return isinstance(judge, Jury) and len(seats) > 1 and len(set(map(id, seats))) == 1


def shape(jury: Judge, graph: "DiGraph[SeatPath] | None" = None) -> dict[str, Any]:
    """The jury's tree as plain JSON. `graph` is its `tree`, if that is at hand.

    Each judge has `name`, `type`, `models`, `calls` (`fewest`, `most`) and `seats`. A jury adds
    `strategy`, `quorum`, `on_error` and `early_stop`, and gives its seats `weight` and `veto`
    unless a policy weighs them. A cascade gives its stages `stop_on`, which is None on the last.
    """
    nodes = (tree(jury) if graph is None else graph).nodes

    def describe(path: SeatPath, seating: dict[str, Any]) -> dict[str, Any]:
        judge, place = nodes[path]["judge"], nodes[path]["place"]
        rules = {}
        if isinstance(judge, Jury):
            settings = judge._rules.settings()
            has_quorum = isinstance(judge._rules, Rules) and judge._rules.strategy.needs_quorum
            rules = {
                "strategy": settings["strategy"],
                "quorum": settings["quorum"] if has_quorum else None,
                "on_error": settings.get("on_error", "unknown"),
                "early_stop": waves(judge, place),
            }
        return {
            "name": path[-1] if path else judge.name,
            "type": _type_of(judge),
            **seating,
            **rules,
            "models": list(dict.fromkeys(model.name for model in judge.called_models)),
            "calls": {key: nodes[path][key] for key in ("fewest", "most")},
            "seats": [describe((*path, seat), _seating(judge, seat)) for seat in judge.seats],
        }

    return describe((), {})


def _type_of(judge: Judge) -> str:
    if is_repeat(judge):
        return "repeat"
    return "python" if isinstance(judge, FunctionJudge) else Judge._derive_name(judge)


def _seating(judge: Judge, seat: str) -> dict[str, Any]:
    if isinstance(judge, Jury) and isinstance(judge._rules, Rules):
        return {"weight": judge._rules.weights[seat], "veto": seat in judge._rules.veto}
    if isinstance(judge, Cascade):
        return {"stop_on": None if seat == list(judge.seats)[-1] else judge._stop_on[seat]}
    return {}


def longest_chain(graph: "DiGraph[SeatPath]") -> list[tuple[SeatPath, int]]:
    """The judges whose model calls may have to wait for one another, and how many each adds."""
    import networkx

    flow: DiGraph[tuple[str, SeatPath]] = networkx.DiGraph()
    for path, node in graph.nodes.items():
        flow.add_edge(("start", path), ("end", path), weight=_calls_in_turn(node["judge"]))
        before = [("start", path)]
        for turn in _turns(node["judge"], node["place"]):
            seats = [(*path, seat) for seat in turn]
            flow.add_edges_from((done, ("start", seat)) for done in before for seat in seats)
            before = [("end", seat) for seat in seats]
        flow.add_edges_from((done, ("end", path)) for done in before)
    steps = networkx.dag_longest_path(flow, default_weight=0)
    edges = (edge for edge in networkx.utils.pairwise(steps) if flow.edges[edge].get("weight"))
    return [(edge[0][1], flow.edges[edge]["weight"]) for edge in edges]


def _calls_in_turn(judge: Judge) -> int:
    """A judge that makes some of its calls together can say so in `calls_in_turn`."""
    if isinstance(judge, PairwiseJudge):
        return 1
    return int(getattr(judge, "calls_in_turn", call_range(judge)[1]))


def _turns(judge: Judge, place: Place) -> list[list[str]]:
    """The seats in the groups that are asked together, in the slowest run."""
    seats = _askable(judge)
    first = [] if isinstance(judge, Cascade) else seats
    if isinstance(judge, Jury) and waves(judge, place):
        first = judge._rules.next_seats({}, until_doubt=place.reads_sure)
    return [turn for turn in [first, *([seat] for seat in seats if seat not in first)] if turn]
