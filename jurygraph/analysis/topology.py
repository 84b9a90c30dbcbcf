"""A jury as a networkx graph: its shape, what a case can cost, and its longest chain of calls."""

from typing import TYPE_CHECKING

from jurygraph.analysis.counting import Prices, prices
from jurygraph.core.values import Json
from jurygraph.judges.base import Judge, call_range
from jurygraph.judges.function import FunctionJudge
from jurygraph.judges.llm.pairwise import PairwiseJudge
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.voting.procedure import STATUS_ONLY, Needs, Procedure

if TYPE_CHECKING:
    from networkx import DiGraph

SeatPath = tuple[str, ...]


def tree(jury: Judge) -> "DiGraph[SeatPath]":
    """An edge from each judge to each of its seats.

    A node is a path of seat names, with its `judge`, what is read of it (`needs`), and its
    `fewest` and `most` model calls.
    """
    import networkx

    graph: DiGraph[SeatPath] = networkx.DiGraph()

    def add(judge: Judge, path: SeatPath, needs: Needs) -> Prices:
        graph.add_node(path, judge=judge, needs=needs)
        procedure, seats = procedure_of(judge), {}
        for seat, member in judge.seats.items():
            graph.add_edge(path, (*path, seat))
            read = procedure.needs_from(seat, needs) if procedure else STATUS_ONLY
            seats[seat] = add(member, (*path, seat), read)
        table = prices(call_range(judge)[0], procedure, needs, seats)
        # Splits, abstentions or errors can keep an outcome open until the last seat is heard.
        askable = procedure.order if procedure else judge.seats
        most = call_range(judge)[1] + sum(graph.nodes[(*path, seat)]["most"] for seat in askable)
        graph.add_node(path, fewest=min(table.values()), most=most)
        return table

    add(jury, (), STATUS_ONLY)
    return graph


def procedure_of(judge: Judge) -> Procedure | None:
    """None also for a user's own judge that has seats, and hears them as it likes."""
    return judge.voting_procedure if isinstance(judge, Composite) else None


def is_repeat(judge: Judge) -> bool:
    """Whether one and the same judge is in every seat, as in self-consistency."""
    seats = judge.seats.values()
    return isinstance(judge, Jury) and len(seats) > 1 and len(set(map(id, seats))) == 1


def shape(jury: Judge, graph: "DiGraph[SeatPath] | None" = None) -> Json:
    """The jury's tree as plain JSON. `graph` is its `tree`, if that is at hand.

    Each judge has `name`, `type`, `models`, `calls` (`fewest`, `most`) and `seats`. A jury adds
    `strategy`, `quorum`, `on_error` and `early_stop`, and gives its seats `weight` and `veto`
    unless a policy weighs them. A cascade gives its stages `stop_on`, which is None on the last.
    """
    nodes = (tree(jury) if graph is None else graph).nodes

    def describe(path: SeatPath, seating: Json) -> Json:
        judge, needs = nodes[path]["judge"], nodes[path]["needs"]
        procedure = procedure_of(judge)
        seats = [
            describe((*path, seat), procedure.describe_seat(seat) if procedure else {})
            for seat in judge.seats
        ]
        return {
            "name": path[-1] if path else judge.name,
            "type": _type_of(judge),
            **seating,
            **(procedure.describe(needs) if procedure else {}),
            "models": list(
                dict.fromkeys(
                    each.name for model in judge.called_models for each in model.alternatives
                )
            ),
            "calls": {key: nodes[path][key] for key in ("fewest", "most")},
            "seats": seats,
        }

    return describe((), {})


def _type_of(judge: Judge) -> str:
    if is_repeat(judge):
        return "repeat"
    return "python" if isinstance(judge, FunctionJudge) else Judge._derive_name(judge)


def longest_chain(graph: "DiGraph[SeatPath]") -> list[tuple[SeatPath, int]]:
    """The judges whose model calls may have to wait for one another, and how many each adds."""
    import networkx

    flow: DiGraph[tuple[str, SeatPath]] = networkx.DiGraph()
    for path, node in graph.nodes.items():
        flow.add_edge(("start", path), ("end", path), weight=_calls_in_turn(node["judge"]))
        before = [("start", path)]
        for turn in _turns(node["judge"], node["needs"]):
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


def _turns(judge: Judge, needs: Needs) -> list[list[str]]:
    """The seats in the groups that are asked together, in the slowest run."""
    if procedure := procedure_of(judge):
        first = procedure.next_seats({}, needs)
        later = [[seat] for seat in procedure.order if seat not in first]
    else:
        first, later = list(judge.seats), []
    return [first, *later] if first else later
