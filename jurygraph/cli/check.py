"""`jurygraph check`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from jurygraph.cli import common
from jurygraph.cli.common import JsonOption, ModelOption

if TYPE_CHECKING:
    from jurygraph.analysis.probing import Checkup, Finding

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red", "untested": "yellow"}


def check(
    jury: Annotated[str, Argument(help="A jury file, or module:attribute.")],
    model: ModelOption = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="How long to wait for each reply.")
    ] = 30,
    download: Annotated[
        bool, Option("--download", help="Download an embedded model that isn't here yet.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Try each model's key, structured output, tools and price, with two tiny real calls."""
    from jurygraph.analysis.probing import check_classifiers, check_models
    from jurygraph.core import checks
    from jurygraph.core.judgment import total_usage
    from jurygraph.jury_files.jury import open_jury
    from jurygraph.reports.text import usage_line
    from jurygraph.runtime.bridge import block

    checks.check("--timeout", timeout, checks.Positive)
    with common.using_model(model):
        opened = open_jury(jury)
    checkups = block(check_models(opened, timeout=timeout, download=download))
    classifiers = check_classifiers(opened, download=download)
    usage = total_usage(each.usage for each in checkups)
    if as_json:
        models = list(map(_as_json, checkups))
        loaded = {name: finding._asdict() for name, finding in classifiers.items()}
        common.print_json({"models": models, "classifiers": loaded, "usage": usage.to_dict()})
    elif checkups or classifiers:
        for name, finding in classifiers.items():
            _show(name, "", {"loading": finding}, "")
        for each in checkups:
            seats = f", for {', '.join(each.seats)}"
            _show(each.model.name, seats, each.findings, f"  {usage_line(each.usage)}\n")
        print(f"This check took {usage_line(usage)}.")
    else:
        print("This jury has no model judge, so there is nothing to check.")
    statuses = {finding.status for each in checkups for finding in each.findings.values()}
    statuses |= {finding.status for finding in classifiers.values()}
    if "failed" in statuses:
        raise Exit(common.BAD_INPUT)
    if "untested" in statuses:
        raise Exit(common.INCOMPLETE)


def _as_json(checkup: "Checkup") -> dict[str, object]:
    return {
        "model": checkup.model.name,
        "seats": checkup.seats,
        "checks": {name: finding._asdict() for name, finding in checkup.findings.items()},
        "usage": checkup.usage.to_dict(),
    }


def _show(model: str, seats: str, findings: dict[str, "Finding"], last_line: str) -> None:
    from rich.text import Text

    from jurygraph.reports.text import one_line

    def line(*parts: str | tuple[str, str]) -> None:
        common.console().print(Text.assemble(*parts), soft_wrap=True)

    line((one_line(model), "bold"), one_line(seats))
    for name, (status, detail) in findings.items():
        gap = " " * (10 - len(status)) if detail else ""
        line(
            f"  {name.replace('_', ' '):19}", (status, _STYLES[status]), gap, one_line(detail, 999)
        )
    line(last_line)
