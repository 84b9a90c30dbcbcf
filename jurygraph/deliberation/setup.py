"""What is fixed about a deliberation before any question is put to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool

from jurygraph.core.errors import Failure, InputError
from jurygraph.core.values import Json, digest
from jurygraph.deliberation import prompts
from jurygraph.deliberation.reconsidering import request_after_edits
from jurygraph.deliberation.request import INPUTS, Basis, Request, read_request
from jurygraph.deliberation.rules import MAX_ROUNDS
from jurygraph.deliberation.seating import Profile, read_jurors
from jurygraph.judges.agent.toolbox import by_name
from jurygraph.judges.workspace.tools import workspace_tools
from jurygraph.models.calling import Model
from jurygraph.runtime.stamps import Stamp


@dataclass(frozen=True, kw_only=True)
class JurySeat:
    """Where a deliberation sits when it is a judge."""

    key: str
    """What its stored answers are filed under."""
    path: tuple[str, ...]
    in_review: bool


@dataclass(frozen=True, kw_only=True)
class Setup:
    models: Sequence[Model]
    size: int | None
    """None leaves it to the foreman."""
    jurors: Sequence[Profile]
    """The caller's own panel. If it is empty, the foreman proposes one."""
    personas: Mapping[str, str]
    lenses: Mapping[str, str]
    chasing_flips: int
    rounds: int
    tools: Mapping[str, BaseTool]
    workspace: str | None
    max_steps: int
    timeout: float | None
    seat: JurySeat | None = None

    @property
    def investigates(self) -> bool:
        return bool(self.tools or self.workspace)

    def model_at(self, seat: int) -> Model:
        return self.models[(seat - 1) % len(self.models)]

    def workspace_for(self, state: Mapping[str, Any]) -> str | None:
        """Only a case may name a workspace. A served graph's client must not."""
        return (state.get("workspace") if self.seat else None) or self.workspace

    def tools_in(self, workspace: str | None) -> dict[str, BaseTool]:
        try:
            return by_name(workspace_tools(workspace) if workspace else ()) | dict(self.tools)
        except InputError as error:
            raise Failure("no_workspace", str(error)) from None

    def jurors_for(self, request: Request) -> Sequence[Profile]:
        """The caller's own, or else those of the decision that is reconsidered, if any."""
        basis = request.get("reconsiders")
        if self.jurors or not (earlier := basis and Basis.of(basis).jurors):
            return self.jurors
        if self.size not in (None, len(earlier)):
            raise InputError(
                f"That decision had {len(earlier)} jurors, and this jury seats {self.size}. "
                "Give it `jurors`, or decide anew."
            )
        return read_jurors(earlier, self.personas, self.lenses)

    def settings(self) -> Json:
        settings: Json = {
            "type": "deliberation",
            "models": [model.settings for model in self.models],
            "size": self.size,
            "jurors": [dict(juror) for juror in self.jurors],
            "personas": digest(list(self.personas.items()))[:12],
            "lenses": digest(list(self.lenses.items()))[:12],
            "chasing_flips": self.chasing_flips,
            "prompts": prompts.VERSION[:12],
        }
        if self.rounds != MAX_ROUNDS:
            settings["rounds"] = self.rounds
        if self.investigates:
            settings |= {"tools": sorted(self.tools), "max_steps": self.max_steps}
            # Not its place, which differs between two checkouts of one project.
            settings["workspace"] = self.workspace and Path(self.workspace).name
        return settings

    @cached_property
    def stamp(self) -> Stamp:
        return Stamp(
            settings=self.settings(),
            models=self.models,
            inputs=INPUTS,
            result="decision",
            read=self._subject,
            recognises=_is_framed_from,
            workspace=self.workspace_for,
            functions=[_code_of(tool) for tool in self.tools.values()],
            after_edits=request_after_edits,
        )

    def _subject(self, given: Json) -> Json:
        workspace = self.workspace_for(given)
        return {**read_request(given), **({"workspace": workspace} if workspace else {})}


def _code_of(tool: BaseTool) -> Callable[..., Any]:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def _is_framed_from(state: Json, request: Json) -> bool:
    """Format 1 kept no request, but its frame holds all that the caller gave."""
    frame = state.get("frame") or {}
    given = {"asked": request["question"], "evidence": request["evidence"]}
    given |= {key: request[key] for key in ("options", "rubric") if request[key]}
    return all(frame.get(key) == value for key, value in given.items())
