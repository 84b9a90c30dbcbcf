"""The steps of a review, which the graph and the middleware both take."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp

from jurygraph.core.case import Case
from jurygraph.core.errors import Failure, JurygraphError, StoreFault
from jurygraph.core.images import by_key
from jurygraph.core.judgment import Usage, Verdict, spent_on
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.judges.agent.toolbox import POOL_KEY
from jurygraph.judges.human import HumanJudge
from jurygraph.review.panel import Panel
from jurygraph.review.result import Reviewed, ReviewOutcome, Round, read_round
from jurygraph.review.roster import write_roster
from jurygraph.review.turn import Turn, last_feedback, usage_after
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.nodes import run_graph, unstreamed
from jurygraph.runtime.user_code import call

_log = logging.getLogger("jurygraph.review")
_LONGEST_LINE = 1_000


@dataclass(frozen=True)
class Steps:
    """A panel at work in one node. Each step returns the keys of the turn that it changes."""

    panel: Panel
    site: CallSite

    async def choose_roster(self, turn: Turn) -> Turn:
        model = self.panel.roster_model
        if model is None:
            return {}
        site = replace(self.site, seat=f"{self.site.seat}/roster")
        try:
            roster, usage, _ = await write_roster(site, model, turn["case"])
        except (GraphBubbleUp, StoreFault):
            raise
        except Exception as error:
            warning = f"no roster: {cause_of(error)}"
            await self._warn("roster_failed", warning)
            return {
                "roster": None,
                "warnings": [*turn["warnings"], warning],
                "usage": usage_after(turn, spent_on(error)),
            }
        return {"roster": roster, "usage": usage_after(turn, usage)}

    async def judge_answer(self, turn: Turn, graph: Graph | None) -> Turn:
        """One round. `graph` is that of the caller's jury, or None for the turn's own roster."""
        panel = self.panel
        jury = panel.jury_for(turn)
        names = ["/".join(path) for path, judge in jury.walk() if not judge.seats]
        await self._say("review_started", f"reviewing output - {', '.join(names)}", judges=names)
        case = Case(output=turn["answer"], workspace=panel.workspace, **turn["case"])
        verdict = await self._verdict(graph or panel.graph_of(jury), case)

        people = {path for path, judge in jury.walk() if isinstance(judge, HumanJudge)}
        latest = read_round(case.output, verdict, people, lenient=panel.is_lenient)
        update: Turn = {
            "rounds": [*turn["rounds"], latest.to_dict()],
            "usage": usage_after(turn, verdict.usage),
        }
        warnings = []
        for judge, cause in latest.no_ruling.items():
            warning = f"no ruling from {judge}: {cause}"
            await self._warn("judge_failed", warning, judge=judge)
            warnings.append(warning)
        if warnings:
            update["warnings"] = turn["warnings"] + warnings
        return update

    async def _verdict(self, graph: Graph, case: Case) -> Verdict:
        config: RunnableConfig = {"configurable": {POOL_KEY: self.panel.tools}}
        # A judge's own failure is in the verdict. Whatever is raised here is not one, and were it
        # taken for a missing ruling, it would wipe out the others' rejections.
        with unstreamed():
            output = await run_graph(graph, {"case": by_key(case)}, config)
        return Verdict.of(output["verdict"])

    async def request_revision(self, turn: Turn) -> Turn:
        number, feedback = turn["revisions"] + 1, last_feedback(turn)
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
        """The dumped `Reviewed`."""
        rounds = [Round.of(each) for each in turn["rounds"]]
        if rounds:
            outcome, line = _outcome_of(rounds[-1])
            await self._say("review_finished", line, outcome=outcome)
        else:
            outcome = "degraded" if turn["roster"] is None else "unreviewed"
        return Reviewed(
            answer=turn["answer"],
            outcome=outcome,
            rounds=rounds,
            warnings=turn["warnings"],
            usage=Usage.of(turn["usage"]),
        ).to_dict()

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
        return "rejected", f"rejected, no revisions left: {_listed(last.feedback)}"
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
