"""`jurygraph tally`."""

import json
import sys
from typing import Annotated, Any

import typer
from typer import Argument

from jurygraph.cli import common
from jurygraph.cli.common import JsonOption
from jurygraph.cli.decide import ChasingFlips

_MAX_BYTES = 32_000_000


def tally(
    file: Annotated[
        str | None,
        Argument(help="Votes or a decision record, as JSON. By default standard input."),
    ] = None,
    chasing_flips: ChasingFlips = None,
    as_json: JsonOption = False,
) -> None:
    """Count a deliberation's votes. It calls no model."""
    from jurygraph.core.errors import InputError
    from jurygraph.deliberation import tally as rules

    if file is None and sys.stdin.isatty():
        raise typer.BadParameter("give a JSON file, or pipe the votes in", param_hint="FILE")
    name, text = common.read_input(file or "-", limit=_MAX_BYTES)
    try:
        votes, flips = json.loads(text, object_pairs_hook=_each_once), None
        match votes:
            case {"record": {"votes": recorded, "chasing_flips": flips}}:
                votes = recorded
        counted = rules.tally(votes, chasing_flips=chasing_flips or flips)
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}, column {error.colno}: {error.msg}"
        raise InputError(
            f"{name} is not valid JSON ({cause if text.strip() else 'it is empty'}). "
            'Give {"diversity": …, "jurors": […]}, with double quotes and no comma at an end.'
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: {error}") from None
    if as_json:
        return common.print_json(counted.to_dict())
    from jurygraph.reports.decision import tally_view

    return common.console().print(tally_view(counted))


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"{key!r:.40} is given twice in one object. Keep one.")
        fields[key] = value
    return fields
