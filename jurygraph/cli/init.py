"""`jurygraph init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from jurygraph.cli import common

_FILES = ("jury.yaml", "cases.jsonl")


def init(
    folder: Annotated[str, Argument(help="Where to write. It is made if need be.")] = ".",
) -> None:
    """Write a jury file and sample cases to start from. It overwrites nothing."""
    from importlib.resources import files

    from jurygraph.core.errors import InputError
    from jurygraph.reports.text import visible

    targets = [Path(os.path.expanduser(folder), name) for name in _FILES]  # noqa: PTH111
    if taken := [str(target) for target in targets if os.path.lexists(target)]:
        raise InputError(
            f"Nothing was written, so as not to overwrite {' and '.join(taken)}. "
            "Name another folder: jurygraph init FOLDER"
        )
    try:
        targets[0].parent.mkdir(parents=True, exist_ok=True)
        for target in targets:
            with target.open("xb") as file:
                file.write(files("jurygraph.cli").joinpath("starter", target.name).read_bytes())
    except OSError as error:
        raise InputError(
            f"Can't write into {folder}: {error.strerror}. Name another folder."
        ) from None

    paths = [f"./{path}" if path.startswith("-") else path for path in map(str, targets)]
    common.say(f"Wrote {' and '.join(paths)}. Next, judge the sample:")
    print(visible(shlex.join(["jurygraph", "judge", *paths])), flush=True)
    if not os.environ.get("JURYGRAPH_MODEL"):
        common.say(
            "Add --model PROVIDER:NAME to choose a model. Otherwise the embedded one is used, "
            "which needs the `local` extra and a download, but no key."
        )
    common.say("If you have two models of like skill, see `second_opinion` in jury.yaml.")
