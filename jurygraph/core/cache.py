"""The user's folder for what is useful to keep and safe to delete."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("JURYGRAPH_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jurygraph"
