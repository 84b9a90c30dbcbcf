"""`jurygraph label`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jurygraph.cli.common import say


def label(
    results: Annotated[str, Argument(help="A .jsonl file that `judge --out` wrote.")],
    out: Annotated[str, Option(metavar="FILE", help="The HTML page to write.")] = "label.html",
    sample: Annotated[int, Option(metavar="N", min=1, max=5000, help="How many cases.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="Another seed draws another sample.")] = 0,
    criteria: Annotated[
        str | None, Option(metavar="TEXT", help="What to ask, in place of the jury's criteria.")
    ] = None,
) -> None:
    """Write a page on which a person labels a random sample of a run. It calls no model."""
    from jurygraph.analysis.corrected import FEWEST_LABELS
    from jurygraph.core.errors import InputError
    from jurygraph.datasets.writing import check_writable, replacing
    from jurygraph.reports.labelling import draw, write_page
    from jurygraph.reports.text import count
    from jurygraph.runs.results import Results, read_file

    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the page is written as .html. Rename it.")
    check_writable(out, inputs=(results,))
    run = read_file(Results, results, on_disk=True)
    drawn = draw(run, sample, seed)
    asked = {"Criteria": criteria} if criteria else run.jury_record and run.jury_record.criteria
    if not asked:
        say(f"{results} doesn't have its jury's criteria. Add --criteria TEXT.", style="yellow")
    name = f"{Path(results).name.partition('.')[0] or 'results'}-labels"
    with replacing(out) as file:
        write_page(drawn, asked or {}, name, file)
    if len(drawn) < FEWEST_LABELS:
        say(f"A corrected pass rate takes {FEWEST_LABELS} labels or more.", style="yellow")
    then = shlex.join(["jurygraph", "show", results, "--labels", f"{name}.csv"])
    say(f"Wrote {count(len(drawn), 'case')} to {out}. With the CSV that it saves, run: {then}")
