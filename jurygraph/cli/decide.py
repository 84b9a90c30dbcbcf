"""`jurygraph decide`."""

import json
import sys
import time
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

import typer
from typer import Argument, Option

from jurygraph.cli import common
from jurygraph.cli.common import DEFAULT_STORE, JsonOption, StoreOption, say

if TYPE_CHECKING:
    from jurygraph.deliberation.deliberation import Deliberation
    from jurygraph.deliberation.record import Decision
    from jurygraph.storage.store import Store

ChasingFlips = Annotated[
    int | None,
    Option(metavar="N", min=1, help="How many flips to the majority make a bandwagon (1)."),
]


class Command(TypedDict):
    """The command as it is stored, for `jurygraph resume`."""

    command: str
    folder: str
    panel: dict[str, Any]
    """Keyword arguments of `Deliberation`, with `tools` as they were named."""
    verbose: bool
    out: str | None
    since: float
    """Stored answers from before this time aren't reused."""


def _many(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=f"{help} Repeat it for more.")


def decide(
    question: Annotated[str, Argument(help="What to decide: a choice, a claim or a plan.")],
    options: Annotated[list[str] | None, _many("--option", "TEXT", "An option.")] = None,
    rubric: Annotated[list[str] | None, _many("--rubric", "TEXT", "A criterion.")] = None,
    evidence: Annotated[
        list[str] | None, _many("--evidence", "FILE", "A text file, or - for standard input.")
    ] = None,
    models: Annotated[
        list[str] | None,
        _many("--model", "PROVIDER:NAME", "By default JURYGRAPH_MODEL, else local:."),
    ] = None,
    size: Annotated[
        int | None, Option(metavar="N", help="3 to 5 jurors. By default the foreman chooses.")
    ] = None,
    jurors: Annotated[
        list[str] | None, _many("--juror", "PERSONA", "Seat this juror; give 3 to 5.")
    ] = None,
    evidence_for: Annotated[
        list[str] | None,
        _many("--evidence-for", "PERSONA=FILE", "A file that only this --juror sees."),
    ] = None,
    workspace: Annotated[
        str | None, Option(metavar="FOLDER", help="Let the jurors read and search these files.")
    ] = None,
    tools: Annotated[
        list[str] | None,
        _many("--tools", "MODULE:ATTRIBUTE", "Give them this LangChain tool, or list of tools."),
    ] = None,
    max_steps: Annotated[
        int, Option(metavar="N", help="The most model calls of a juror who has tools.")
    ] = 10,
    rounds: Annotated[
        int, Option(metavar="N", help="The most rounds of deliberation. 0 is a blind vote alone.")
    ] = 2,
    chasing_flips: ChasingFlips = None,
    clarify: Annotated[
        bool | None,
        Option(help="Whether an ambiguous question is asked back. By default, in a terminal."),
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="The deadline of each model or tool call.")
    ] = None,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Show each juror's path and the tally too.")
    ] = False,
    as_json: JsonOption = False,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write the decision record, as .md or .json.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    fresh: Annotated[bool, Option("--fresh", help="Reuse no stored answer.")] = False,
) -> None:
    """Put a hard question to a jury. It votes blind, argues, and commits."""
    from jurygraph.deliberation.request import read_request
    from jurygraph.reports.text import one_line
    from jurygraph.storage.run_log import new_run_id

    own_files = _read_own_files(evidence_for or [], jurors or [], [*(evidence or ()), workspace])
    files = [*(evidence or ()), *(file for each in own_files.values() for file in each)]
    if out:
        _check_out(out, store, *files)
    asked = {"question": question, "options": options, "rubric": rubric}
    pieces = {file: _read_evidence(file) for file in dict.fromkeys(files)}
    request = dict(read_request({**asked, "evidence": dict(pieces.values())}))
    seated = [
        {"persona": persona, "evidence": [pieces[file][0] for file in own_files.get(persona, ())]}
        for persona in jurors or ()
    ]
    request["clarify"] = sys.stdin.isatty() if clarify is None else clarify
    panel: dict[str, Any] = {
        "models": models or None,
        "size": size,
        "jurors": seated or None,
        "rounds": rounds,
        "tools": tools,
        "workspace": workspace,
        "max_steps": max_steps,
        "timeout": timeout,
        "chasing_flips": chasing_flips or 1,
        "name": one_line(question, 60),
    }
    with common.using_model(None) as used:
        jury = _seat(panel)
    command: Command = {
        "command": "decide",
        "folder": str(Path.cwd()),
        "panel": panel | {"models": models or used},
        "verbose": verbose,
        "out": out,
        "since": time.time() if fresh else 0.0,
    }
    run_id = new_run_id()
    with common.open_store(store) as kept:
        kept.log.keep_command(run_id, command)
        say(f"Starting run {run_id}.")
        _finish(_run(jury, kept, run_id, request, command), command, as_json)


def resume(store: "Store", run_id: str, command: Command, as_json: bool) -> None:
    """Finish a run. Its evidence is in the store, so the files may have changed or gone."""
    with chdir(command["folder"]):
        if command["out"]:
            _check_out(command["out"])
        say(f"Going on with run {run_id}.")
        jury = _seat(command["panel"])
        _finish(_run(jury, store, run_id, None, command), command, as_json)


