"""The votes of an earlier verdict, counted under a jury's own rules. No judge is asked."""

from collections.abc import Mapping
from typing import Protocol, Self, runtime_checkable

from jurygraph.core.errors import InputError
from jurygraph.core.identity import same_fingerprint
from jurygraph.core.judgment import Cause, Judgment, Verdict, total_usage
from jurygraph.core.values import Json
from jurygraph.datasets.cases import as_case
from jurygraph.judges.base import CaseLike, Judge
from jurygraph.voting.calibrated import PolicyRules
from jurygraph.voting.procedure import STATUS_ONLY, Needs, Procedure, Votes
from jurygraph.voting.rules import Rules

NOT_ASKED = "not_asked"
"""The kind of error of a recount whose outcome depends on a vote that was never cast."""


@runtime_checkable
class Recountable(Protocol):
    """`Results`, as far as this layer has to know them."""

    def _recounted(self, recount: "Recount") -> Self: ...


class Recount:
    """A jury or a cascade, ready to count any number of verdicts.

    `path` is its place among the seats of another, and `needs` is what that one reads of it.
    """

    def __init__(
        self,
        jury: Judge,
        procedure: Procedure,
        path: tuple[str, ...] = (),
        needs: Needs = STATUS_ONLY,
    ) -> None:
        if isinstance(procedure, Rules) and not path:
            procedure = procedure.at_the_top()
        self.jury, self._procedure, self._path, self._needs = jury, procedure, path, needs
        self._name = path[-1] if path else jury.name
        self._fingerprints = {seat: judge.fingerprint() for seat, judge in jury.seats.items()}
        self._nested = {
            seat: Recount(judge, inner, (*path, seat), procedure.needs_from(seat, needs))
            for seat, judge in jury.seats.items()
            if isinstance(inner := getattr(judge, "voting_procedure", None), Procedure)
        }

    def of(self, given: object, case: CaseLike | None) -> Verdict | Recountable:
        if isinstance(given, Recountable):
            if case is not None:
                raise InputError("case is for a single verdict, and Results have theirs. Drop it.")
            return given._recounted(self)
        if not isinstance(given, Verdict | Mapping):
            raise InputError(
                f"recount takes a jury's Verdict or Results, not {given!r:.60}. "
                "For a file, give Results.read(path)."
            )
        return self.verdict(Verdict.of(given), None if case is None else as_case(case).metadata)

    def verdict(self, old: Verdict, metadata: Json | None) -> Verdict:
        """`metadata` is the case's, if that is at hand."""
        if old.status == "error" and "fingerprints" not in old.metadata:
            # It was never counted: its task failed, it waits for a person, or it wasn't run.
            seated = [vote for vote in old.individual if vote.judge in self._fingerprints]
            return old.model_copy(update={"judge": self._name, "individual": seated})
        return self._count(old, metadata)[0]

    def _count(self, old: Verdict, metadata: Json | None) -> tuple[Verdict, list[str]]:
        """The verdict, and the paths of the seats for want of whose votes it is an error."""
        known, wanted_inside = self._known_votes(old, metadata)
        procedure = self._procedure.for_case(self._slice_of(old) if metadata is None else metadata)

        # Wave by wave, as in a run, so that a vote which these rules wouldn't ask for isn't used.
        votes: dict[str, Judgment] = {}
        while wave := procedure.next_seats(votes, self._needs):
            if not (found := {seat: known[seat] for seat in wave if seat in known}):
                break
            votes |= found

        wanted: list[str] = []
        if not wave:
            verdict = procedure.verdict(self._name, votes)
        elif isinstance(procedure, Rules) and procedure.is_settled_by(known, self._needs):
            verdict = procedure.verdict(self._name, known)
        else:
            for seat in wave:
                wanted += wanted_inside.get(seat, [self._title(seat)])
            verdict = self._left_open(known, wanted)
        recorded = verdict.metadata | {"fingerprints": dict(self._fingerprints)}
        return verdict.model_copy(update={"metadata": recorded}), wanted

    def _known_votes(
        self, old: Verdict, metadata: Json | None
    ) -> tuple[Votes, dict[str, list[str]]]:
        """The votes by seat, and for each nested jury that is left open, the seats that it wants.

        Such a jury is no error among the votes, which `on_error` could turn into a pass.
        """
        recorded = old.metadata.get("fingerprints")
        if not isinstance(recorded, Mapping):
            raise InputError(
                "This verdict doesn't say which judges voted. Recount one that a jury gave."
            )
        cast = {vote.judge: vote for vote in old.individual}
        known, wanted_inside = {}, {}
        for seat in self._procedure.order:
            if seat not in recorded:
                raise InputError(
                    f"The verdict has no seat {self._title(seat)!r}, only "
                    f"{', '.join(repr(self._title(each)) for each in recorded)}. A recount asks "
                    "nobody: name and nest the seats as they were, or judge again."
                )
            if seat not in cast:
                continue
            vote = cast[seat]
            if seat in self._nested and isinstance(vote, Verdict):
                vote, wanted = self._nested[seat]._count(vote, metadata)
                if wanted:
                    wanted_inside[seat] = wanted
                    continue
            elif not same_fingerprint(recorded[seat], self._fingerprints[seat]):
                raise InputError(
                    f"{self._title(seat)!r} has changed since it voted (in model, criteria, code "
                    "or settings), so that vote is another judge's. Undo the change, or judge "
                    "again: with a store, unchanged model judges cost nothing."
                )
            known[seat] = vote
        return known, wanted_inside

    def _slice_of(self, old: Verdict) -> Json:
        """What is known of the metadata without the case. To assume no slice could pass it."""
        by = self._procedure.policy.by if isinstance(self._procedure, PolicyRules) else None
        if not by:
            return {}
        recorded = old.metadata.get("slice")
        if isinstance(recorded, Mapping) and recorded.get("by") == by:
            return {by: recorded.get("value")}
        raise InputError(
            f"The policy depends on the case's {by!r}, which the verdict doesn't hold. Give the "
            "case, as in recount(verdict, case=…), or results that were saved with their cases."
        )

    def _left_open(self, known: Votes, wanted: list[str]) -> Verdict:
        message = f"These rules need a vote that was never cast: {', '.join(wanted)}. Judge again."
        asked = [known[seat] for seat in self._fingerprints if seat in known]
        return Verdict(
            judge=self._name,
            status="error",
            reasoning=message,
            error=Cause(kind=NOT_ASKED, message=message),
            usage=total_usage(vote.usage for vote in asked),
            individual=asked,
            skipped=[seat for seat in self._fingerprints if seat not in known],
        )

    def _title(self, seat: str) -> str:
        return "/".join((*self._path, seat))
