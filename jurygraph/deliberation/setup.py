"""What is fixed about a deliberation before any question is put to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from jurygraph.core.values import Json, digest
from jurygraph.deliberation import prompts
from jurygraph.deliberation.request import read_request
from jurygraph.deliberation.seating import Profile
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
    seat: JurySeat | None = None

    def model_at(self, seat: int) -> Model:
        return self.models[(seat - 1) % len(self.models)]

    def settings(self) -> Json:
        return {
            "type": "deliberation",
            "models": [model.settings for model in self.models],
            "size": self.size,
            "jurors": [dict(juror) for juror in self.jurors],
            "personas": digest(list(self.personas.items()))[:12],
            "lenses": digest(list(self.lenses.items()))[:12],
            "chasing_flips": self.chasing_flips,
            "prompts": prompts.VERSION[:12],
        }

    @cached_property
    def stamp(self) -> Stamp:
        return Stamp(
            settings=self.settings(),
            models=self.models,
            inputs=("question", "options", "rubric", "evidence"),
            result="decision",
            read=lambda given: dict(read_request(given)),
            recognises=_is_framed_from,
        )


def _is_framed_from(state: Json, request: Json) -> bool:
    """Format 1 kept no request, but its frame holds all that the caller gave."""
    frame = state.get("frame") or {}
    given = {"asked": request["question"], "evidence": request["evidence"]}
    given |= {key: request[key] for key in ("options", "rubric") if request[key]}
    return all(frame.get(key) == value for key, value in given.items())
