"""Put an AI's output, or a hard decision, before a jury."""

from importlib import import_module
from typing import TYPE_CHECKING

from jurygraph.core import display as _display

if TYPE_CHECKING:
    from jurygraph.calibration import calibrate as calibrate
    from jurygraph.calibration.policy import Policy as Policy
    from jurygraph.core.case import Case as Case
    from jurygraph.core.errors import Incomplete as Incomplete
    from jurygraph.core.errors import InputError as InputError
    from jurygraph.core.errors import JurygraphError as JurygraphError
    from jurygraph.core.errors import SetupError as SetupError
    from jurygraph.core.judgment import Judgment as Judgment
    from jurygraph.core.judgment import Usage as Usage
    from jurygraph.core.judgment import Verdict as Verdict
    from jurygraph.core.question import Paused as Paused
    from jurygraph.core.question import Question as Question
    from jurygraph.deliberation.deliberation import Deliberation as Deliberation
    from jurygraph.deliberation.record import Decision as Decision
    from jurygraph.deliberation.tally import tally as tally
    from jurygraph.judges.agent.judge import AgentJudge as AgentJudge
    from jurygraph.judges.base import Judge as Judge
    from jurygraph.judges.human import HumanJudge as HumanJudge
    from jurygraph.judges.llm.checklist import Checklist as Checklist
    from jurygraph.judges.llm.judge import LLMJudge as LLMJudge
    from jurygraph.judges.llm.pairwise import PairwiseJudge as PairwiseJudge
    from jurygraph.juries.cascade import Cascade as Cascade
    from jurygraph.juries.cascade import Stage as Stage
    from jurygraph.juries.jury import Jury as Jury
    from jurygraph.juries.picking.picked import Picked as Picked
    from jurygraph.jury_files.jury import load as load
    from jurygraph.review.graph import Review as Review
    from jurygraph.review.result import Reviewed as Reviewed
    from jurygraph.runs.compare import Comparison as Comparison
    from jurygraph.runs.compare import Ranking as Ranking
    from jurygraph.runs.compare import compare as compare
    from jurygraph.runs.evaluate import aevaluate as aevaluate
    from jurygraph.runs.evaluate import evaluate as evaluate
    from jurygraph.runs.results import Results as Results
    from jurygraph.storage.store import Store as Store

# A name is loaded when it is first used: importing LangGraph takes about a second.
_HOMES = {
    "Case": "core.case",
    "Incomplete": "core.errors",
    "InputError": "core.errors",
    "Judge": "judges.base",
    "Judgment": "core.judgment",
    "JurygraphError": "core.errors",
    "Paused": "core.question",
    "Question": "core.question",
    "SetupError": "core.errors",
    "Usage": "core.judgment",
    "Verdict": "core.judgment",
    "Cascade": "juries.cascade",
    "Stage": "juries.cascade",
    "Jury": "juries.jury",
    "Picked": "juries.picking.picked",
    "LLMJudge": "judges.llm.judge",
    "PairwiseJudge": "judges.llm.pairwise",
    "Checklist": "judges.llm.checklist",
    "HumanJudge": "judges.human",
    "AgentJudge": "judges.agent.judge",
    "aevaluate": "runs.evaluate",
    "evaluate": "runs.evaluate",
    "Results": "runs.results",
    "compare": "runs.compare",
    "Comparison": "runs.compare",
    "Ranking": "runs.compare",
    "Review": "review.graph",
    "Reviewed": "review.result",
    "Store": "storage.store",
    "load": "jury_files.jury",
    "Decision": "deliberation.record",
    "Deliberation": "deliberation.deliberation",
    "tally": "deliberation.tally",
    "Policy": "calibration.policy",
    "calibrate": "calibration",
}
__all__ = list(_HOMES)


if not TYPE_CHECKING:  # a type checker that saw it would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'jurygraph' has no attribute {name!r}")
        return getattr(import_module(f"jurygraph.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _as_html(value: object) -> str:
    from jurygraph.reports.notebook import as_html

    return as_html(value)


def _as_text(judgment: "Judgment") -> str:
    from jurygraph.reports.text import vote_tree

    return vote_tree(judgment)


_display.renderers.update(html=_as_html, text=_as_text)
