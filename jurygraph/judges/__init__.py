"""The judges that come with jurygraph."""

from jurygraph.judges.function import FunctionJudge
from jurygraph.judges.text import Contains, Equals, Length, NumericMatch, Regex, ValidJson

__all__ = [
    "Contains",
    "Equals",
    "FunctionJudge",
    "Length",
    "NumericMatch",
    "Regex",
    "ValidJson",
]
