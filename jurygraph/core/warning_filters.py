"""Ignoring a library's warnings for a moment."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def ignoring_warnings(category: type[Warning], *, module: str = "") -> Iterator[None]:
    """Add one filter, and then remove that one. `module` is a pattern, as in `filterwarnings`.

    `catch_warnings` swaps all of the process's filters, and two threads can leave them swapped.
    """
    ours = ("ignore", None, category, re.compile(module), 0)
    filters: Any = warnings.filters
    filters.insert(0, ours)
    try:
        yield
    finally:
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(ours)
