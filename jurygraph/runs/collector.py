"""Fewer passes of Python's cycle collector, which take a seventh of a run's CPU by default."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

THRESHOLD = 50_000
"""Above what the cases in flight allocate, so that they end before a pass has to look at them."""


@contextmanager
def rare_collections() -> Iterator[None]:
    """Raise the threshold meanwhile, unless it is as high already or collection is off."""
    before = gc.get_threshold()[0]
    raised = 0 < before < THRESHOLD
    if raised:
        gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        if raised and gc.get_threshold()[0] == THRESHOLD:
            gc.set_threshold(before)
