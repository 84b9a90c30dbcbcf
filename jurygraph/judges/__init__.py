"""The judges that come with jurygraph."""

from jurygraph.judges.agent import AgentJudge
from jurygraph.judges.criteria import Example
from jurygraph.judges.function import FunctionJudge
from jurygraph.judges.human import HumanJudge
from jurygraph.judges.model import LLMJudge
from jurygraph.judges.numeric_match import NumericMatch
from jurygraph.judges.pairwise import PairwiseJudge
from jurygraph.judges.text import Contains, Equals, Length, Regex
from jurygraph.judges.tools import workspace_tools
from jurygraph.judges.valid_json import ValidJson
from jurygraph.judges.workspace import Build, Command, FileContent, FileExists, Tests

__all__ = [
    "AgentJudge",
    "Build",
    "Command",
    "Contains",
    "Equals",
    "Example",
    "FileContent",
    "FileExists",
    "FunctionJudge",
    "HumanJudge",
    "LLMJudge",
    "Length",
    "NumericMatch",
    "PairwiseJudge",
    "Regex",
    "Tests",
    "ValidJson",
    "workspace_tools",
]
