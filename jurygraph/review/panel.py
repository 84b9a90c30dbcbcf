"""What is fixed about a review: who judges, with what, and how often an answer may go back."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from jurygraph.core.checks import NonBlank, Whole, check, checked
from jurygraph.core.errors import InputError, RefusedResume
from jurygraph.core.identity import describe_code
from jurygraph.core.values import Json
from jurygraph.judges.agent.judge import AgentJudge
from jurygraph.judges.agent.toolbox import ToolLike, by_name
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.function import JudgeLike
from jurygraph.judges.human import HumanJudge
from jurygraph.judges.needs import needs_of
from jurygraph.judges.workspace.paths import read_workspace
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.juries.seats import Judges
from jurygraph.models.calling import Model, Models
from jurygraph.review.doubts import policy_of
from jurygraph.review.result import Reviewed
from jurygraph.review.turn import Turn, to_fix
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.place import OnChange, Place
from jurygraph.voting import rules

OnError = Literal["pass", "fail"]
OnReject = str | Callable[[Reviewed], Any]
CaseOf = Callable[[Any], CaseLike | Awaitable[CaseLike]]


class Panel:
    """`jury` holds the caller's judges. Without any, a `roster_model` writes some for each turn.

    With no `on_error`, nobody waits for the panel, and an error stays one.
    """

    @checked
    def __init__(
        self,
        judges: Judges | JudgeLike | None,
        *,
        tools: Iterable[ToolLike],
        workspace: str | Path | None,
        auto_judges: bool,
        model: Models | None,
        max_revisions: Whole,
        on_error: OnError | None,
        on_status: Callable[[str], object] | None,
        timeout: float | None,
        on_reject: OnReject | None,
        case: CaseOf | None,
        on_change: OnChange = "refuse",
        gets_more_tools: bool = False,
    ) -> None:
        _check_functions(on_status, on_reject, case)
        self.max_revisions, self.timeout = max_revisions, timeout
        self.on_error, self.on_status, self.on_reject = on_error, on_status, on_reject
        self.case = case
        self.workspace = None if workspace is None else read_workspace(workspace)
        self.tools = by_name(tools)
        self.filter_result: Callable[[str], str] | None = None
        self.jury = self._as_jury(judges)
        self.roster_model = Model(model) if auto_judges and self.jury is None else None
        self._model = model
        if on_reject is not None and not (self.jury or self.roster_model):
            raise InputError("on_reject would block nothing, as there are no judges. Give some.")
        if not gets_more_tools:
            self._check_tools()
        self._check_judges()
        self.needs_messages = any("messages" in needs_of(judge) for judge in self._judges())
        self.graph = self.graph_of(self.jury, on_change) if self.jury else None
        self.is_quick = bool(self.jury) and not (self.workspace or self.models() or self._people())
        """No vote is paid for, awaited or about files, so none is worth a checkpoint."""

    def _check_tools(self) -> None:
        for judge in self._judges():
            if isinstance(judge, AgentJudge):
                judge.check_tools(self.tools, workspace=self.workspace is not None)

    def _check_judges(self) -> None:
        if self.on_error is None and self._people():
            raise InputError("A background review can't pause. Take the HumanJudge out of it.")
        for judge in self._judges() if self.case is None else ():
            # It would err or abstain on every answer, and either can count as approval.
            needs = list(needs_of(judge))
            if (policy := policy_of(judge)) and policy.by:
                needs.append(f"metadata.{policy.by.removeprefix('metadata.')}")
            for field in needs:
                if field.startswith("metadata."):
                    raise InputError(
                        f"Judge {judge.name!r} needs the {field}, which a review's cases don't "
                        'have. Add it with case=lambda state: {"metadata": {…}}.'
                    )

    def with_tools(
        self, tools: Mapping[str, BaseTool], filter_result: Callable[[str], str]
    ) -> Self:
        panel = copy.copy(self)
        panel.tools, panel.filter_result = {**tools, **self.tools}, filter_result
        panel._check_tools()
        return panel

    def _as_jury(self, judges: Any) -> Composite | None:
        return as_jury(judges, on_error=self.on_error or "unknown", name="panel")

    def _judges(self) -> list[Judge]:
        return [judge for _, judge in self.jury.walk()] if self.jury else []

    def _people(self) -> list[Judge]:
        return [judge for judge in self._judges() if isinstance(judge, HumanJudge)]

    @property
    def is_lenient(self) -> bool:
        """Whether a judge that gives no ruling lets the answer through."""
        return self.on_error == "pass"

    def objectors(self, turn: Turn) -> set[str]:
        """Who rejected an earlier draft, and must now rule if the review blocks or has a limit."""
        juries = [each for each in self._judges() if isinstance(each, Composite)]
        has_a_timeout = self.timeout is not None or any(jury._has_timeout for jury in juries)
        if self.on_reject is None and not has_a_timeout:
            return set()
        return {judge for each in turn["rounds"] for judge in to_fix(each)}

    def settings(self) -> Json:
        settings: Json = {
            "judges": self.jury.settings() if self.jury else None,
            "auto_judges": self.roster_model.settings if self.roster_model else None,
            "tools": sorted(self.tools),
            "workspace": str(self.workspace) if self.workspace else None,
            "max_revisions": self.max_revisions,
            "on_error": self.on_error,
        }
        for name, given in {"on_reject": self.on_reject, "case": self.case}.items():
            if given is not None:
                settings[name] = describe_code(given) if callable(given) else given
        return settings

    def models(self) -> list[Model]:
        models = [self.roster_model] if self.roster_model else []
        for judge in self._judges():
            models += judge.called_models
        return models

    def has_judges(self, turn: Turn) -> bool:
        return bool(self.jury or turn["roster"])

    def is_closed_to(self, turn: Turn) -> bool:
        """Whether a gate that fails closed has no judges for this turn, as its roster failed."""
        return turn["roster"] is None and self.on_reject is not None and not self.is_lenient

    def replaces(self, reviewed: Json | None) -> bool:
        return self.on_reject is not None and (reviewed or {}).get("outcome") == "rejected"

    def sends_back(self, turn: Turn) -> bool:
        has_time = self.timeout is None or turn.get("spent", 0) < self.timeout
        has_reason = bool(turn["rounds"] and to_fix(turn["rounds"][-1]))
        return has_reason and has_time and turn["revisions"] < self.max_revisions

    def jury_for(self, turn: Turn) -> Composite:
        if self.jury:
            return self.jury
        roster = turn["roster"] or []
        judges = {name: AgentJudge(criteria, model=self._model) for name, criteria in roster}
        if jury := self._as_jury(judges):
            return jury
        raise RefusedResume(
            "This thread holds an answer for a panel that is gone. Restore its judges to "
            "resume, or send a new message."
        )

    def graph_of(self, jury: Composite, on_change: OnChange = "refuse") -> Graph:
        return jury.graph_at(Place(in_review=True, lenient=self.is_lenient, on_change=on_change))


def as_jury(judges: Any, *, on_error: rules.OnError, name: str) -> Composite | None:
    """A jury or a cascade as it is, and other judges as a jury in which all must pass."""
    if judges is None or isinstance(judges, Composite):
        return judges
    if isinstance(judges, Judge | Runnable) or callable(judges):
        judges = [judges]
    elif isinstance(judges, Iterable) and not isinstance(judges, str | Mapping):
        judges = list(judges)
    if judges in ([], {}):
        return None
    return Jury(judges, strategy="all_must_pass", on_error=on_error, name=name)


def _check_functions(on_status: object, on_reject: object, case: object) -> None:
    if not (on_status is None or callable(on_status)):
        raise InputError(f"on_status must be a function of one line, not {on_status!r:.60}.")
    if not (on_reject is None or callable(on_reject)):
        check('on_reject, unless it is "raise" or a function,', on_reject, NonBlank)
    if not (case is None or callable(case)):
        raise InputError(
            f"case must be a function of the state, not {case!r:.60}. "
            'For example: case=lambda state: {"context": state["passages"]}.'
        )
