"""A model with tools as a judge: it looks before it rules."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from jurygraph.core.case import Case, read_label
from jurygraph.core.checks import NonBlank, Positive, PositiveWhole, checked
from jurygraph.core.errors import Failure, InputError, SetupError, unknown
from jurygraph.core.judgment import Judgment, Usage, spent_on
from jurygraph.core.redact import redact
from jurygraph.core.values import Json, digest, fix_surrogates
from jurygraph.datasets.cases import as_case
from jurygraph.judges.agent import prompts
from jurygraph.judges.agent.toolbox import (
    POOL_KEY,
    VERDICT,
    ToolLike,
    by_name,
    clipped,
    for_model,
    listed,
    use,
)
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.judges.llm.cautions import Cautions
from jurygraph.judges.llm.criteria import READY_MADE, Criteria, warn_if_one_word
from jurygraph.judges.llm.prompts import show_case
from jurygraph.judges.llm.view import check_has, read_sees
from jurygraph.judges.workspace.process import read_commands
from jurygraph.judges.workspace.tools import workspace_tools
from jurygraph.models.caching import Answer
from jurygraph.models.calling import Model, Models
from jurygraph.models.fallbacks import Handover
from jurygraph.models.limiting import in_turn
from jurygraph.models.single import SingleModel
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.context import CallSite
from jurygraph.runtime.deadline import deadline
from jurygraph.runtime.user_code import built_in

_TIMEOUT, _EMBEDDED_TIMEOUT = 600.0, 1800.0
_MOST_CALLS_A_STEP = 10
_MOST_RECORDED = 1_000
_FILE_TOOLS, _COMMAND_TOOL = ("list_files", "read_file", "search_files"), "run_command"
# Shared, because an automatic roster makes new judges for each turn, and each would warn again.
_said: set[str] = set()

_Ruling = tuple[bool, str]


class AgentJudge(Judge):
    """Lets a model check the output with tools, then rule by calling `judge_verdict`.

    `criteria` is your own text, `code_review`, `security_audit`, or one of `LLMJudge`'s. `sees`
    names the case's fields that it sees beside the output. With `tools=None` it gets its review's
    tools and, for a case with a `workspace`, those that list, read and search it. A list gives it
    just the tools in it: LangChain tools, or names from among those above. `commands` are all
    that it may run in the workspace. A step is one model call, and `timeout` is in seconds for
    all of a model's steps together. `metadata["tool_calls"]` is the record.

    >>> AgentJudge("code_review", model="ollama:llama3.2", commands=["pytest -q"])
    """

    volatile = True
    scored = False
    calls = (1, 15)

    @checked
    def __init__(
        self,
        criteria: NonBlank,
        *,
        model: Models | None = None,
        tools: Iterable[ToolLike | str] | None = None,
        commands: Sequence[str | Sequence[str]] = (),
        max_steps: PositiveWhole = 15,
        sees: Sequence[str] | None = None,
        name: str | None = None,
        timeout: Positive | None = None,
        retries: int = 3,
    ) -> None:
        super().__init__(name=name, timeout=None)  # ours starts only once the queueing is over
        self.criteria = criteria
        if criteria not in prompts.PRESETS:
            warn_if_one_word(criteria)
        self.shown_fields = read_sees(sees)
        self.__brief = READY_MADE.get(criteria, Criteria(criteria)).seeing(self.shown_fields)
        self.needed_fields = self.shown_fields or ()
        self.max_steps = max_steps
        self.calls = (1, self.max_steps)
        self.__timeout = timeout
        given = [] if tools is None else listed(tools)
        self.__own = by_name(each for each in given if not isinstance(each, str))
        self.__names = None if tools is None else [each for each in given if isinstance(each, str)]
        self.__commands = read_commands(commands)
        if self.__commands and self.__names is not None and _COMMAND_TOOL not in self.__names:
            raise InputError(f"Nothing could run these commands. Add {_COMMAND_TOOL!r} to tools.")
        # A try ends just before the whole does, so that a model that hangs is found to be down.
        self.__model = Model(model, timeout=timeout and 0.95 * timeout, retries=retries)
        self.called_models = (self.__model,)
        self.model_cautions = Cautions(self.called_models, said=_said)

    def _derive_name(self) -> str:
        return self.criteria if self.criteria in prompts.PRESETS else "agent"

    def settings(self) -> Json:
        return {
            "type": "agent",
            "criteria": self.criteria,
            "prompt": digest(prompts.instructions(self.criteria))[:12],
            "model": self.__model.settings,
            "tools": None if self.__names is None else sorted([*self.__names, *self.__own]),
            "commands": self.__commands,
            "max_steps": self.max_steps,
            **({} if self.shown_fields is None else {"sees": list(self.shown_fields)}),
        }

    def prompt(self, case: CaseLike) -> list[BaseMessage]:
        """The messages that its first step sends for this case."""
        case = as_case(case)
        brief = self.__brief.for_case(case)
        shown = show_case(case, brief.shows, notes=brief.notes_on(case))
        return [SystemMessage(prompts.instructions(brief.text)), shown]

    def check_tools(self, pool: Collection[str], *, workspace: bool) -> None:
        """Refuse a tool that is named, but that neither the pool nor a workspace would give."""
        known = [*pool, *(_FILE_TOOLS if workspace else ())]
        if self.__commands:
            if not workspace:
                raise InputError(f"Judge {self.name!r} has commands, so it needs a workspace.")
            known.append(_COMMAND_TOOL)
        for name in self.__names or ():
            if name not in known:
                raise unknown("tool", name, dict.fromkeys(known))

    def _tools_for(self, case: Case) -> dict[str, BaseTool]:
        pool = ensure_config()["configurable"].get(POOL_KEY, {})
        try:
            self.check_tools(pool, workspace=True)
        except InputError as error:
            raise SetupError(str(error)) from None
        offered = dict(pool)
        if case.workspace:
            try:
                local = by_name(workspace_tools(case.workspace, commands=self.__commands))
            except InputError as error:
                raise Failure("no_workspace", str(error)) from None
            offered = local | offered
            if self.__commands:
                offered[_COMMAND_TOOL] = local[_COMMAND_TOOL]
        elif self.__commands or not offered.keys() >= set(self.__names or ()):
            raise Failure("missing_field", "The case has no workspace, which this judge needs.")
        if self.__names is None:
            return offered
        return {name: offered[name] for name in self.__names} | self.__own

    @built_in
    async def assess(self, case: Case) -> Judgment:
        tools = await in_thread(self._tools_for, case)
        if not tools:  # with any, it can look up what the case lacks
            check_has(case, self.__brief.needs)
        self.model_cautions.warn_once(self.name, case.metadata)
        site, opening, record = CallSite.current(), self.prompt(case), _Record(self.__model.name)

        # A backup starts afresh, as it could not take over another provider's signed reasoning.
        async def inquire(model: SingleModel, handover: Handover | None) -> Answer[_Ruling]:
            client = await model.client(site.run)
            record.metadata["model"] = model.name
            inquiry = _Inquiry(model, handover, tools, list(opening), record)
            seconds = self.__timeout or (_EMBEDDED_TIMEOUT if client.is_embedded else _TIMEOUT)
            try:
                async with in_turn(site, client) as admitted, deadline(seconds) as clock:
                    ruling = await inquiry.run(admitted.under(clock), self.max_steps)
            except TimeoutError:
                late = f"No ruling within {seconds:g} s. Raise `timeout`."
                raise Failure("timeout", late) from None
            return Answer(ruling, Usage(), model.name)

        try:
            (approved, feedback), wasted, _ = await self.__model.first(site, opening, inquire)
            record.usage += wasted
        except Failure as failure:
            record.usage += spent_on(failure)
            raise Failure(failure.kind, failure.message, **record.fields()) from None
        except SetupError as error:
            if POOL_KEY not in ensure_config()["configurable"]:
                raise
            # In a review it is one more error, and a quota can run out after several steps.
            raise Failure("setup", str(error), **record.fields()) from None
        return Judgment(passed=approved, reasoning=feedback, **record.fields())


class _Record:
    """What has been used and done for a case so far."""

    def __init__(self, model: str) -> None:
        self.usage = Usage()
        self.metadata: Json = {"model": model, "tool_calls": []}

    def fields(self) -> Json:
        return {"usage": self.usage, "metadata": self.metadata}


@dataclass
class _Inquiry:
    """One model's tool loop for one case."""

    model: SingleModel
    handover: Handover | None
    tools: Mapping[str, BaseTool]
    messages: list[BaseMessage]
    record: _Record

    async def run(self, site: CallSite, steps: int) -> _Ruling:
        # Claude refuses its own thinking once the tools or messages before it have changed. So
        # the tools stay to the end, and messages are only ever added.
        offered = [*(self.tools.values() if steps > 1 else ()), prompts.VERDICT_TOOL]
        has_asked_again = False
        for steps_left in reversed(range(steps)):
            if self.tools and not steps_left:
                self.messages.append(HumanMessage(prompts.LAST_STEP))
                # The embedded model heeds its grammar, not a request, and signs nothing.
                if (await self.model.client(site.run)).is_embedded:
                    offered = [prompts.VERDICT_TOOL]
            reply, used, _ = await self.model.converse(
                site, self.messages, self.handover, tools=offered, prose=False
            )
            self.record.usage += used
            calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
            if any(call["name"] != VERDICT for call in calls):
                if not steps_left:
                    self.record.metadata["reply"] = _spelled_out(reply, calls)
                    break
                self.messages.append(reply)
                for number, call in enumerate(calls):
                    self.messages.append(await self._answer(site, call, number))
                continue
            try:
                return _ruling(calls)
            except ValueError as problem:
                if has_asked_again or not steps_left:
                    self.record.metadata["reply"] = _spelled_out(reply, calls)
                    raise Failure("no_ruling", str(problem)) from None
                has_asked_again = True
                said = _spelled_out(reply, calls) or "(nothing)"
                self.messages += [AIMessage(said), HumanMessage(f"{problem} {prompts.AGAIN}")]
        raise Failure("no_ruling", f"No ruling within {steps} steps. Raise `max_steps`.")

    async def _answer(self, site: CallSite, call: ToolCall, number: int) -> ToolMessage:
        entry = {"tool": call["name"], "arguments": call["args"], "ok": False, "result": None}
        self.record.metadata["tool_calls"].append(entry)  # now, as the call may hang
        worked = False
        if call["name"] == VERDICT:
            result = prompts.TOO_EARLY
        elif number >= _MOST_CALLS_A_STEP:
            result = f"Not run: a step takes at most {_MOST_CALLS_A_STEP} calls."
        else:
            result, worked = await use(site, self.tools, call)
        entry.update(ok=worked, result=clipped(redact(result), _MOST_RECORDED))
        return for_model(call, result, worked)


def _ruling(calls: Sequence[ToolCall]) -> _Ruling:
    if not calls:
        raise ValueError(f"The reply has no call of {VERDICT}, and prose is not a ruling.")
    given = [call["args"] if isinstance(call["args"], dict) else {} for call in calls]
    labels = {read_label(arguments.get("approved")) for arguments in given}
    if None in labels:
        raise ValueError(f"{VERDICT} needs `approved`, as true or false.")
    if len(labels) > 1:
        raise ValueError("The reply both approves and rejects.")
    feedback = dict.fromkeys(str(arguments.get("feedback") or "").strip() for arguments in given)
    return labels == {"pass"}, "\n".join(filter(None, feedback))


def _spelled_out(reply: AIMessage, calls: Sequence[ToolCall]) -> str:
    made = [f"{call['name']}({json.dumps(call['args'], default=str)})" for call in calls]
    return fix_surrogates("\n".join([reply.text, *made]).strip())
