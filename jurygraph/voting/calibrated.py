"""The rules of a jury whose strategy is a policy. Live votes and recorded ones both come here."""

import copy
import logging
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from jurygraph.core.errors import InputError
from jurygraph.core.identity import same_fingerprint
from jurygraph.core.judgment import Cause, Judgment, Status, Verdict, total_usage
from jurygraph.core.values import Json
from jurygraph.voting.evidence import Evidence, Member, Said, Standing, probability
from jurygraph.voting.policy import FittedPolicy
from jurygraph.voting.procedure import (
    STATUS_ONLY,
    Needs,
    Procedure,
    Votes,
    cause_of,
    is_degraded,
    summarise,
)
from jurygraph.voting.slices import slice_key, slice_name

_log = logging.getLogger(__name__)


class _Ruling(NamedTuple):
    status: Status
    score: float | None
    summary: str
    error: Cause | None = None
    decided_by: str | None = None


class PolicyRules(Procedure):
    """Asks one judge at a time, in the policy's order, whatever the order of the seats."""

    def __init__(self, seats: Sequence[str], policy: FittedPolicy) -> None:
        self.seats, self.policy = list(seats), policy
        self._evidence = Evidence(policy.judges, policy.bias)
        self._bars = policy.bars
        self._intercepts = {slice_name(name) or "": x for name, x in policy.intercepts.items()}
        self._has_warned = False
        # Until `for_case` says otherwise, a case is in no slice.
        self._slice: str | None = None
        self._intercept: float | None = None if policy.by else 0.0
        if missing := [name for name in policy.order if name not in seats]:
            raise InputError(
                f"The policy needs {_listed(missing)}, but the judges here are {_listed(seats)}. "
                "Give each judge the name that it had at the fit, or calibrate again."
            )

    @classmethod
    def of_jury(
        cls, fingerprints: Mapping[str, str], policy: FittedPolicy, options: Sequence[str]
    ) -> "PolicyRules":
        """The rules for these judges, if they are the ones that the policy was fitted on."""
        policy.check_fitted()
        if options:
            raise InputError(
                f"A jury with a policy takes no {' or '.join(options)}: the policy weighs votes, "
                "abstentions and errors itself. For a hard check, put a Cascade stage before it."
            )
        # They may sit in a Cascade stage in front, which can't be seen from here.
        if absent := [seat for seat in policy.required if seat not in fingerprints]:
            kept = tuple(seat for seat in policy.required if seat not in absent)
            policy = policy.model_copy(update={"required": kept})
        rules = cls(list(fingerprints), policy)
        if strangers := [seat for seat in fingerprints if seat not in policy.seats]:
            raise InputError(
                f"The policy was fitted without {_listed(strangers)}, and would never ask them. "
                "Remove them, or calibrate again."
            )
        rules.check_unchanged(fingerprints)
        if absent:
            _log.warning(
                "The policy requires a pass from %s, but this jury has no such seat and won't "
                "check it. Seat them here, or in a Cascade stage before this jury.",
                _listed(absent),
            )
        if policy.judges and (idle := [seat for seat in fingerprints if seat not in policy.order]):
            _log.warning(
                "The policy never asks %s, so it can pass a case that they would fail. Move a "
                "requirement to a Cascade stage before this jury, and remove any other.",
                _listed(idle),
            )
        return rules

    def check_unchanged(self, fingerprints: Mapping[str, str | None]) -> None:
        """Refuse judges that differ from those of the fit, where both sides know."""
        fitted = self.policy.seats
        if changed := [
            seat
            for seat, now in fingerprints.items()
            if now and (before := fitted.get(seat)) and not same_fingerprint(before, now)
        ]:
            raise InputError(
                f"{_listed(changed)} changed since the policy was fitted (in model, criteria, code "
                "or settings), so its figures no longer hold. Undo the change, or calibrate again."
            )

    def for_case(self, metadata: Json) -> "PolicyRules":
        if not self.policy.by:
            return self
        rules = self.for_slice(slice_name(metadata.get(slice_key(self.policy.by, metadata))))
        if rules._intercept is None and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "The policy %s a case outside its slices: %s. It knows %.500s. This is said once.",
                "abstains on" if rules._is_uncovered else "adds no intercept for",
                rules._about_slice(),
                _listed(list(self._intercepts)),
            )
        return rules

    def for_slice(self, name: str | None) -> "PolicyRules":
        """The rules for a case in this slice, or in none."""
        if not self.policy.by:
            return self
        rules = copy.copy(self)
        rules._slice, rules._intercept = name, self._intercepts.get(name or "")
        return rules

    def variants(self) -> Sequence[Procedure]:
        return [self.for_slice(name) for name in (None, *self._intercepts)]

    def slice_metadata(self) -> Json:
        if not self.policy.by:
            return {}
        return {"slice": {"by": self.policy.by, "value": self._slice, "intercept": self._intercept}}

    @property
    def _is_uncovered(self) -> bool:
        """A certificate says nothing of a slice that the fit didn't know, so none is decided."""
        return self._intercept is None and self.policy.certificate is not None

    def settings(self) -> Json:
        return {"strategy": {"type": "policy", "order": self.order, "id": self.policy.id}}

    def describe(self, needs: Needs) -> Json:
        return self.settings() | {"quorum": None, "on_error": "unknown", "early_stop": True}

    @property
    def order(self) -> list[str]:
        return self.policy.order

    def needs_from(self, seat: str, needs: Needs) -> Needs:
        scored = [member.name for member in self.policy.judges if member.reads == "score"]
        return needs._replace(score=seat in scored, sure=False)

    def is_sure(self, judgment: Judgment) -> bool:
        return judgment.status in ("pass", "fail")

    def next_seats(self, votes: Votes, needs: Needs = STATUS_ONLY) -> list[str]:
        """Wherever it stops, it has a probability and knows if it is sure, so `needs` add none."""
        if (seat := self._unmet(votes)) is not None:
            return [] if seat in votes else [seat]
        standing, done = self._follow(votes)
        return [] if done else [self.policy.judges[standing.asked].name]

    def verdict(self, name: str, votes: Votes) -> Verdict:
        """The verdict where the policy stops. Votes beyond that point count as never asked for."""
        required = self.policy.required
        if (seat := self._unmet(votes)) is None:
            standing, _ = self._follow(votes)
            weighed = [member.name for member in self.policy.judges[: standing.asked]]
            used = self._among([*required, *weighed], votes)
            ruling = self._weighed(standing, used)
        else:
            used = self._among(required[: required.index(seat) + 1], votes)
            ruling = _stopped_by(seat, used)
        asked = list(used.values())
        return Verdict(
            judge=name,
            status=ruling.status,
            score=ruling.score,
            reasoning=f"policy: {ruling.summary}",
            error=ruling.error,
            decided_by=ruling.decided_by,
            usage=total_usage(vote.usage for vote in asked),
            individual=asked,
            skipped=[seat for seat in self.seats if seat not in used],
            degraded=not ruling.error and any(map(is_degraded, asked)),
            metadata=({"veto": required} if required else {}) | self.slice_metadata(),
        )

    def _unmet(self, votes: Votes) -> str | None:
        """The first required seat that hasn't passed the case, or hasn't been asked yet."""
        for seat in self.policy.required:
            if seat not in votes or not votes[seat].passed:
                return seat
        return None

    def _among(self, names: Sequence[str], votes: Votes) -> Votes:
        return {seat: votes[seat] for seat in self.seats if seat in names and seat in votes}

    def _weighed(self, standing: Standing, used: Votes) -> _Ruling:
        if self._is_uncovered:
            return _Ruling("abstain", None, f"{self._about_slice()}, so it is not certified")
        asked, chance = list(used.values()), probability(standing.log_odds)
        status: Status = "pass" if standing.log_odds > 0 else "fail"
        note, cause = f"{chance:.0%} likely to be a pass", None
        if not standing.quorate:
            cause = cause_of(used) if any(vote.error for vote in asked) else None
            status, note = "error" if cause else "abstain", "too few answered"
        elif self._bars[0] < standing.log_odds < self._bars[1]:
            status = "abstain"
            note += f"; {self._about_bars()}"
        if self.policy.by:
            note += f"; {self._about_slice()}"
        summary = f"{summarise(asked)} ({note})" if standing.asked else self.policy.note
        return _Ruling(status, round(chance, 9) if standing.quorate else None, summary, cause)

    def _about_bars(self) -> str:
        low, high = self._bars
        if high == -low:
            return f"deciding takes {self.policy.min_probability:.0%} either way"
        return f"a pass takes {probability(high):.0%}, and a fail {probability(low):.0%} or less"

    def _about_slice(self) -> str:
        if self._slice is None:
            return f"the case has no {self.policy.by}"
        known = "" if self._intercept is not None else " has no intercept"
        return f"{self.policy.by} {self._slice!r}{known}"

    def _follow(self, votes: Votes) -> tuple[Standing, bool]:
        """How far these votes take the policy, and whether it stops there."""
        evidence, standing = self._evidence, Standing(0, (), 0.0, False)
        if self._is_uncovered:
            return standing, True
        present = takewhile(lambda member: member.name in votes, evidence.members)
        said = (_said(member, votes[member.name]) for member in present)
        for standing in evidence.standings(said, self._intercept or 0.0):
            margin = evidence.margin(standing.asked, standing.heard, self.policy.min_gain)
            distance = min(abs(standing.log_odds - bar) for bar in self._bars)
            if standing.quorate and distance >= margin:
                return standing, True
        return standing, standing.asked == len(evidence.members)


def _stopped_by(seat: str, used: Votes) -> _Ruling:
    """A requirement that isn't met gives the case its own status, as a cascade's gate does."""
    status = used[seat].status if seat in used else "abstain"  # a replay may lack its vote
    return _Ruling(
        status,
        score=0.0 if status == "fail" else None,
        summary=f"{summarise(list(used.values()))} ({seat} must pass)",
        error=cause_of(used) if status == "error" else None,
        decided_by=seat if seat in used else None,
    )


def _said(member: Member, vote: Judgment) -> Said:
    if vote.status == "abstain" or vote.status == "error":
        return vote.status
    return vote.score if member.reads == "score" and vote.score is not None else float(vote.passed)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
