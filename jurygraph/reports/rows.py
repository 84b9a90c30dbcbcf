"""What the reports and the notebook display say of a run and its cases at a glance."""

from jurygraph.analysis.results import JudgedCases
from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.datasets.results import Result, reasons
from jurygraph.voting.procedure import is_degraded


def jury_name(results: JudgedCases) -> str:
    """Results that were read back have no jury, but each verdict bears its name."""
    if results.jury:
        return results.jury.name
    return next((row.verdict.judge for row in results), "") or "jury"


def marks(row: Result) -> list[str]:
    """Whether a jury was `split`, a judge gave an `error`, or it `disagrees` with its label."""
    # A waiting case holds the votes so far, which may be of different stages.
    votes = [vote for path, vote in row.verdict.walk() if path or row.outcome != "waiting"]
    found = {
        "split": any(map(_is_split, votes)),
        "error": row.outcome != "not_run" and any(map(is_degraded, votes)),
        "disagrees": {row.outcome, row.label} == {"pass", "fail"},
    }
    return [mark for mark, holds in found.items() if holds]


def _is_split(vote: Judgment) -> bool:
    if not isinstance(vote, Verdict) or (vote.decided_by and not vote.weights):
        return False  # a cascade's stages answer different questions
    return {"pass", "fail"} <= {member.status for member in vote.individual}


def preview(row: Result) -> str:
    """Why a case didn't pass, in brief."""
    verdict = row.verdict
    if verdict.error and row.outcome != "error":
        return verdict.error.message
    if verdict.passed:
        return ""
    return " · ".join(reasons(verdict)) or verdict.reasoning
