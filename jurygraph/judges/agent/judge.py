"""A model with tools as a judge: it looks before it rules."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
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
from jurygraph.core.judgment import Judgment, Usage
from jurygraph.core.redact import redact
from jurygraph.core.values import Json, digest, fix_surrogates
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
from jurygraph.judges.llm.prompts import show_case
from jurygraph.judges.workspace.process import read_commands
from jurygraph.judges.workspace.tools import workspace_tools
from jurygraph.models.calling import Model
from jurygraph.models.limiting import in_turn
from jurygraph.models.resolving import ModelLike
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


class AgentJudge(Judge):
    """Lets a model check the output with tools, then rule by calling `judge_verdict`.

    `criteria` is your own text, or `code_review` or `security_audit`. With `tools=None` it gets
    its review's tools and, for a case with a `workspace`, those that list, read and search it.
    A list gives it just the tools in it: LangChain tools, or names from among those above.
    `commands` are all that it may run in the workspace. A step is one model call, and `timeout`
    is in seconds for all steps together. The judgment's `metadata["tool_calls"]` is its record.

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
        model: ModelLike | None = None,
        tools: Iterable[ToolLike | str] | None = None,
        commands: Sequence[str | Sequence[str]] = (),
        max_steps: PositiveWhole = 15,
        name: str | None = None,
        timeout: Positive | None = None,
        retries: int = 3,
    ) -> None:
        super().__init__(name=name, timeout=None)  # ours starts only once the queueing is over
        self.criteria = criteria
        self.max_steps = max_steps
        self.calls = (1, self.max_steps)
        self.__timeout = timeout
        given = [] if tools is None else listed(tools)
        self.__own = by_name(each for each in given if not isinstance(each, str))
        self.__names = None if tools is None else [each for each in given if isinstance(each, str)]
        self.__commands = read_commands(commands)
        if self.__commands and self.__names is not None and _COMMAND_TOOL not in self.__names:
            raise InputError(f"Nothing could run these commands. Add {_COMMAND_TOOL!r} to tools.")
        self.__model = Model(model, timeout=timeout, retries=retries)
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
        }

    def prompt(self, case: CaseLike) -> list[BaseMessage]:
        """The messages that its first step sends for this case."""
        shown = show_case(Case.of(case), ("input", "context", "reference"))
        return [SystemMessage(prompts.instructions(self.criteria)), HumanMessage(shown)]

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
        self.model_cautions.warn_once(self.name, case.metadata)
        inquiry = _Inquiry(self.__model, tools, self.prompt(case))
        site = CallSite.current()
        client = await self.__model.client(site.run)
        seconds = self.__timeout or (_EMBEDDED_TIMEOUT if client.is_embedded else _TIMEOUT)
        try:
            async with in_turn(site, client) as site, deadline(seconds) as clock:
                approved, feedback = await inquiry.run(site.under(clock), self.max_steps)
        except TimeoutError:
            late = f"No ruling within {seconds:g} s. Raise `timeout`."
            raise Failure("timeout", late, **inquiry.fields()) from None
        except Failure as failure:
            inquiry.usage += failure.fields.get("usage", Usage())
            raise Failure(failure.kind, failure.message, **inquiry.fields()) from None
        except SetupError as error:
            if POOL_KEY not in ensure_config()["configurable"]:
                raise
            # In a review it is one more error, and a quota can run out after several steps.
            raise Failure("setup", str(error), **inquiry.fields()) from None
        return Judgment(passed=approved, reasoning=feedback, **inquiry.fields())


class _Inquiry:
    """One case's tool loop, and what it has used and done so far."""

    def __init__(
        self, model: Model, tools: Mapping[str, BaseTool], messages: list[BaseMessage]
    ) -> None:
        self.model = model
        self.tools = tools
        self.messages = messages
        self.usage = Usage()
        self.record: Json = {"model": model.name, "tool_calls": []}

    def fields(self) -> Json:
        return {"usage": self.usage, "metadata": self.record}

    async def run(self, site: CallSite, steps: int) -> tuple[bool, str]:
        has_asked_again = False
        for steps_left in reversed(range(steps)):
            if self.tools and not steps_left:
                self.messages.append(HumanMessage(prompts.LAST_STEP))
            offered = [*(self.tools.values() if steps_left else ()), prompts.VERDICT_TOOL]
            reply, used = await self.model.converse(site, self.messages, tools=offered, prose=False)
            self.usage += used
            calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
            if any(call["name"] != VERDICT for call in calls):
                if not steps_left:
                    self.record["reply"] = _spelled_out(reply, calls)
                    break
                self.messages.append(reply)
                for number, call in enumerate(calls):
                    self.messages.append(await self._answer(site, call, number))
                continue
            try:
                return _ruling(calls)
            except ValueError as problem:
                if has_asked_again or not steps_left:
                    self.record["reply"] = _spelled_out(reply, calls)
                    raise Failure("no_ruling", str(problem)) from None
                has_asked_again = True
                said = _spelled_out(reply, calls) or "(nothing)"
                self.messages += [AIMessage(said), HumanMessage(f"{problem} {prompts.AGAIN}")]
        raise Failure("no_ruling", f"No ruling within {steps} steps. Raise `max_steps`.")

    async def _answer(self, site: CallSite, call: ToolCall, number: int) -> ToolMessage:
        entry = {"tool": call["name"], "arguments": call["args"], "ok": False, "result": None}
        self.record["tool_calls"].append(entry)  # now, so that a call that hangs is on record
        worked = False
        if call["name"] == VERDICT:
            result = prompts.TOO_EARLY
        elif number >= _MOST_CALLS_A_STEP:
            result = f"Not run: a step takes at most {_MOST_CALLS_A_STEP} calls."
        else:
            result, worked = await use(site, self.tools, call)
        entry.update(ok=worked, result=clipped(redact(result), _MOST_RECORDED))
        return for_model(call, result, worked)


def _ruling(calls: Sequence[ToolCall]) -> tuple[bool, str]:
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
