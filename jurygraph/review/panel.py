"""The steps of a review, which the graph and the middleware both take.

Each step takes the turn so far, as plain JSON, and returns the keys that it changes.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from typing_extensions import TypedDict  # pydantic can't describe typing's before Python 3.12

from jurygraph.core.case import Case
from jurygraph.core.checks import whole
from jurygraph.core.errors import (
    Failure,
    InputError,
    JurygraphError,
    RefusedResume,
    StoreFault,
    unknown,
)
from jurygraph.core.judgment import Usage, Verdict
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.judges.agent.judge import AgentJudge
from jurygraph.judges.agent.toolbox import POOL_KEY, ToolLike, by_name
from jurygraph.judges.base import Judge
from jurygraph.judges.function import JudgeLike
from jurygraph.judges.human import HumanJudge
from jurygraph.judges.workspace.paths import read_workspace
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.juries.seats import Judges
from jurygraph.models.calling import Model
from jurygraph.models.resolving import ModelLike
from jurygraph.review.result import Outcome, Reviewed, Round
from jurygraph.review.roster import Roster, write_roster
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.graphs import LIMITS, Graph
from jurygraph.runtime.nodes import run_graph, unstreamed
from jurygraph.runtime.place import Place
from jurygraph.runtime.user_code import call

OnError = Literal["pass", "fail"]

_log = logging.getLogger("jurygraph.review")
_LONGEST_LINE = 1_000


class Turn(TypedDict):
    answer: str
    case: dict[str, Any]
    """The `input` and `context` that judges get with the answer."""
    roster: Roster | None
    """None if writing it failed."""
    rounds: list[dict[str, Any]]
    revisions: int
    warnings: list[str]
    usage: dict[str, Any]


def new_turn(case: Mapping[str, Any]) -> Json:
    empty: Json = {"roster": [], "rounds": [], "warnings": [], "usage": Usage().to_dict()}
    return {"answer": "", "case": dict(case), "revisions": 0, **empty}


class Panel:
    """Who reviews, with what, and how often an answer may be sent back."""

    def __init__(
        self,
        judges: Judges | JudgeLike | None,
        *,
        tools: Iterable[ToolLike],
        workspace: str | Path | None,
        auto_judges: bool,
        model: ModelLike | None,
        max_revisions: int,
        on_error: OnError,
        on_status: Callable[[str], Any] | None,
    ) -> None:
        if on_error not in ("pass", "fail"):
            raise unknown("on_error", on_error, ("pass", "fail"))
        if not (on_status is None or callable(on_status)):
            raise InputError(f"on_status must be a function of one line, not {on_status!r:.60}.")
        self.max_revisions = whole("max_revisions", max_revisions, least=0)
        self._on_error, self._on_status, self._source = on_error, on_status, model
        self._workspace = None if workspace is None else read_workspace(workspace)
        self._pool = by_name(tools)
        self.bench = self._seat(judges)
        self.writer = Model(model) if auto_judges and self.bench is None else None
        for _, judge in self.bench.walk() if self.bench else ():
            if isinstance(judge, AgentJudge):
                judge.check_tools(self._pool, workspace=workspace is not None)

    def _seat(self, judges: Any) -> Composite | None:
        if judges is None or isinstance(judges, Composite):
            return judges
        if isinstance(judges, Judge) or callable(judges):
            judges = [judges]
        elif isinstance(judges, Iterable) and not isinstance(judges, str | Mapping):
            judges = list(judges)
        if judges in ([], {}):
            return None
        return Jury(judges, strategy="all_must_pass", on_error=self._on_error, name="panel")

    def settings(self) -> dict[str, Any]:
        return {
            "judges": self.bench and self.bench.settings(),
            "auto_judges": self.writer and self.writer.settings,
            "tools": sorted(self._pool),
            "workspace": self._workspace and str(self._workspace),
            "max_revisions": self.max_revisions,
            "on_error": self._on_error,
        }

    def models(self) -> list[Model]:
        judges = [judge for _, judge in self.bench.walk()] if self.bench else []
        return [
            *filter(None, [self.writer]),
            *(model for each in judges for model in each.called_models),
        ]

    def subgraph(self, bench: Composite) -> Graph:
        return bench._subgraph(Place(in_review=True, lenient=self._on_error == "pass"))

    def sits(self, turn: Json) -> bool:
        return bool(self.bench or turn["roster"])

    def sends_back(self, turn: Json) -> bool:
        return bool(turn["rounds"][-1]["feedback"]) and turn["revisions"] < self.max_revisions

    async def choose(self, site: CallSite, turn: Json) -> Json:
        """Write the roster, if that is how this panel is seated."""
        if self.writer is None:
            return {}
        case, writing = turn["case"], replace(site, seat=f"{site.seat}/roster")
        try:
            roster, usage = await write_roster(writing, self.writer, case["input"], case["context"])
        except (GraphBubbleUp, StoreFault):
            raise
        except Exception as error:
            warned = await self._warn(site, turn, "roster_failed", f"no roster: {cause_of(error)}")
            return {"roster": None, **warned, **spent(turn, usage_in(error))}
        return {"roster": roster, **spent(turn, usage)}

    async def hear(self, site: CallSite, turn: Json, graph: Graph | None) -> Json:
        """One round. `graph` is the explicit roster's, or None for the turn's own."""
        bench = self.bench or self._seat(
            {name: AgentJudge(criteria, model=self._source) for name, criteria in turn["roster"]}
        )
        if bench is None:
            raise RefusedResume(
                "This thread holds an answer for a panel that is gone. Restore its judges to go "
                "on, or send a new message."
            )
        names = ["/".join(path) for path, judge in bench.walk() if not judge.seats]
        await self._say(
            site, "review_started", f"reviewing output - {', '.join(names)}", judges=names
        )
        case = Case(output=turn["answer"], workspace=self._workspace, **turn["case"])
        verdict = await self._verdict(graph or self.subgraph(bench), case)
        people = {path for path, judge in bench.walk() if isinstance(judge, HumanJudge)}
        heard = Round._read(case.output, verdict, people, lenient=self._on_error == "pass")
        update = {"rounds": [*turn["rounds"], heard.to_dict()], **spent(turn, verdict.usage)}
        for judge, cause in heard.no_ruling.items():
            line = f"no ruling from {judge}: {cause}"
            update |= await self._warn(site, turn | update, "judge_failed", line, judge=judge)
        return update

    async def _verdict(self, graph: Graph, case: Case) -> Verdict:
        config: RunnableConfig = {
            "recursion_limit": LIMITS["recursion_limit"],
            "configurable": {POOL_KEY: self._pool},
        }
        # A judge's own failure is in the verdict. Whatever is raised here is not one, and were it
        # taken for a missing ruling, it would wipe out the others' rejections.
        with unstreamed():
            output = await run_graph(graph, {"case": case.to_dict()}, config)
        return Verdict.of(output["verdict"])

    async def request_revision(self, site: CallSite, turn: Json) -> Json:
        number, feedback = turn["revisions"] + 1, turn["rounds"][-1]["feedback"]
        line = f"revision requested ({number}/{self.max_revisions}): {_listed(feedback)}"
        await self._say(site, "revision_requested", line, revision=number, feedback=feedback)
        return {"revisions": number}

    async def revision_failed(self, site: CallSite, turn: Json, cause: str | None) -> Json:
        number = turn["revisions"]
        line = f"revision failed ({number}/{self.max_revisions}): {cause or 'It was blank.'}"
        return await self._warn(site, turn, "revision_failed", line, revision=number)

    async def conclude(self, site: CallSite, turn: Json) -> Json:
        """The `Reviewed`, as plain JSON."""
        outcome: Outcome = "degraded" if turn["roster"] is None else "unreviewed"
        if turn["rounds"]:
            last = Round.of(turn["rounds"][-1])
            if last.feedback:
                outcome, line = "rejected", f"rejected, no revisions left: {_listed(last.feedback)}"
            else:
                outcome = "degraded" if last.no_ruling else "approved"
                line = f"approved by {', '.join(last.approved_by)}"
                line = line if last.approved_by else "no judge approved; the answer stands"
            await self._say(site, "review_finished", line, outcome=outcome)
        kept = {key: turn[key] for key in ("answer", "rounds", "warnings", "usage")}
        return Reviewed(outcome=outcome, **kept).to_dict()

    async def _warn(
        self, site: CallSite, turn: Json, event: str, words: str, **fields: Any
    ) -> Json:
        _log.warning("%s", _one_line(words))
        await self._say(site, event, words, **fields)
        return {"warnings": [*turn["warnings"], words]}

    async def _say(self, site: CallSite, event: str, words: str, **fields: Any) -> None:
        line = f"[judge] {_one_line(words)}"
        site.run.emit(event, line=line, **fields)
        try:
            if self._on_status:
                await call(site, self._on_status, line)
        except Exception as error:
            _log.warning("on_status failed: %s", cause_of(error))


def spent(turn: Json, usage: Usage) -> Json:
    return {"usage": (Usage.of(turn["usage"]) + usage).to_dict()}


def usage_in(error: Exception) -> Usage:
    return error.fields.get("usage", Usage()) if isinstance(error, Failure) else Usage()


def cause_of(error: Exception) -> str:
    ours = isinstance(error, Failure | JurygraphError)
    return redact(str(error) if ours else f"{type(error).__name__}: {error}")


def _listed(feedback: Mapping[str, str]) -> str:
    return "; ".join(f"{judge}: {words}" for judge, words in feedback.items())


def _one_line(words: str) -> str:
    """A judge's words can't forge a status line of their own, or steer a terminal."""
    line = "".join(char for char in " ".join(words.split()) if char.isprintable())
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
