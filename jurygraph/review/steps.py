"""The steps of a review, which the graph and the middleware both take."""

import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp

from jurygraph.core.case import Case
from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import Failure, InputError, JurygraphError, StoreFault
from jurygraph.core.images import by_key
from jurygraph.core.judgment import Usage, Verdict, spent_on
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.judges.agent.toolbox import FILTER_KEY, POOL_KEY
from jurygraph.judges.human import HumanJudge
from jurygraph.juries.asking import SHORTER_KEY
from jurygraph.review.cases import case_of, shorter_context
from jurygraph.review.doubts import standing_doubts
from jurygraph.review.panel import Panel
from jurygraph.review.result import Rejected, Reviewed, ReviewOutcome, Round, read_round
from jurygraph.review.roster import write_roster
from jurygraph.review.silence import missed
from jurygraph.review.turn import Turn, to_fix, usage_after
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.cutoff import CUTOFF_KEY, Cutoff, GivenUp, until
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.nodes import run_graph, unstreamed
from jurygraph.runtime.user_code import call

T = TypeVar("T")
Runner = Callable[[Graph, Json, RunnableConfig], Awaitable[Json]]

_log = logging.getLogger("jurygraph.review")
_LONGEST_LINE = 1_000


@dataclass(frozen=True)
class Steps:
    """A panel at work in one node. Each step returns the keys of the turn that it changes."""

    panel: Panel
    site: CallSite
    cutoff: Cutoff | None

    @classmethod
    def at(cls, panel: Panel, site: CallSite, turn: Turn) -> "Steps":
        return cls(panel, site, Cutoff.after(panel.timeout, spent=turn.get("spent", 0)))

    def spent(self) -> Turn:
        return {"spent": self.cutoff.timeout - self.cutoff.left} if self.cutoff else {}

    async def in_time(self, work: Awaitable[T]) -> T:
        try:
            return await until(cast(Coroutine[Any, Any, T], work), self.cutoff)
        except GivenUp:
            raise Failure("timeout", f"The review's {self.panel.timeout:g} s were up.") from None

    async def choose_roster(self, turn: Turn) -> Turn:
        model = self.panel.roster_model
        if model is None:
            return {}
        site = replace(self.site, seat=f"{self.site.seat}/roster")
        try:
            roster, usage, _ = await self.in_time(write_roster(site, model, turn["case"]))
        except (GraphBubbleUp, StoreFault):
            raise
        except Exception as error:
            warning = f"no roster: {cause_of(error)}"
            await self._warn("roster_failed", warning)
            return {
                "roster": None,
                "warnings": [*turn["warnings"], warning],
                "usage": usage_after(turn, spent_on(error)),
                **self.spent(),
            }
        return {"roster": roster, "usage": usage_after(turn, usage), **self.spent()}

    async def judge_answer(
        self, turn: Turn, state: Mapping[str, Any], graph: Graph | None, *, run: Runner = run_graph
    ) -> Turn:
        """One round. `graph` is that of the caller's jury, or None for the turn's own roster.
        `state` is for the caller's `case` function."""
        panel = self.panel
        jury = panel.jury_for(turn)
        names = ["/".join(path) for path, judge in jury.walk() if not judge.seats]
        await self._say("review_started", f"reviewing output - {', '.join(names)}", judges=names)
        case = await self._case(turn, state)
        verdict = await self._verdict(run, graph or panel.graph_of(jury), case, turn)

        people = {path for path, judge in jury.walk() if isinstance(judge, HumanJudge)}
        latest = read_round(turn["answer"], verdict, people, lenient=panel.is_lenient)
        if not latest.feedback and (doubts := standing_doubts(jury, verdict)):
            latest = latest.model_copy(update={"feedback": doubts})
        if not latest.feedback and (silent := missed(jury, latest, panel.objectors(turn))):
            unheard = {judge: f"No ruling: {latest.no_ruling[judge]}" for judge in silent}
            latest = latest.model_copy(update={"feedback": unheard})
        update: Turn = {
            "rounds": [*turn["rounds"], latest.to_dict()],
            "usage": usage_after(turn, verdict.usage),
            **self.spent(),
        }
        warnings = []
        for judge, cause in latest.no_ruling.items():
            warning = f"no ruling from {judge}: {cause}"
            await self._warn("judge_failed", warning, judge=judge)
            warnings.append(warning)
        if warnings:
            update["warnings"] = turn["warnings"] + warnings
        return update

    async def _case(self, turn: Turn, state: Mapping[str, Any]) -> Case:
        answer, workspace = turn["answer"], self.panel.workspace
        fields = case_of(turn["case"], [AIMessage(answer)], output=answer, workspace=workspace)
        if self.panel.case is None:
            return Case.of(fields)
        own = await call(self.site, self.panel.case, state)
        if not isinstance(own, Case | Mapping):
            raise InputError(f"case must return a Case or some of its fields, not {own!r:.60}.")
        return own if isinstance(own, Case) else Case.of({**fields, **own})

    async def _verdict(self, run: Runner, graph: Graph, case: Case, turn: Turn) -> Verdict:
        is_our_context = case.context == turn["case"].get("context")
        ours = {
            POOL_KEY: self.panel.tools,
            FILTER_KEY: self.panel.filter_result,
            CUTOFF_KEY: self.cutoff,
            SHORTER_KEY: shorter_context(turn["case"]) if is_our_context else None,
        }
        # A judge's own failure is in the verdict. Whatever is raised here is not one, and were it
        # taken for a missing ruling, it would wipe out the others' rejections.
        with unstreamed():
            output = await run(graph, {"case": by_key(case)}, {"configurable": ours})
        return Verdict.of(output["verdict"])

    async def request_revision(self, turn: Turn) -> Turn:
        number, feedback = turn["revisions"] + 1, to_fix(turn["rounds"][-1])
        line = f"revision requested ({number}/{self.panel.max_revisions}): {_listed(feedback)}"
        await self._say("revision_requested", line, revision=number, feedback=feedback)
        return {"revisions": number}

    async def report_failed_revision(self, turn: Turn, cause: str | None) -> Turn:
        """Without a `cause`, the author gave a blank answer."""
        number, most = turn["revisions"], self.panel.max_revisions
        warning = f"revision failed ({number}/{most}): {cause or 'It was blank.'}"
        await self._warn("revision_failed", warning, revision=number)
        return {"warnings": [*turn["warnings"], warning]}

    async def conclude(self, turn: Turn) -> Json:
        """The dumped `Reviewed`, with what `on_reject` makes of a rejected answer."""
        rounds = [Round.of(each) for each in turn["rounds"]]
        if rounds:
            outcome, line = _outcome_of(rounds[-1])
            await self._say("review_finished", line, outcome=outcome)
        elif self.panel.is_closed_to(turn):
            outcome = "rejected"
        else:
            outcome = "degraded" if turn["roster"] is None else "unreviewed"
        reviewed = Reviewed(
            answer=turn["answer"],
            outcome=outcome,
            rounds=rounds,
            warnings=turn["warnings"],
            usage=Usage.of(turn["usage"]),
        )
        on_reject = self.panel.on_reject
        if outcome != "rejected" or on_reject is None:
            return reviewed.to_dict()
        if on_reject == "raise":
            raise Rejected(reviewed)
        words = await call(self.site, on_reject, reviewed) if callable(on_reject) else on_reject
        return reviewed.to_dict() | {"answer": check("What on_reject returns", words, NonBlank)}

    async def _warn(self, event: str, words: str, **fields: object) -> None:
        _log.warning("%s", _one_line(words))
        await self._say(event, words, **fields)

    async def _say(self, event: str, words: str, **fields: object) -> None:
        line = f"[judge] {_one_line(words)}"
        self.site.run.emit(event, line=line, **fields)
        if self.panel.on_status is None:
            return
        try:
            await call(self.site, self.panel.on_status, line)
        except Exception as error:
            _log.warning("on_status failed: %s", cause_of(error))


def cause_of(error: Exception) -> str:
    is_ours = isinstance(error, Failure | JurygraphError)
    return redact(str(error) if is_ours else f"{type(error).__name__}: {error}")


def _outcome_of(last: Round) -> tuple[ReviewOutcome, str]:
    """The outcome, and its status line."""
    if last.feedback:
        why = ", no revisions left" if to_fix(last.to_dict()) else ""
        return "rejected", f"rejected{why}: {_listed(last.feedback)}"
    outcome: ReviewOutcome = "degraded" if last.no_ruling else "approved"
    if last.approved_by:
        return outcome, f"approved by {', '.join(last.approved_by)}"
    return outcome, "no judge approved; the answer stands"


def _listed(feedback: Mapping[str, str]) -> str:
    return "; ".join(f"{judge}: {words}" for judge, words in feedback.items())


def _one_line(words: str) -> str:
    """A judge's words can't forge a status line of their own, or steer a terminal."""
    line = "".join(char for char in " ".join(words.split()) if char.isprintable())
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
