"""The deliberating jury, as its users hold it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig

from jurygraph.core.checks import NonBlank, PositiveWhole, Whole, checked
from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.deliberation.as_node import node_of
from jurygraph.deliberation.catalogue import LENSES, PERSONAS
from jurygraph.deliberation.graph import build
from jurygraph.deliberation.judge import QUESTION, DeliberationJudge, InvestigatingJudge
from jurygraph.deliberation.prompts import GIVE_OPINION
from jurygraph.deliberation.reconsidering import request_again
from jurygraph.deliberation.record import Decision
from jurygraph.deliberation.request import Asked, Evidence, read_request
from jurygraph.deliberation.rules import MAX_ROUNDS
from jurygraph.deliberation.seating import SIZES, private_evidence, read_catalogue, read_jurors
from jurygraph.deliberation.setup import Setup
from jurygraph.judges.agent.toolbox import ToolLike, by_name
from jurygraph.judges.base import Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.judges.workspace.paths import read_workspace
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
    name or a mapping of `persona`, `role`, `lens`, `concern` and `evidence`, which names the
    pieces that it alone sees. `personas` and `lenses` replace the catalogues. `chasing_flips` is
    how many flips, all to the majority, make a bandwagon. `rounds` is the most rounds of
    deliberation: 0, 1 or 2.

    With `tools`, or a `workspace` to list, read and search, each juror looks things up before its
    blind vote, in up to `max_steps` model calls. `timeout` is for each call of a model or a tool.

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
        jurors: Sequence[str | Mapping[str, str | Sequence[str]]] | None = None,
        personas: Mapping[str, str] | None = None,
        lenses: Mapping[str, str] | None = None,
        chasing_flips: PositiveWhole = 1,
        rounds: Whole = MAX_ROUNDS,
        tools: Iterable[ToolLike] | None = None,
        workspace: str | Path | None = None,
        max_steps: PositiveWhole = 10,
        name: NonBlank = "deliberation",
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        self._name = name
        listed: list[Any] = list(models) if isinstance(models, list | tuple) else [models]
        if size is not None and not (isinstance(size, int) and size in SIZES):
            raise InputError(f"size must be 3, 4 or 5, not {size!r:.40}.")
        if rounds > MAX_ROUNDS:
            raise InputError(f"rounds must be 0, 1 or 2, not {rounds}.")
        if max_steps < 2:
            raise InputError("max_steps must be 2 or more: one to look, and one to vote.")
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
            rounds=rounds,
            tools=by_name(() if tools is None else tools, reserved=GIVE_OPINION),
            workspace=None if workspace is None else str(read_workspace(workspace)),
            max_steps=max_steps,
            timeout=timeout,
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
        question: Asked,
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

        The question may be a conversation: its last user message is then asked, and the whole is
        evidence. With a `store`, the run is durable, and an ambiguous question raises `Paused`
        once, unless `clarify` is off. Without one, the decision states the reading that was taken.
        """
        given = {"question": question, "options": options, "evidence": evidence, "rubric": rubric}
        request = self._request(given, clarify and store is not None)
        return self._run(request, config, store, run_id)

    async def adecide(
        self,
        question: Asked,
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
        given = {"question": question, "options": options, "evidence": evidence, "rubric": rubric}
        request = self._request(given, clarify and store is not None)
        return await self._arun(request, config, store, run_id)

    def reconsider(
        self,
        decision: Decision | Json,
        config: RunnableConfig | None = None,
        *,
        evidence: Evidence | None = None,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Decision:
        """Decide again with more `evidence`. A piece replaces an old one of the same name.

        The frame stays, and so do the jurors unless this jury has its own. They vote blind again,
        and don't hear what was decided.

        >>> jury.reconsider(decision, evidence={"load test": "SQLite lost 7% of the writes."})
        """
        return self._run(self._request_again(decision, evidence), config, store, run_id)

    async def areconsider(
        self,
        decision: Decision | Json,
        config: RunnableConfig | None = None,
        *,
        evidence: Evidence | None = None,
        store: StoreLike | None = None,
        run_id: str | None = None,
    ) -> Decision:
        """The async twin of `reconsider`."""
        return await self._arun(self._request_again(decision, evidence), config, store, run_id)

    def as_node(
        self,
        *,
        question: Asked | Callable[[Any], Asked] | None = None,
        options: Sequence[str] | Callable[[Any], Sequence[str] | None] | None = None,
        evidence: Evidence | Callable[[Any], Evidence | None] | None = None,
        rubric: Sequence[str] | Callable[[Any], Sequence[str] | None] | None = None,
        clarify: bool = True,
        key: str = "decision",
    ) -> Runnable[Any, Json]:
        """A node for your own graph, which writes the decision to `key` as plain JSON.

        Each part of the request is a value or a function of your state. By default it is the
        state's key of that name, and the question may also be the state's `messages`. With
        `clarify` and a checkpointer, an ambiguous question interrupts once.
        """
        parts = {"question": question, "options": options, "evidence": evidence, "rubric": rubric}
        return node_of(self.compile(), self.name, parts, bool(clarify), key)

    def as_judge(
        self, criteria: str, *, sees: Sequence[str] | None = None, name: str | None = None
    ) -> Judge:
        """A judge that deliberates on whether a case's output meets `criteria`.

        `sees` names the fields that the jurors see beside the output. It is sure, for a cascade,
        at HIGH confidence, and abstains at PIVOT.
        """
        if name is None and self._name != "deliberation":
            name = self._name
        kind = InvestigatingJudge if self._setup.investigates else DeliberationJudge
        return kind(self._setup, criteria, sees=sees, name=name)

    def _request(self, given: Json, clarify: bool) -> Json:
        request = read_request(given)
        # Now, before a store has recorded a run that could never start.
        private_evidence(self._setup.jurors_for(request), request["evidence"])
        return {**request, "clarify": bool(clarify)}

    def _request_again(self, decision: Decision | Json, evidence: Evidence | None) -> Json:
        earlier = Decision.of(decision)
        frame = earlier.record.frame
        if frame.asked == QUESTION and "output" not in frame.evidence:
            raise InputError("A judge's decision doesn't hold its case. Judge the case again.")
        claimed = {name for juror in self._setup.jurors for name in juror.get("evidence", ())}
        if self._setup.jurors and (
            exposed := [each for each in frame.private if each not in claimed]
        ):
            raise InputError(
                f"The evidence {exposed[0]!r:.60} was private, and this jury would show it to all. "
                "Name it in a juror's `evidence`, or leave `jurors` out to keep the same ones."
            )
        given = request_again(frame, earlier.record.jurors, earlier.to_dict(), evidence)
        return self._request(given, clarify=False)
