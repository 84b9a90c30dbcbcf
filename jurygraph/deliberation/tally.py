"""The tally: from the jurors' votes to a winner, and how far to trust it. A pure function."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from jurygraph.core.checks import PositiveWhole, check
from jurygraph.core.values import Value
from jurygraph.deliberation.ballots import Ballot, Diversity, Poll, read_poll

Level = Literal["LOW", "MEDIUM", "HIGH"]

_LEVELS: tuple[Level, ...] = ("LOW", "MEDIUM", "HIGH")
_POINTS = {"A": 4, "B": 3, "C": 2, "D": 1}
_CLEAR, _NEAR = Fraction(33, 100), Fraction(1, 10)
_CAPS: dict[str, tuple[Level, str]] = {
    "assumed_evidence": ("LOW", "The winner rests mostly on assumptions (mean grade under C)"),
    "thin_evidence": ("MEDIUM", "The evidence for the winner is thin (mean grade under B)"),
    "dissent": ("MEDIUM", "More than one juror in five dissents"),
    "unsure_supporters": (
        "MEDIUM",
        "The winner's supporters are unsure (mean confidence under 50)",
    ),
    "juror_lost": ("MEDIUM", "A juror was lost to an error"),
    "most_lost": ("LOW", "Most jurors were lost to errors"),
}


class Flip(Value):
    """A juror's change of mind, from the blind vote to the last."""

    juror: str
    initial_choice: str
    final_choice: str
    earned: bool
    reason: str


class Tally(Value):
    """The count. `caps` names each limit on `confidence` that holds, and `notes` explains them."""

    winner: str
    confidence: Level
    aggregate_source: Literal["final", "round1_independent"]
    bandwagon_suspect: bool
    tie_flag: bool
    margin: float
    caps: list[str]
    diversity: Diversity
    initial_scores: dict[str, float]
    final_scores: dict[str, float]
    flips: list[Flip]
    notes: list[str]


class _Standing(NamedTuple):
    """An option's support. Up to `place`, the fields are the tie-breaks, in their order."""

    grade: Fraction
    held: int
    rubric: Fraction
    score: Fraction
    place: int
    supporters: int


_TIE_BREAKS = (
    "the better evidence",
    "the most jurors who held it in both rounds",
    "the rubric scores",
    "the higher score",
    "the order of the options",
)


def tally(votes: Mapping[str, Any], *, chasing_flips: int | None = None) -> Tally:
    """Count `{"diversity": …, "options": […], "jurors": […]}`. It always names a winner.

    `chasing_flips` is how many flips, all to the blind round's majority, make a bandwagon. By
    default it is the key of that name in `votes`, or else 1.

    >>> juror = dict(initial_choice="a", initial_confidence=80, final_choice="a",
    ...              final_confidence=85, evidence_grade="B")
    >>> tally({"diversity": "high", "jurors": [juror] * 3}).confidence
    'HIGH'
    """
    poll = read_poll(votes)
    least = votes.get("chasing_flips") if chasing_flips is None else chasing_flips
    chasing_flips = 1 if least is None else check("chasing_flips", least, PositiveWhole)
    blind, final = _standings(poll, blind=True), _standings(poll, blind=False)
    flipped = [ballot for ballot in poll.ballots if ballot.flipped]
    suspicion = _suspicion(flipped, blind, chasing_flips)
    counted = blind if suspicion else final
    top, *others = sorted((each.score for each in counted.values()), reverse=True)
    second = others[0] if others else Fraction()
    margin = (top - second) / top if top else Fraction()
    winner, tie_break = _winner(counted, top, tied=margin < _NEAR)
    caps = _caps(poll, counted[winner])
    confidence, notes = _confidence(margin, suspicion, tie_break, caps, poll.diversity)
    if not suspicion and _suspicion(
        [each._replace(quote="") for each in flipped], blind, chasing_flips
    ):
        notes.append("Checked quotations, new to those who flipped, kept this from being SUSPECT.")
    return Tally(
        winner=winner,
        confidence=confidence,
        aggregate_source="round1_independent" if suspicion else "final",
        bandwagon_suspect=bool(suspicion),
        tie_flag=bool(tie_break),
        margin=float(margin),
        caps=caps,
        diversity=poll.diversity,
        initial_scores={option: float(each.score) for option, each in blind.items()},
        final_scores={option: float(each.score) for option, each in final.items()},
        flips=[
            Flip(
                juror=ballot.name,
                initial_choice=ballot.initial.choice,
                final_choice=ballot.final.choice,
                earned=ballot.is_earned,
                reason=ballot.reason or ballot.quote,
            )
            for ballot in flipped
        ],
        notes=notes,
    )


