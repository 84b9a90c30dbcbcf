"""A deliberation in a judge's seat."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NotRequired, TypedDict, cast

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.graph import StateGraph

from jurygraph.core.case import Case
from jurygraph.core.checks import text
from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.judgment import Judgment, Status, errored, read_judgment
from jurygraph.core.values import Json
from jurygraph.deliberation.chamber import SIZES, Chamber
from jurygraph.deliberation.graph import build
from jurygraph.deliberation.record import Decision
from jurygraph.deliberation.request import MAX_CHARACTERS
from jurygraph.deliberation.rules import MAX_ROUNDS
from jurygraph.judges.base import Judge
from jurygraph.judges.llm.criteria import read_criteria
from jurygraph.juries.seats import identify
from jurygraph.runtime.bridge import sync_or_async
from jurygraph.runtime.graphs import LIMITS, Builder, Graph
from jurygraph.runtime.place import Place
from jurygraph.runtime.resumable import Resumable
from jurygraph.runtime.user_code import built_in

_QUESTION = "Does the evidence named output meet the rubric? If so it passes, else it fails."


class _State(TypedDict):
    case: Json
    earlier: NotRequired[list[Json]]
    verdict: NotRequired[Json]


class DeliberationJudge(Judge):
    """What `Deliberation.as_judge` returns. The frame is fixed, so it never asks back."""

    volatile = False
    scored = False

    def __init__(self, chamber: Chamber, criteria: str, *, name: str | None) -> None:
        super().__init__(name=name, timeout=None)
        self.criteria = text("criteria", criteria)
        self._brief = read_criteria(criteria)
        self._chamber = chamber
        self.called_models = tuple(chamber.models)
        foreman = 1 if chamber.jurors else 2
        fewest, most = chamber.size or min(SIZES), chamber.size or max(SIZES)
        self.calls = (foreman + 2 * fewest, foreman + (1 + MAX_ROUNDS) * most)
        self.calls_in_turn = foreman + 1 + MAX_ROUNDS

    def settings(self) -> dict[str, Any]:
        return {**self._chamber.settings, "criteria": self.criteria}

    def is_sure(self, judgment: Judgment) -> bool:
        return super().is_sure(judgment) and judgment.metadata.get("confidence") == "HIGH"

    @built_in
    async def assess(self, case: Case) -> Judgment:
        hearing = self._hearing(Place())
        output = await sync_or_async(hearing.invoke, hearing.ainvoke, {"case": case.to_dict()})
        return read_judgment(output["verdict"])

    def _subgraph(self, place: Place) -> Graph:
        graph: Builder = StateGraph(_State).add_node("hearing", self._hearing(place))
        return graph.set_entry_point("hearing").set_finish_point("hearing").compile(name=self.name)

    def _hearing(self, place: Place) -> Runnable[Any, Json]:
        chamber = replace(self._chamber, seat=identify(self, place), path=place.path)
        phases = Resumable.of(build(chamber).compile(name=self.name), chamber.stamp)
        phases = phases.with_config(LIMITS)

        # Closures, because LangGraph finds the subgraph in them and draws it.
        def hear(state: Any, config: RunnableConfig) -> Json:
            with _failures_as_judgments(place) as update:
                update["verdict"] = _rule(phases.invoke(self._request(state), config))
            return update

        async def ahear(state: Any, config: RunnableConfig) -> Json:
            with _failures_as_judgments(place) as update:
                update["verdict"] = _rule(await phases.ainvoke(self._request(state), config))
            return update

        return RunnableLambda(hear, ahear, name="hearing")

    def _request(self, state: Json) -> Json:
        case = Case.of(state["case"])
        for field in self._brief.needs:
            if not getattr(case, field):
                raise Failure("missing_field", f"The case has no {field}, which this judge needs.")
        brief = self._brief.for_case(case)
        rubric = f"{brief.text} {brief.input_note}" if brief.input_note else brief.text
        shown = {field: getattr(case, field) for field in (*brief.shows, "output")}
        evidence = {field: value for field, value in shown.items() if value is not None}
        if sum(map(len, [_QUESTION, "passfail", rubric, *evidence.values()])) > (MAX_CHARACTERS):
            raise Failure("too_long", f"The case has over {MAX_CHARACTERS:,} characters.")
        return {
            "question": _QUESTION,
            "options": ["pass", "fail"],
            "rubric": [rubric],
            "evidence": evidence,
            "case_id": case.id,
        }


@contextmanager
def _failures_as_judgments(place: Place) -> Iterator[Json]:
    update: Json = {}
    try:
        yield update
    except Failure as failure:
        update["verdict"] = errored(failure.kind, failure.message, **failure.fields).to_dict()
    except SetupError as error:
        if place.in_review:
            update["verdict"] = errored("setup", str(error)).to_dict()
        else:
            where = f"Judge {'/'.join(place.path)!r}: " if place.path else ""
            raise SetupError(f"{where}{error}") from None


def _rule(output: Json) -> Json:
    decision = Decision.of(output["decision"])
    kept = decision.to_dict()
    kept["record"]["frame"]["evidence"] = {}  # it is the case, which the caller has
    jurors = decision.record.jurors
    lost = sum(juror.error is not None for juror in jurors)
    losses = f"; {lost} of {len(jurors)} jurors lost to errors" if lost else ""
    return Judgment(
        status="abstain" if decision.confidence == "PIVOT" else cast(Status, decision.choice),
        reasoning=" ".join([*decision.reasons, f"({decision.confidence}{losses})"]),
        usage=decision.usage,
        metadata={"confidence": decision.confidence, "decision": kept},
    ).to_dict()
