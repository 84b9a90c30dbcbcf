"""A policy that limits false passes abstains to stop a case, so a review takes that for a no."""

from jurygraph.core.judgment import Judgment, Verdict
from jurygraph.judges.base import Judge
from jurygraph.juries.composite import Composite
from jurygraph.review.result import SeatPath, objections
from jurygraph.review.silence import is_approved
from jurygraph.voting.calibrated import PolicyRules
from jurygraph.voting.policy import FittedPolicy
from jurygraph.voting.rules import SUPPOSED, Rules
from jurygraph.voting.stages import Stages


def policy_of(judge: Judge) -> FittedPolicy | None:
    procedure = judge.voting_procedure if isinstance(judge, Composite) else None
    return procedure.policy if isinstance(procedure, PolicyRules) else None


def standing_doubts(judge: Judge, vote: Judgment, path: SeatPath = ()) -> dict[str, str]:
    """The feedback, by judge, from such abstentions that no other ruling has settled."""
    if not (isinstance(judge, Composite) and isinstance(vote, Verdict)):
        return {}
    policy = policy_of(judge)
    if policy is not None and policy.limits_false_passes and vote.status == "abstain":
        return dict(objections(vote, path))
    by_seat = {
        seat.judge: doubts
        for seat in vote.individual
        if (doubts := standing_doubts(judge.seats[seat.judge], seat, (*path, seat.judge)))
    }
    procedure = judge.voting_procedure
    if by_seat and is_approved(vote):
        if isinstance(procedure, Stages):
            # A later stage rules in place of one that was unsure, but not of a gate.
            gates = [seat for seat, stop_on in procedure.stop_on.items() if stop_on == "fail"]
            final = (*gates, vote.individual[-1].judge)
            by_seat = {seat: doubts for seat, doubts in by_seat.items() if seat in final}
        elif isinstance(procedure, Rules) and not procedure.runs_user_code:
            votes = {seat.judge: seat for seat in vote.individual}
            votes |= dict.fromkeys(by_seat, SUPPOSED["fail"])
            # Seats that could outvote a fail can outvote a doubt.
            if not procedure.next_seats(votes) and procedure.verdict(vote.judge, votes).passed:
                return {}
    return {name: words for doubts in by_seat.values() for name, words in doubts.items()}
