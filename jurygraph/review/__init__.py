"""Review: a panel checks an answer, and sends it back, before anyone sees it."""

from typing import TYPE_CHECKING

from jurygraph.review.graph import Review
from jurygraph.review.result import Reviewed, Round

if TYPE_CHECKING:
    from jurygraph.review.middleware import ReviewMiddleware

__all__ = ["Review", "ReviewMiddleware", "Reviewed", "Round"]


def __getattr__(name: str) -> object:
    if name != "ReviewMiddleware":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Only when it is asked for, as it imports all of LangChain's agents.
    from jurygraph.review.middleware import ReviewMiddleware

    return ReviewMiddleware
