"""A juror's own tool loop in the blind round. Each finished call is kept for a resume."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt

from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.judgment import Usage, spent_on
from jurygraph.core.redact import redact
from jurygraph.core.values import digest, plain
from jurygraph.deliberation.forms import unbounded
from jurygraph.deliberation.prompts import GIVE_OPINION
from jurygraph.deliberation.record import Juror, Lookup, Opinion
from jurygraph.deliberation.step import Step, naming
from jurygraph.judges.agent.inquiry import Ending, Inquiry, Trail
from jurygraph.judges.agent.toolbox import MOST_SHOWN, clipped, use
from jurygraph.models.caching import Answer
from jurygraph.models.fallbacks import Handover
from jurygraph.models.limiting import in_turn
from jurygraph.models.reading import Form, read_reply
from jurygraph.models.single import SingleModel
from jurygraph.runtime import internals
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.context import EVERY_SEAT, CallSite
from jurygraph.runtime.deadline import deadline
from jurygraph.runtime.nodes import ambient
from jurygraph.runtime.notes import Notes

_TOOL_TIMEOUT = 120.0


@dataclass
class Investigation:
    step: Step
    juror: Juror
    trail: Trail = field(default_factory=Trail)

    @property
    def lookups(self) -> list[Lookup]:
        """What the model that was asked last has seen, even if it then failed."""
        return [
            Lookup.of(call | {"result": clipped(call["result"] or "", MOST_SHOWN)})
            for call in plain(self.trail.calls)
        ]

    async def run(self, messages: Sequence[BaseMessage], form: Form[Opinion]) -> Answer[Opinion]:
        step, messages = self.step, self.step.with_pictures(messages)
        tools = await in_thread(step.setup.tools_in, step.workspace)
        site = await _keeping(step.site_of(self.juror.name))
        # After a try that came to no opinion, its kept replies would only lead there again.
        tries_key = _key(site, "tries", [each.text for each in messages])
        tries = await _recall(site, tries_key) or 0
        site = replace(site, seat=f"{site.seat}/{tries_key}-{tries}")

        async def inquire(model: SingleModel, handover: Handover | None) -> Answer[Opinion]:
            client, said = await model.client(site.run), list(messages)
            ending = _ending(form if client.is_embedded else unbounded(form), said)
            self.trail.calls = []
            inquiry = Inquiry(model, handover, tools, ending, said, self.trail, self._use)
            async with in_turn(site, client) as admitted:
                opinion = await inquiry.run(admitted, step.setup.max_steps)
            return Answer(opinion, Usage(), model.name)

        try:
            with naming(self.juror.name):
                answer = await step.setup.model_at(self.juror.seat).first(site, messages, inquire)
        except Failure as failure:
            if failure.kind == "no_ruling":
                await _keep(site, tries_key, tries + 1)
            spent = self.trail.usage + spent_on(failure)
            # What it looked up was too much, which is no fault of the question's.
            kind = "no_ruling" if failure.kind == "too_long" and self.trail.calls else failure.kind
            raise Failure(kind, failure.message, usage=spent) from None
        return answer._replace(usage=self.trail.usage + answer.usage)

    async def _use(
        self, site: CallSite, tools: Mapping[str, BaseTool], call: ToolCall
    ) -> tuple[str, bool]:
        key = _key(site, "tool", len(self.trail.calls), call["name"], plain(call["args"]))
        if (kept := await _recall(site, key)) is None:
            seconds = self.step.setup.timeout or _TOOL_TIMEOUT
            result, worked = await _call(
                replace(site, run=self.step.site.run), tools, call, seconds
            )
            kept = [result, worked]
            await _keep(site, key, kept)
        arguments = plain(call["args"])
        self.step.emit("tool_called", seat=self.juror.seat, tool=call["name"], arguments=arguments)
        return kept[0], kept[1]


def without_secrets(lookups: Sequence[Lookup]) -> list[Lookup]:
    return [each.model_copy(update={"result": redact(each.result)}) for each in lookups]


def _ending(form: Form[Opinion], said: Sequence[BaseMessage]) -> Ending[Opinion]:
    def read(reply: AIMessage) -> Opinion:
        shown = "\n".join(each.text for each in said if each.type != "ai")
        try:
            return form.read(read_reply(reply, form, shown=shown))
        except Failure as failure:
            raise ValueError(failure.message) from None

    schema = {key: each for key, each in form.schema.items() if key not in ("title", "description")}
    about = "Give your opinion, once, after you have looked."
    tool = {"name": GIVE_OPINION, "description": about, "parameters": schema}
    return Ending(tool, read, again=f"Call {GIVE_OPINION} once, with every field.")


async def _call(
    site: CallSite, tools: Mapping[str, BaseTool], call: ToolCall, seconds: float
) -> tuple[str, bool]:
    # LangGraph numbers a node's subgraphs and interrupts in order. A resume skips finished tools,
    # so the next one would be handed their results and their answers.
    config = get_config()
    configurable = config["configurable"] | {internals.CHECKPOINTER: None}
    node: internals.Scratchpad = config["configurable"][internals.SCRATCHPAD]
    unanswered = replace(node, resume=[], get_null_resume=lambda consume: None)
    configurable[internals.SCRATCHPAD] = unanswered
    try:
        with ambient({**config, "configurable": configurable}):
            async with deadline(seconds) as clock:
                return await use(site.under(clock), tools, call)
    except TimeoutError:
        return f"The tool gave no result within {seconds:g} s.", False
    except GraphInterrupt:
        raise SetupError(
            f"The tool {call['name']!r} called interrupt(), and a juror's tools can't pause. "
            "Ask the person before the deliberation, and pass the answer as evidence."
        ) from None


async def _keeping(site: CallSite) -> CallSite:
    """The site with a place for this run's calls. A data set has no checkpoints, but a store."""
    site = replace(site, volatile=True)
    if site.run.dataset or (notes := await Notes.above(get_config())) is None:
        return site
    return replace(site, run=replace(site.run, answers=notes, run_id=notes.thread.thread_id))


def _key(site: CallSite, kind: str, *parts: object) -> str:
    # Of a data set's tool calls, only a resume by id keeps any: the row's key sees to that.
    row = site.run.dataset and [site.run.dataset.row, site.run.renewed.get(EVERY_SEAT)]
    return f"{kind}-{digest(site.seat, site.case_id, row if kind == 'tool' else None, parts)}"


async def _recall(site: CallSite, key: str) -> Any:
    answers, run_id = site.run.answers, site.run.run_id
    return await answers.recall(key, run=run_id) if answers and run_id else None


async def _keep(site: CallSite, key: str, value: object) -> None:
    if site.run.answers and site.run.run_id:
        await site.run.answers.keep(key, value, run=site.run.run_id)