def _confidence(
    margin: Fraction, suspicion: str | None, tie_break: str, caps: list[str], diversity: Diversity
) -> tuple[Level, list[str]]:
    """The lowest of all the limits that hold, and a note on each."""
    limits: list[Level] = ["HIGH" if margin >= _CLEAR else "MEDIUM"]
    notes = []
    if suspicion:
        limits.append("LOW")
        notes.append(f"SUSPECT: {suspicion}, so the blind votes were counted: LOW.")
    if tie_break:
        limits.append("LOW")
        notes.append(f"A near tie, settled by {tie_break}: LOW.")
    for cap in caps:
        limit, why = _CAPS[cap]
        limits.append(limit)
        notes.append(f"{why}: at most {limit}.")
    rank = min(map(_LEVELS.index, limits))
    if diversity == "low":
        rank = max(rank - 1, 0)
        notes.append("The jurors' independence was low, so their agreement counts a level less.")
    return _LEVELS[rank], notes


def _mean(values: Iterable[Fraction | int]) -> Fraction:
    listed = list(values)
    return Fraction(sum(listed), len(listed) or 1)


def _standings(poll: Poll, *, blind: bool) -> dict[str, _Standing]:
    camps: dict[str, list[Ballot]] = {option: [] for option in poll.options}
    for ballot in poll.ballots:
        camps[(ballot.initial if blind else ballot.final).choice].append(ballot)
    standings = {}
    for place, (option, camp) in enumerate(camps.items()):
        votes = [ballot.initial if blind else ballot.final for ballot in camp]
        # A rubric score is of the juror's final choice, so it can't speak for one that was left.
        scores = [ballot.rubric_score for ballot in camp if ballot.final.choice == option]
        standings[option] = _Standing(
            grade=_mean(_POINTS[vote.grade] for vote in votes),
            held=sum(not ballot.flipped for ballot in camp),
            rubric=_mean(score for score in scores if score is not None),
            score=sum((vote.confidence for vote in votes), Fraction()),
            place=-place,
            supporters=len(camp),
        )
    return standings


def _suspicion(flipped: Sequence[Ballot], blind: Mapping[str, _Standing], least: int) -> str | None:
    if 2 * sum(not ballot.is_earned for ballot in flipped) > len(flipped):
        return "most changes of mind were unearned"
    ranks = {option: (each.supporters, each.score) for option, each in blind.items()}
    best = max(ranks.values())
    leaders = [option for option, rank in ranks.items() if rank == best]
    following = sum(not ballot.is_informed for ballot in flipped)
    if following >= least and all([ballot.final.choice] == leaders for ballot in flipped):
        return "every change of mind went to the blind round's majority"
    return None


def _winner(counted: Mapping[str, _Standing], top: Fraction, *, tied: bool) -> tuple[str, str]:
    """The winner, and what broke the tie if there was one."""
    if not tied:
        return max(counted, key=lambda option: counted[option].score), ""
    near = [option for option, each in counted.items() if top - each.score <= top * _NEAR]
    first, *rest = sorted(near, key=counted.__getitem__, reverse=True)
    if not rest:
        return first, "there being no other option"
    pairs = zip(_TIE_BREAKS, counted[first], counted[rest[0]], strict=False)
    return first, next(why for why, ours, theirs in pairs if ours != theirs)


def _caps(poll: Poll, winner: _Standing) -> list[str]:
    voters = len(poll.ballots)
    lost = poll.absent + sum(ballot.lost for ballot in poll.ballots)
    most_lost = 2 * lost > voters + poll.absent
    holds = {
        "assumed_evidence": winner.grade < 2,
        "thin_evidence": 2 <= winner.grade < 3,
        "dissent": 5 * (voters - winner.supporters) > voters,
        "unsure_supporters": winner.score < 50 * winner.supporters,
        "juror_lost": lost > 0 and not most_lost,
        "most_lost": most_lost,
    }
    return [cap for cap in _CAPS if holds[cap]]
