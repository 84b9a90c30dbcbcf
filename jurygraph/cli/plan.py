"""`jurygraph plan`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from jurygraph.cli import common
from jurygraph.cli.common import JsonOption, ModelOption


def plan(
    jury: Annotated[str, Argument(help="A jury file, or module:attribute.")],
    model: ModelOption = None,
    mermaid: Annotated[bool, Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a jury's shape, calls a case and likely mistakes. It calls no model."""
    if mermaid and as_json:
        raise BadParameter("Give --mermaid or --json, not both.")
    from jurygraph.judges.llm.cautions import warn_before_run
    from jurygraph.jury_files.jury import open_jury
    from jurygraph.reports.plan import as_mermaid, as_text, plan_of, warning_lines

    with common.using_model(model):
        opened = open_jury(jury)
        found = plan_of(opened)
    warn_before_run(opened)
    if as_json:
        common.print_json(found)
    elif mermaid:
        print(as_mermaid(found))
        for line in warning_lines(found):
            common.say(line, style="yellow")
    else:
        print(as_text(found))
