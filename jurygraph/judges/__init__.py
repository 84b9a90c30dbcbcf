"""The judges that come with jurygraph."""

from jurygraph.judges.function import FunctionJudge

__all__ = [
    "FunctionJudge",
]
