"""A model with tools as a judge: it looks before it rules."""

from collections.abc import Collection, Iterable, Sequence

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from jurygraph.core.case import Case, read_label
from jurygraph.core.checks import NonBlank, Positive, PositiveWhole, checked
from jurygraph.core.errors import Failure, InputError, SetupError, unknown
from jurygraph.core.judgment import Judgment, Usage, spent_on
from jurygraph.core.values import Json, digest
from jurygraph.datasets.cases import as_case
from jurygraph.judges.agent import prompts
from jurygraph.judges.agent.inquiry import Ending, Inquiry, Trail, calls_in
from jurygraph.judges.agent.toolbox import (
    POOL_KEY,
    VERDICT,
    ToolLike,
    by_name,
    for_judgment,
    listed,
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
        site, opening = CallSite.current(), self.prompt(case)
        trail, asked = Trail(), self.__model.name

        async def inquire(model: SingleModel, handover: Handover | None) -> Answer[_Ruling]:
            nonlocal asked
            client = await model.client(site.run)
            asked = model.name
            inquiry = Inquiry(model, handover, tools, _ENDING, list(opening), trail)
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
            trail.usage += wasted
        except Failure as failure:
            trail.usage += spent_on(failure)
            raise Failure(failure.kind, failure.message, **_fields(trail, asked)) from None
        except SetupError as error:
            if POOL_KEY not in ensure_config()["configurable"]:
                raise
            # In a review it is one more error, and a quota can run out after several steps.
            raise Failure("setup", str(error), **_fields(trail, asked)) from None
        return Judgment(passed=approved, reasoning=feedback, **_fields(trail, asked))


def _fields(trail: Trail, model: str) -> Json:
    metadata: Json = {"model": model, "tool_calls": [for_judgment(call) for call in trail.calls]}
    if trail.last_words is not None:
        metadata["reply"] = trail.last_words
    return {"usage": trail.usage, "metadata": metadata}


def _ruling(reply: AIMessage) -> _Ruling:
    if not (calls := calls_in(reply)):
        raise ValueError(f"The reply has no call of {VERDICT}, and prose is not a ruling.")
    given = [call["args"] if isinstance(call["args"], dict) else {} for call in calls]
    labels = {read_label(arguments.get("approved")) for arguments in given}
    if None in labels:
        raise ValueError(f"{VERDICT} needs `approved`, as true or false.")
    if len(labels) > 1:
        raise ValueError("The reply both approves and rejects.")
    feedback = dict.fromkeys(str(arguments.get("feedback") or "").strip() for arguments in given)
    return labels == {"pass"}, "\n".join(filter(None, feedback))


_ENDING = Ending(prompts.VERDICT_TOOL, _ruling, prompts.AGAIN)
