"""The judges that come with jurygraph."""

from jurygraph.judges.agent.judge import AgentJudge
from jurygraph.judges.calls.judge import ToolCalls
from jurygraph.judges.entailment.judge import Entailment
from jurygraph.judges.function import FunctionJudge
from jurygraph.judges.human import HumanJudge
from jurygraph.judges.llm.checklist import Checklist
from jurygraph.judges.llm.examples import Example
from jurygraph.judges.llm.judge import LLMJudge
from jurygraph.judges.llm.pairwise import PairwiseJudge
from jurygraph.judges.text.checks import Contains, Equals, Length, Regex
from jurygraph.judges.text.numeric_match import NumericMatch
from jurygraph.judges.text.valid_json import ValidJson
from jurygraph.judges.workspace.checks import Build, Command, FileContent, FileExists, Tests
from jurygraph.judges.workspace.tools import workspace_tools

__all__ = [
    "AgentJudge",
    "Build",
    "Checklist",
    "Command",
    "Contains",
    "Entailment",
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
    "ToolCalls",
    "ValidJson",
    "workspace_tools",
]