def _seat(panel: dict[str, Any]) -> "Deliberation":
    from jurygraph.deliberation.deliberation import Deliberation

    options: dict[str, Any] = panel | {"tools": common.import_tools(panel.get("tools") or ())}
    return Deliberation(**options)


def _check_out(out: str, *inputs: str) -> None:
    from jurygraph.datasets.overwriting import check_replaceable
    from jurygraph.datasets.writing import check_writable

    if Path(out).suffix.lower() not in (".md", ".json"):
        raise typer.BadParameter(f"{out} must end in .md or .json", param_hint="--out")
    check_writable(out, inputs=inputs)
    check_replaceable(out, "decision")


def _read_own_files(
    given: list[str], jurors: list[str], shared: list[str | None]
) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for each in given:
        persona, _, file = each.partition("=")
        if not (file and jurors.count(persona) == 1):
            problem = f"{each!r} must be PERSONA=FILE, for the persona of one --juror"
            raise typer.BadParameter(problem, param_hint="--evidence-for")
        for place in filter(None, shared):
            is_inside = Path(file).resolve().is_relative_to(Path(place).resolve())
            if file == place or (is_inside and file != "-"):
                problem = f"every juror could read {file}, through {place}. Move it, or share it"
                raise typer.BadParameter(problem, param_hint="--evidence-for")
        files.setdefault(persona, []).append(file)
    return files


def _read_evidence(path: str) -> tuple[str, str]:
    from jurygraph.core.errors import InputError
    from jurygraph.deliberation.request import MAX_CHARACTERS

    name, text = common.read_input(path, limit=MAX_CHARACTERS)
    if not text.strip():
        raise InputError(f"{name} is empty. Leave it out, or put the evidence in it.")
    return name, text.replace("\r\n", "\n").strip("\n")


def _run(
    jury: "Deliberation",
    store: "Store",
    run_id: str,
    request: dict[str, Any] | None,
    command: Command,
) -> "Decision":
    import asyncio

    from jurygraph.core.errors import Incomplete, SetupError
    from jurygraph.core.question import Paused
    from jurygraph.runtime.context import RUN_KEY, RunContext

    context = RunContext(on_event=_show_progress, since=command["since"])
    kept: dict[str, Any] = {"store": store, "config": {"configurable": {RUN_KEY: context}}}
    hint = f"To go on: {common.resume_hint(store, run_id)}"
    if request:
        work = jury.adecide(**request, run_id=run_id, **kept)
    else:
        work = jury.aresume(run_id, **kept)
    while True:
        try:
            return asyncio.run(work)
        except Paused as paused:
            question = paused.questions[0]
        except KeyboardInterrupt:
            say(f"Stopped. Every answer is kept. {hint}")
            raise typer.Exit(common.INCOMPLETE) from None
        except (Incomplete, SetupError) as error:
            raise type(error)(f"{error}\n{hint}") from None
        say(f"The foreman asks: {question.text}")
        if (answer := common.read_line("Your answer (or Enter for its best guess): ")) is None:
            say(f"The run waits for your answer. {hint}", style="yellow")
            raise typer.Exit(common.INCOMPLETE)
        work = jury.aresume(run_id, {question.id: answer}, **kept)


def _show_progress(event: dict[str, Any]) -> None:
    from jurygraph.deliberation.record import Frame
    from jurygraph.reports.decision import frame_view, panel_view
    from jurygraph.reports.text import one_line

    match event:
        case {"event": "framed", "frame": frame}:
            named = {**frame, "evidence": dict.fromkeys(frame["evidence"], "")}
            common.console(stderr=True).print(frame_view(Frame.of(named)))
        case {"event": "assembled", "panel": panel}:
            common.console(stderr=True).print(panel_view(panel))
        case {"event": "round_started", "round": number}:
            say(f"Deliberation, round {number}" if number else "Blind round", style="bold")
        case {"event": "tool_called", "seat": seat, "tool": tool, "arguments": arguments}:
            call = f"{tool} {json.dumps(arguments, ensure_ascii=False)}"
            say(f"  juror {seat} calls {one_line(call, 80)}", style="dim")
        case {"event": "juror_finished", "seat": seat, "error": str(cause)}:
            say(f"  juror {seat} was lost: {one_line(cause)}", style="yellow")
        case {"event": "juror_finished", "seat": seat, "choice": choice}:
            moves = {None: "holds", True: "flips to", False: "flips, unearned, to"}
            move = moves[event["earned"]] if event["round"] else "chooses"
            say(f"  juror {seat} {move} {one_line(choice, 80)} ({event['confidence']:g})")
        case {"event": "tallied"}:
            say("Writing up the verdict", style="bold")


def _finish(decision: "Decision", command: Command, as_json: bool) -> None:
    from jurygraph.datasets.writing import replacing
    from jurygraph.reports.decision import decision_view, markdown
    from jurygraph.reports.text import usage_line

    say(f"{usage_line(decision.usage)}.\n")
    if as_json:
        common.print_json(decision.to_dict())
    else:
        common.console().print(decision_view(decision, verbose=command["verbose"]))
    if out := command["out"]:
        with replacing(out) as file:
            if Path(out).suffix.lower() == ".md":
                file.write(markdown(decision))
            else:
                print(json.dumps(decision.to_dict(), indent=2, ensure_ascii=False), file=file)
