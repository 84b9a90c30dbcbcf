"""When deliberation ends, and what a panel hands to the tally. Pure functions."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from jurygraph.core.values import Json
from jurygraph.deliberation.ballots import Diversity, fold
from jurygraph.deliberation.record import Frame, Juror

MAX_ROUNDS = 2


def another_round(jurors: Sequence[Juror], rounds: int, most: int) -> bool:
    """Whether to deliberate (again) after this many rounds."""
    voters = [juror for juror in jurors if juror.opinion]
    if rounds >= most:
        return False
    if rounds == 0:
        return len(voters) > 1  # a lone juror has nobody to answer
    flips = [
        response.earned
        for juror in voters
        for response in juror.responses[rounds - 1 :]
        if response.earned is not None
    ]
    is_moving = 3 * len(flips) >= len(voters) and all(flips)  # a third flipped, each for a reason
    is_split = len({juror.stances[-1].choice for juror in voters}) > 1
    return is_moving and is_split


def votes_of(frame: Frame, jurors: Sequence[Juror], panel: Sequence[Juror]) -> Json:
    """The tally's input, as in a file for `jurygraph tally`. `panel` is how they were seated."""
    voters = [juror for juror in jurors if juror.opinion]
    return {
        "diversity": _diversity(voters, panel),
        "options": frame.options,
        "jurors": [_ballot(juror) for juror in voters],
        "absent": len(jurors) - len(voters),
    }


def _diversity(voters: Sequence[Juror], panel: Sequence[Juror]) -> Diversity:
    # An outage must not raise the confidence: a backup is often the same model from elsewhere.
    seated = {panel[juror.seat - 1].model for juror in voters}
    if len(seated) > 1 and len({juror.model for juror in voters}) > 1:
        return "high"
    dissenting = len(voters) - max(Counter(juror.stances[0].choice for juror in voters).values())
    alike = len({fold(juror.persona) for juror in voters}) == 1
    return "low" if alike or 5 * dissenting <= len(voters) else "medium"


def _ballot(juror: Juror) -> Json:
    first, last = juror.stances[0], juror.stances[-1]
    flips = [response for response in juror.responses if response.earned is not None]
    quoted = {"flip_quote": flips[-1].new_quote} if flips and flips[-1].new_quote else {}
    return {
        "name": juror.name,
        "initial_choice": first.choice,
        "initial_confidence": first.confidence,
        "initial_grade": first.grade,
        "final_choice": last.choice,
        "final_confidence": last.confidence,
        "evidence_grade": last.grade,
        "rubric_score": round(fmean(last.scores), 4),
        # To the tally a reason is what earns a flip, so one that cites nothing real is withheld.
        "flip_reason": flips[-1].reason if flips and flips[-1].earned else "",
        **quoted,
        "lost": juror.error is not None,
    }
