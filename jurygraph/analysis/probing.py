"""Trying a jury's models with real calls, to learn what works before a run pays to find out."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

from langchain_core.messages import HumanMessage, SystemMessage

from jurygraph.core.case import read_label
from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.judgment import Judgment, Usage
from jurygraph.core.redact import redact
from jurygraph.core.values import Json
from jurygraph.deliberation.judge import InvestigatingJudge
from jurygraph.judges.agent.judge import AgentJudge
from jurygraph.judges.agent.prompts import VERDICT_TOOL
from jurygraph.judges.agent.toolbox import VERDICT
from jurygraph.judges.base import Judge
from jurygraph.judges.entailment.judge import Entailment
from jurygraph.judges.llm.scales import PassFail
from jurygraph.models.clients import Client
from jurygraph.models.fallbacks import Outage
from jurygraph.models.faults import TransientFailure
from jurygraph.models.local import ChatLocal, classifier_files
from jurygraph.models.local.engine import needs_download
from jurygraph.models.resolving import members, secrets_of
from jurygraph.models.single import SingleModel
from jurygraph.runtime.context import CallSite, RunContext

CHECKS = ("key", "structured_output", "tools", "price")
_MOST_CALLS, _TIME_TO_BUILD = 4, 60

_SCALE = PassFail()
_QUESTION = "Is 2 + 2 = 4 right? Give your ruling, with a reason of a few words."
"""It names no field, so a reply can have the right ones only if the schema reached the model."""


class Finding(NamedTuple):
    """A `warning` is about something that doesn't work, but that this jury can do without."""

    status: Literal["ok", "warning", "failed", "untested"]
    detail: str


_NOT_DOWNLOADED = Finding(
    "untested", "It is not downloaded yet, and may take gigabytes. Add --download to do that now."
)


@dataclass
class Checkup:
    """One distinct model, the seats that call it, and what was found."""

    model: SingleModel
    seats: list[str] = field(default_factory=list)
    needs: set[str] = field(default_factory=set)
    findings: dict[str, Finding] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)


async def check_models(jury: Judge, *, timeout: float, download: bool) -> list[Checkup]:
    """Try all the jury's models at once, backups too, with no store and no retries."""
    checkups: list[Checkup] = []
    for path, judge in jury.walk():
        for model in (each for called in judge.called_models for each in called.alternatives):
            checkup = next((each for each in checkups if _is_same(each.model, model)), None)
            if checkup is None:
                checkups.append(checkup := Checkup(model))
            if (seat := "/".join(path)) not in checkup.seats:
                checkup.seats.append(seat)
            checkup.needs.add("tools" if isinstance(judge, AgentJudge) else "structured_output")
            if isinstance(judge, InvestigatingJudge):
                checkup.needs.add("tools")
    await asyncio.gather(*(_Probe(each, timeout, download).run() for each in checkups))
    return checkups


def check_classifiers(jury: Judge, *, download: bool) -> dict[str, Finding]:
    """Whether each loads, by its name."""
    judges = {judge.model: judge for _, judge in jury.walk() if isinstance(judge, Entailment)}
    return {name: _loads(judge, download) for name, judge in judges.items()}


def _loads(judge: Entailment, download: bool) -> Finding:
    try:
        if not download and classifier_files.needs_download(judge.model):
            return _NOT_DOWNLOADED
        judge.prepare()
    except SetupError as fault:
        return _from_fault(fault)
    return Finding("ok", "The classifier is ready.")


def _is_same(one: SingleModel, other: SingleModel) -> bool:
    """Objects that look alike may hold different credentials, so each is tried."""
    is_named_alike = isinstance(one.source, Mapping) and one.source == other.source
    return (is_named_alike or one.source is other.source) and one.price == other.price


class _Tally:
    """A meter that adds up every reply, also those that end in an error."""

    refused = False

    def __init__(self) -> None:
        self.usage = Usage()
        self.may_ask_again = False

    async def admit(self, model: str) -> None:
        if self.usage.calls and not self.may_ask_again:
            raise Failure("unreadable", "The first reply could not be read.")

    def record(self, usage: Usage, *, reused: bool) -> None:
        self.usage += usage

    def stop(self, reason: str) -> None:
        """There is no run to stop."""


