"""The deliberating jury, as its users hold it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig

from jurygraph.core.checks import NonBlank, PositiveWhole, checked
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.deliberation.catalogue import LENSES, PERSONAS
from jurygraph.deliberation.graph import build
from jurygraph.deliberation.judge import DeliberationJudge
from jurygraph.deliberation.record import Decision
from jurygraph.deliberation.request import Evidence, read_request
from jurygraph.deliberation.seating import SIZES, read_catalogue, read_jurors
from jurygraph.deliberation.setup import Setup
from jurygraph.judges.base import Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.models.calling import Model, Models
from jurygraph.models.resolving import ModelLike
from jurygraph.runtime.graphs import Builder
from jurygraph.runtime.job import Job
from jurygraph.runtime.place import Place
from jurygraph.runtime.stamps import Stamp
from jurygraph.storage.store import StoreLike


class Deliberation(Job[Decision]):
    """A panel that gives blind opinions, argues, and commits to one option.

    `models` are spread over the seats in turn, and the first is also the foreman. `size` is 3 to
    5; by default the foreman picks 3 or 5. `jurors` seats a panel of your own, each a persona's
    name or a mapping of `persona`, `role`, `lens` and `concern`. `personas` and `lenses` replace
    the catalogues. `chasing_flips` is how many flips, all to the majority, make a bandwagon.

    >>> jury = Deliberation(models=["ollama:llama3.2", "ollama:qwen3"])
    >>> jury.decide("Which database?", options=["PostgreSQL", "SQLite"], evidence=notes).choice
    """

    _kind = "decide"

    @checked
    def __init__(
        self,
        models: ModelLike | Sequence[Models] | None = None,
        *,
        size: int | None = None,
        jurors: Sequence[str | Mapping[str, str]] | None = None,
        personas: Mapping[str, str] | None = None,
        lenses: Mapping[str, str] | None = None,
        chasing_flips: PositiveWhole = 1,
        name: NonBlank = "deliberation",
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        self._name = name
        listed: list[Any] = list(models) if isinstance(models, list | tuple) else [models]
        if size is not None and not (isinstance(size, int) and size in SIZES):
            raise InputError(f"size must be 3, 4 or 5, not {size!r:.40}.")
        personas = PERSONAS if personas is None else personas
        lenses = LENSES if lenses is None else lenses
        if jurors is None:
            if size is None and len(listed) > min(SIZES):
                size = max(SIZES)  # so that every model has a seat
            personas = read_catalogue("personas", personas, needed=size or max(SIZES))
            lenses = read_catalogue("lenses", lenses, needed=size or max(SIZES))
            own = []
        else:
            personas = read_catalogue("personas", personas, needed=0)
            lenses = read_catalogue("lenses", lenses, needed=1)
            own = read_jurors(jurors, personas, lenses)
            if size not in (None, len(own)):
                raise InputError(
                    f"size is {size}, but {len(own)} jurors were given. Leave size out."
                )
            size = len(own)
        most = size or max(SIZES)
        if not 0 < len(listed) <= most:
            raise InputError(f"{most} jurors take 1 to {most} models, not {len(listed)}.")
        self._setup = Setup(
            models=[Model(model, timeout=timeout, retries=retries) for model in listed],
            size=size,
            jurors=own,
            personas=personas,
            lenses=lenses,
            chasing_flips=chasing_flips,
        )
        # Here, it is said once for `decide`, the compiled graph and `as_judge` alike.
        Cautions(self._setup.models).warn_once(name, {})

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Deliberation(models={[model.name for model in self._setup.models]})"

    def settings(self) -> Json:
        return self._setup.settings()

    def _stamp(self, place: Place) -> Stamp:
        return self._setup.stamp

    def _build(self, place: Place) -> Builder:
        if place.on_change == "rejudge":
            raise InputError(
                "A deliberation can't be rejudged, as each juror has heard the others. Restore its "
                "settings, or start a new run."
            )
        return build(self._setup)

    def _read(self, output: Json) -> Decision:
        return Decision.of(output["decision"])

    def decide(
        self,
        question: str,
        config: RunnableConfig | None = None,
        *,
        options: Sequence[str] | None = None,
        evidence: Evidence | None = None,
        rubric: Sequence[str] | None = None,
        clarify: bool = True,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Decision:
        """Decide one question. The foreman supplies the `options` and `rubric` that you don't.

        With a `store`, the run is durable, and an ambiguous question raises `Paused` once, unless
        `clarify` is off. Without one, the decision states the reading that was taken.
        """
        request = _request(question, options, evidence, rubric, clarify and store is not None)
        return self._run(request, config, store, run_id)

    async def adecide(
        self,
        question: str,
        config: RunnableConfig | None = None,
        *,
        options: Sequence[str] | None = None,
        evidence: Evidence | None = None,
        rubric: Sequence[str] | None = None,
        clarify: bool = True,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Decision:
        """The async twin of `decide`."""
        request = _request(question, options, evidence, rubric, clarify and store is not None)
        return await self._arun(request, config, store, run_id)

    def as_judge(
        self, criteria: str, *, sees: Sequence[str] | None = None, name: str | None = None
    ) -> Judge:
        """A judge that deliberates on whether a case's output meets `criteria`.

        `sees` names the fields that the jurors see beside the output. It is sure, for a cascade,
        at HIGH confidence, and abstains at PIVOT.
        """
        if name is None and self._name != "deliberation":
            name = self._name
        return DeliberationJudge(self._setup, criteria, sees=sees, name=name)


def _request(
    question: str, options: object, evidence: object, rubric: object, clarify: bool
) -> Json:
    given = {"question": question, "options": options, "evidence": evidence, "rubric": rubric}
    return {**read_request(given), "clarify": bool(clarify)}
