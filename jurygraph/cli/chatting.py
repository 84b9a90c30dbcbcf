"""The chat itself: its prompt, its turns and its slash commands."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import typer
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.tools import BaseTool
from prompt_toolkit import PromptSession
from prompt_toolkit.output import create_output

from jurygraph.cli.common import Terminated, say
from jurygraph.cli.process import output_is_lost
from jurygraph.core.errors import Failure, InputError, JurygraphError, unknown
from jurygraph.core.values import fix_surrogates
from jurygraph.judges.agent.judge import AgentJudge
from jurygraph.judges.agent.toolbox import for_model, use
from jurygraph.models.calling import Model
from jurygraph.reports.text import one_line, visible
from jurygraph.review import Review
from jurygraph.runtime.context import CallSite, RunContext

HELP = """\
/judges                     show the roster
/judges add NAME CRITERIA   seat a judge until you exit (presets: code_review, security_audit)
/judges remove NAME         unseat one
/judges clear               unseat all, and turn auto off
/judges auto on|off         with no judge seated, have 1 to 3 written for each request (remembered)
/new                        forget the conversation
/help                       show this
/exit                       leave, as does Ctrl-D. Ctrl-C cancels a turn."""

_MOST_STEPS = 25
_ROLE = "You are a helpful assistant. Your tools work in the user's project folder."


class Chat:
    def __init__(
        self, tools: Mapping[str, BaseTool], judge_model: str | None, max_revisions: int
    ) -> None:
        self.tools, self.judge_model, self.max_revisions = tools, judge_model, max_revisions
        self.model = Model(None)
        self.roster: dict[str, AgentJudge] = {}
        self.conversation: list[tuple[str, str]] = []
        self.settings = Path(typer.get_app_dir("jurygraph"), "chat.json")
        self.auto = _read_settings(self.settings).get("auto_judges") is not False

    def run(self) -> bool:
        """Talk until the input ends. False if it came from a pipe and a line of it failed."""
        typed = sys.stdin.isatty()
        failed = False
        # One loop for all turns keeps connections open, and its runner turns Ctrl-C into a
        # cancellation, which stops a model or a command that is at work.
        with asyncio.Runner() as runner:
            for model in (self.model, Model(self.judge_model)):
                runner.run(model.client(RunContext()))
            read = _reader(typed)
            say(f"{self.model.name}, with {', '.join(self.tools)}. /help lists the commands.")
            while not output_is_lost.is_set():
                line = ""
                try:
                    line = fix_surrogates(read()).strip()
                    if line in ("/exit", "/quit"):
                        break
                    if re.match(r"/[a-z]*(\s|$)", line):  # "/etc/hosts" starts a question
                        say(self.command(*line.split(maxsplit=3)))
                    elif line:
                        runner.run(self.turn(line))
                except EOFError:
                    break
                except KeyboardInterrupt as interrupt:
                    if isinstance(interrupt, Terminated) or not typed:
                        raise
                    say("\nCancelled." if line else "Ctrl-D or /exit leaves.")
                except JurygraphError as error:
                    failed = True
                    say(f"Error: {error}", style="red")
        return (typed or not failed) and not output_is_lost.is_set()

    async def turn(self, line: str) -> None:
        review = Review(
            self.answer,
            judges=self.roster,
            tools=self.tools.values(),
            auto_judges=self.auto,
            model=self.judge_model,
            max_revisions=self.max_revisions,
            on_status=partial(say, style="dim"),
            timeout=None,  # each call and command has its own, and a download needs none
        )
        answer = (await review.arun([*self.conversation, ("user", line)])).answer
        print(visible(answer), end="\n\n", flush=True)
        self.conversation += [("user", line), ("assistant", answer)]

    async def answer(self, request: list[BaseMessage]) -> str:
        messages = [SystemMessage(_ROLE), *request]
        site, tools = CallSite.current(), list(self.tools.values())
        for _ in range(_MOST_STEPS):
            try:
                reply = (await self.model.converse(site, messages, tools=tools)).value
            except Failure as failure:
                hint = " /new forgets the conversation." if failure.kind == "too_long" else ""
                raise Failure(failure.kind, failure.message + hint) from None
            calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
            if not calls:
                if not reply.text.strip():
                    raise Failure("empty", "The model's reply was empty.")
                return reply.text
            messages.append(reply)
            for call in calls:
                arguments = json.dumps(call["args"], ensure_ascii=False)
                say(one_line(f"[tool] {call['name']} {arguments}"), style="dim")
                result, worked = await use(site, self.tools, call)
                if not worked:
                    say(one_line(f"[tool] {result}"), style="dim")
                messages.append(for_model(call, result, worked))
        raise Failure("no_answer", f"The model was still using tools after {_MOST_STEPS} steps.")

    def command(self, *words: str) -> str:
        """Carry out a slash command, and say what came of it."""
        match words:
            case ["/help"]:
                return HELP
            case ["/new"]:
                self.conversation.clear()
                return "The conversation is forgotten."
            case ["/judges"]:
                pass
            case ["/judges", "add", name, criteria]:
                if name in self.roster:
                    raise InputError(f"{name!r} is seated already. First: /judges remove {name}")
                self.roster[name] = AgentJudge(criteria, model=self.judge_model)
            case ["/judges", "remove", name]:
                if self.roster.pop(name, None) is None:
                    raise unknown("judge", name, self.roster)
            case ["/judges", "clear"]:
                self.roster.clear()
                self.set_auto(False)
            case ["/judges", "auto", "on" | "off" as switch]:
                self.set_auto(switch == "on")
            case _:
                raise InputError(f"{one_line(' '.join(words), 60)} is not a command. Use:\n{HELP}")
        if self.roster:
            unused = ", but seated judges come first" if self.auto else ""
            seated = [f"{name}: {judge.criteria}" for name, judge in self.roster.items()]
            return "\n".join([*seated, f"Auto is {'on' if self.auto else 'off'}{unused}."])
        if self.auto:
            return "No judge is seated. Auto is on: 1 to 3 are written for each request."
        return "No judge is seated. Auto is off: answers are not reviewed."

    def set_auto(self, on: bool) -> None:
        self.auto = on
        kept = _read_settings(self.settings) | {"auto_judges": on}
        try:
            self.settings.parent.mkdir(parents=True, exist_ok=True)
            self.settings.write_text(json.dumps(kept) + "\n")
        except OSError as error:
            say(f"This holds only until you exit: {self.settings}: {error.strerror}.")


def _read_settings(path: Path) -> dict[str, Any]:
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists can raise
        return {}
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads(path.read_bytes()), dict):
            return found
    say(f"{path} can't be read, and is ignored. /judges auto on|off writes it anew.")
    return {}


def _piped_line() -> str:
    """As UTF-8 or else Windows-1252, like the workspace's files. `input` raises on the second."""
    if not (line := sys.stdin.buffer.readline()):
        raise EOFError
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")


def _reader(typed: bool) -> Callable[[], str]:
    if not typed:
        return _piped_line
    session: PromptSession[str] = PromptSession("> ", output=create_output(always_prefer_tty=True))
    return session.prompt
