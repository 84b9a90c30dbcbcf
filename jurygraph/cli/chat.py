"""`jurygraph chat`."""

from typing import Annotated

import typer
from typer import Option

from jurygraph.cli import common


def chat(
    model: Annotated[
        str | None,
        Option(metavar="PROVIDER:NAME", help="By default JURYGRAPH_MODEL, else local:."),
    ] = None,
    judge_model: Annotated[
        str | None, Option(metavar="PROVIDER:NAME", help="Another model for the judges.")
    ] = None,
    workspace: Annotated[
        str, Option(metavar="FOLDER", help="What the models may list, read and search.")
    ] = ".",
    allow_command: Annotated[
        list[str] | None,
        Option(metavar="COMMAND", help='Let them run exactly this, such as "pytest -q".'),
    ] = None,
    tools: Annotated[
        list[str] | None,
        Option(metavar="MODULE:ATTRIBUTE", help="Give them this LangChain tool, or list of tools."),
    ] = None,
    max_revisions: Annotated[
        int, Option(metavar="N", min=0, help="How often an answer may be sent back.")
    ] = 2,
) -> None:
    """Chat about the files in a folder. Judges check each answer before you see it."""
    from jurygraph.cli.chatting import Chat
    from jurygraph.judges.agent.toolbox import by_name
    from jurygraph.judges.workspace.tools import workspace_tools

    pool = workspace_tools(workspace, commands=allow_command or ())
    named = by_name([*pool, *common.import_tools(tools or ())])
    with common.using_model(model):
        complete = Chat(named, judge_model, max_revisions).run()
    if not complete:
        raise typer.Exit(common.INCOMPLETE)
