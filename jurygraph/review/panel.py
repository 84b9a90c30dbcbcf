"""What is fixed about a review: who judges, with what, and how often an answer may go back."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from jurygraph.core.checks import Whole, checked
from jurygraph.core.errors import InputError, RefusedResume
from jurygraph.core.values import Json
from jurygraph.judges.agent.judge import AgentJudge
from jurygraph.judges.agent.toolbox import ToolLike, by_name
from jurygraph.judges.base import Judge
from jurygraph.judges.function import JudgeLike
from jurygraph.judges.needs import needs_of
from jurygraph.judges.workspace.paths import read_workspace
from jurygraph.juries.composite import Composite
from jurygraph.juries.jury import Jury
from jurygraph.juries.seats import Judges
from jurygraph.models.calling import Model, Models
from jurygraph.review.turn import Turn, last_feedback
from jurygraph.runtime.graphs import Graph
from jurygraph.runtime.place import Place

OnError = Literal["pass", "fail"]


class Panel:
    """`jury` holds the caller's judges. Without any, a `roster_model` writes some for each turn."""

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
        on_error: OnError,
        on_status: Callable[[str], object] | None,
    ) -> None:
        if not (on_status is None or callable(on_status)):
            raise InputError(f"on_status must be a function of one line, not {on_status!r:.60}.")
        self.max_revisions = max_revisions
        self.on_error = on_error
        self.on_status = on_status
        self.workspace = None if workspace is None else read_workspace(workspace)
        self.tools = by_name(tools)
        self.jury = self._as_jury(judges)
        self.roster_model = Model(model) if auto_judges and self.jury is None else None
        self._model = model
        for judge in self._judges():
            if isinstance(judge, AgentJudge):
                judge.check_tools(self.tools, workspace=workspace is not None)
            # It would err on every answer, or see too little, and an error can count as approval.
            for field in needs_of(judge):
                if field == "messages" or field.startswith("metadata."):
                    raise InputError(
                        f"Judge {judge.name!r} needs the {field}, which a review's cases don't "
                        "have. Put the agent's final state to a jury instead: jury.vote(state)."
                    )

    def _as_jury(self, judges: Any) -> Composite | None:
        if judges is None or isinstance(judges, Composite):
            return judges
        if isinstance(judges, Judge) or callable(judges):
            judges = [judges]
        elif isinstance(judges, Iterable) and not isinstance(judges, str | Mapping):
            judges = list(judges)
        if judges in ([], {}):
            return None
        return Jury(judges, strategy="all_must_pass", on_error=self.on_error, name="panel")

    def _judges(self) -> list[Judge]:
        return [judge for _, judge in self.jury.walk()] if self.jury else []

    @property
    def is_lenient(self) -> bool:
        """Whether a judge that gives no ruling lets the answer through."""
        return self.on_error == "pass"

    def settings(self) -> Json:
        return {
            "judges": self.jury.settings() if self.jury else None,
            "auto_judges": self.roster_model.settings if self.roster_model else None,
            "tools": sorted(self.tools),
            "workspace": str(self.workspace) if self.workspace else None,
            "max_revisions": self.max_revisions,
            "on_error": self.on_error,
        }

    def models(self) -> list[Model]:
        models = [self.roster_model] if self.roster_model else []
        for judge in self._judges():
            models += judge.called_models
        return models

    def has_judges(self, turn: Turn) -> bool:
        return bool(self.jury or turn["roster"])

    def sends_back(self, turn: Turn) -> bool:
        return bool(last_feedback(turn)) and turn["revisions"] < self.max_revisions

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

    def graph_of(self, jury: Composite) -> Graph:
        return jury.graph_at(Place(in_review=True, lenient=self.is_lenient))
