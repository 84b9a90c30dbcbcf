"""A deliberation in a judge's seat."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypedDict, cast

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.graph import StateGraph

from jurygraph.core.case import Case, images_in
from jurygraph.core.checks import NonBlank, checked
from jurygraph.core.errors import Failure, InputError, SetupError
from jurygraph.core.judgment import Judgment, Status, errored, read_judgment
from jurygraph.core.values import Json, digest
from jurygraph.deliberation.graph import build
from jurygraph.deliberation.record import Decision
from jurygraph.deliberation.request import MAX_CHARACTERS
from jurygraph.deliberation.seating import SIZES, private_evidence
from jurygraph.deliberation.setup import JurySeat, Setup
from jurygraph.deliberation.state import JudgeInput
from jurygraph.judges.agent.toolbox import for_judgment
from jurygraph.judges.base import Judge
from jurygraph.judges.llm.criteria import read_criteria
from jurygraph.judges.llm.view import check_has, pictures_of, read_sees, texts_of
from jurygraph.juries.seats import identify
from jurygraph.runtime.bridge import sync_or_async
from jurygraph.runtime.graphs import Builder, Graph
from jurygraph.runtime.place import Place
from jurygraph.runtime.resumable import Resumable
from jurygraph.runtime.user_code import built_in

_CLAIMABLE = ("conversation", "input", "context", "reference")
QUESTION = "Does the evidence named output meet the rubric? If so it passes, else it fails."


class _State(TypedDict, total=False):
    case: Json
    earlier: list[Json]
    verdict: Json


class DeliberationJudge(Judge):
    """What `Deliberation.as_judge` returns. The frame is fixed, so it never asks back."""

    volatile = False
    scored = False

    @checked
    def __init__(
        self, setup: Setup, criteria: NonBlank, *, sees: Sequence[str] | None, name: str | None
    ) -> None:
        super().__init__(name=name, timeout=None)
        self.criteria = criteria
        self.shown_fields = read_sees(sees)
        self._criteria = read_criteria(criteria).seeing(self.shown_fields)
        needs = () if setup.investigates else self._criteria.needs
        self.needed_fields = (*needs, *(self.shown_fields or ()))
        self._setup = setup
        self.called_models = tuple(setup.models)
        # The foreman words the decision, and picks the panel unless the caller did.
        foreman = 1 if setup.jurors else 2
        fewest, most = setup.size or min(SIZES), setup.size or max(SIZES)
        steps = setup.max_steps if setup.investigates else 1
        turns = steps + setup.rounds
        self.calls = (foreman + (1 + min(setup.rounds, 1)) * fewest, foreman + turns * most)
        self.calls_in_turn = foreman + turns
        private_evidence(setup.jurors, _CLAIMABLE)

    def _derive_name(self) -> str:
        return "deliberation"

    def settings(self) -> Json:
        sees = {} if self.shown_fields is None else {"sees": list(self.shown_fields)}
        return {**self._setup.settings(), "criteria": self.criteria, **sees}

    def is_sure(self, judgment: Judgment) -> bool:
        return super().is_sure(judgment) and judgment.metadata.get("confidence") == "HIGH"

    @built_in
    async def assess(self, case: Case) -> Judgment:
        runnable = self._runnable(Place())
        output = await sync_or_async(runnable.invoke, runnable.ainvoke, {"case": case.to_dict()})
        return read_judgment(output["verdict"])

    def graph_at(self, place: Place) -> Graph:
        graph: Builder = StateGraph(_State).add_node("hearing", self._runnable(place))
        return graph.set_entry_point("hearing").set_finish_point("hearing").compile(name=self.name)

    def _runnable(self, place: Place) -> Runnable[_State, _State]:
        seat = JurySeat(
            key=identify(self.settings(), place), path=place.path, in_review=place.in_review
        )
        setup = replace(self._setup, seat=seat)
        phases = Resumable.of(build(setup).compile(name=self.name), setup.stamp)

        # Closures, because LangGraph finds the subgraph in them and draws it.
        def run(state: _State, config: RunnableConfig) -> _State:
            with _failures_as_judgments(place) as update:
                update["verdict"] = _judgment_in(phases.invoke(self._request(state), config))
            return update

        async def arun(state: _State, config: RunnableConfig) -> _State:
            with _failures_as_judgments(place) as update:
                update["verdict"] = _judgment_in(await phases.ainvoke(self._request(state), config))
            return update

        return RunnableLambda(run, arun, name="hearing")

    def _request(self, state: _State) -> JudgeInput:
        case = Case.of(state["case"])
        if not self._setup.investigates:  # with tools, they can look up what the case lacks
            check_has(case, self._criteria.needs)
        criteria = self._criteria.for_case(case)
        rubric = " ".join([criteria.text, *criteria.notes_on(case)])
        shown = texts_of(case, criteria.shows) | {"output": case.output}
        pictures = {str(n): image.key for n, image in pictures_of(case, criteria.shows).items()}
        if pictures:  # in the evidence too, by which a resumed run knows its request
            shown["pictures"] = f"See the pictures above ({digest(pictures)[:12]})."
        evidence = {field: value for field, value in shown.items() if value is not None}
        if sum(map(len, [QUESTION, "passfail", rubric, *evidence.values()])) > MAX_CHARACTERS:
            raise Failure("too_long", f"The case has over {MAX_CHARACTERS:,} characters.")
        try:
            private = private_evidence(self._setup.jurors, evidence)
        except InputError as error:
            raise Failure("missing_field", f"{error} `sees` names the fields shown.") from None
        if "conversation" in private and images_in(case):
            problem = "The conversation has pictures, which can't be shown to one juror alone."
            raise Failure("no_vision", f"{problem} Let every juror see the conversation.")
        request: JudgeInput = {
            "question": QUESTION,
            "options": ["pass", "fail"],
            "rubric": [rubric],
            "evidence": evidence,
            "case_id": case.id,
            "pictures": pictures,
        }
        if self._setup.investigates and case.workspace:
            request["workspace"] = str(case.workspace)
        return request


class InvestigatingJudge(DeliberationJudge):
    """One whose jurors have tools, so that what it said holds for one run alone."""

    volatile = True


@contextmanager
def _failures_as_judgments(place: Place) -> Iterator[_State]:
    update = _State()
    try:
        yield update
    except Failure as failure:
        update["verdict"] = errored(failure.kind, failure.message, **failure.fields).to_dict()
    except SetupError as error:
        if not place.in_review:
            raise
        update["verdict"] = errored("setup", str(error)).to_dict()


def _judgment_in(output: Json) -> Json:
    decision = Decision.of(output["decision"])
    kept = decision.to_dict()
    kept["record"]["frame"]["evidence"] = {}  # it is the case, which the caller has
    for juror in kept["record"]["jurors"]:
        if "lookups" in juror:
            juror["lookups"] = [for_judgment(lookup) for lookup in juror["lookups"]]
    jurors = decision.record.jurors
    lost = sum(juror.error is not None for juror in jurors)
    losses = f"; {lost} of {len(jurors)} jurors lost to errors" if lost else ""
    stances = (stance for juror in jurors for stance in juror.stances)
    if any(quote.source is None for stance in stances for quote in stance.quotes):
        losses += "; a quotation was invented"
    return Judgment(
        status="abstain" if decision.confidence == "PIVOT" else cast(Status, decision.choice),
        reasoning=" ".join([*decision.reasons, f"({decision.confidence}{losses})"]),
        usage=decision.usage,
        metadata={"confidence": decision.confidence, "decision": kept},
    ).to_dict()