class _Probe:
    def __init__(self, checkup: Checkup, timeout: float, download: bool) -> None:
        self._checkup, self._download = checkup, download
        self._tally = _Tally()
        self._site = CallSite(run=RunContext(meter=self._tally))
        given = checkup.model
        is_embedded = _is_embedded(given)
        self._model = SingleModel(given.source, given.price, None if is_embedded else timeout, 0)
        # A call has its own deadline. This one is for building a client, which may go online.
        self._seconds = None if is_embedded else _TIME_TO_BUILD + _MOST_CALLS * timeout
        self._secrets = secrets_of(given.source)

    async def run(self) -> None:
        found: dict[str, Finding] = {}
        try:
            async with asyncio.timeout(self._seconds):
                await self._examine(found)
        except (Failure, SetupError) as fault:
            found["key"] = _from_fault(fault)
        except TimeoutError:
            late = f"{self._model.name} could not be reached. Check its address and credentials."
            found.setdefault("key", Finding("untested", late))
        for name in CHECKS:
            status, detail = found.get(name, Finding("untested", ""))
            if status == "failed" and name not in ("key", *self._checkup.needs):
                status, detail = "warning", f"No seat needs this. {detail}"
            self._checkup.findings[name] = Finding(status, redact(detail, *self._secrets))
        self._checkup.usage = self._tally.usage

    async def _examine(self, found: dict[str, Finding]) -> None:
        client = await self._model.client(self._site.run)
        self._secrets += client.secrets
        local = [chat.model for chat in members(client.chat) if isinstance(chat, ChatLocal)]
        if not self._download and any(map(needs_download, local)):
            found["key"] = _NOT_DOWNLOADED
            return
        try:
            found["structured_output"] = await self._structured_output(client)
        except (Failure, SetupError) as fault:
            if not self._tally.usage.calls:
                raise
            found["structured_output"] = _from_fault(fault)
        found["key"] = Finding("ok", "The model answered.")
        self._tally.may_ask_again = True
        try:
            found["tools"] = await self._tools()
        except (Failure, SetupError) as fault:
            found["tools"] = _from_fault(fault)
        found["price"] = self._price()

    async def _structured_output(self, client: Client) -> Finding:
        form = _SCALE.form
        if client.structured(form) is not None:
            read = partial(_read_exactly, names=set(client.worded(form).properties))
            exact = replace(form, read=read, prose=False)
            try:
                await self._model.ask(self._site, [HumanMessage(_QUESTION)], exact)
            except Failure as failure:
                if failure.kind != "unreadable":
                    raise
            else:
                if client.structured(form) is not None:  # or else that reply was to plain text
                    return Finding("ok", "The reply kept to the schema.")
        self._tally.may_ask_again = True
        spelled_out = SystemMessage(f"Reply with one JSON object: {_SCALE.instructions}")
        await self._model.ask(self._site, [spelled_out, HumanMessage(_QUESTION)], form)
        cause = "takes no schema" if client.structured(form) is None else "ignored the schema"
        return Finding(
            "warning",
            f"It {cause}, but ruled when asked in text, as judges will. To have fewer unreadable "
            "replies, use a model and a server that support JSON schemas.",
        )

    async def _tools(self) -> Finding:
        asked = [HumanMessage(f"{_QUESTION} Do so by calling {VERDICT}.")]
        answer = await self._model.converse(self._site, asked, tools=[VERDICT_TOOL], prose=False)
        for call in answer.value.tool_calls:
            if call["name"] == VERDICT and read_label(call["args"].get("approved")):
                return Finding("ok", "It called the tool that it was given.")
        return Finding(
            "failed",
            "It made no valid call of the tool that it was given. For agent judges, use a model "
            "that calls tools, on a server that has them turned on.",
        )

    def _price(self) -> Finding:
        usage = self._tally.usage
        if usage.cost is not None:
            is_own = self._model.price is not None
            return Finding("ok", "Your own price is used." if is_own else "Its cost is known.")
        if not usage.input_tokens:
            return Finding(
                "warning",
                "The server reports no tokens, so the cost is unknown. Limit runs by --max-calls.",
            )
        return Finding(
            "warning",
            "No price is known, so --max-cost can't be kept. Give the model one, in dollars for a "
            "million tokens, such as `price: {input: 0.2, output: 0.6}`.",
        )


def _is_embedded(model: SingleModel) -> bool:
    if isinstance(model.source, Mapping):
        return model.name.startswith("local:")
    return any(isinstance(chat, ChatLocal) for chat in members(model.source))


def _read_exactly(fields: Json, names: set[str]) -> Judgment:
    """Judges forgive another spelling, but here it shows that no schema held."""
    if not (fields.keys() == names and fields[_SCALE.key] in _SCALE.schema["enum"]):
        raise ValueError("The reply does not keep to the schema.")
    return _SCALE.form.read(fields)


def _from_fault(fault: Failure | SetupError) -> Finding:
    """A fault that may pass says nothing about what was being tried."""
    if isinstance(fault, SetupError):
        return Finding("failed", str(fault))
    if fault.kind == "timeout":
        return Finding("untested", "No reply came in time. Check the server, or raise --timeout.")
    if isinstance(fault, TransientFailure | Outage):
        return Finding("untested", f"{fault.message} Check again when that has passed.")
    if fault.kind in ("bad_request", "model", "unreadable", "empty"):
        return Finding("failed", f"{fault.message} Check its options, or use another model.")
    return Finding("failed", fault.message)
