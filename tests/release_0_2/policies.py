"""The simulated votes behind the policies. The functions are hashed, so don't edit them."""

import random

from jurygraph import Case, Jury
from jurygraph.judges import Length

OPTIONS = {
    "required": {},
    "sliced": {"by": "writer"},
    "false-pass": {"max_false_pass": 0.08},
    "both-limits": {"max_error": 0.25, "max_false_pass": 0.1, "by": "writer"},
}
"""What `calibrate` is given for each policy."""


def blurred(seat, noise):
    return lambda case: float(case.output) + random.Random(seat + case.output).gauss(0, noise) > 0


def seats():
    return {"short": Length(max=8)} | {seat: blurred(seat, 1.2) for seat in "abc"}


def recorded():
    return Jury(seats(), veto=["short"])


def simulated(count):
    cases = []
    for number in range(count):
        writer, skill = [("novice", -1.2), ("expert", 1.2)][number % 2]
        quality = random.Random(number).gauss(skill, 1)
        cases.append(Case(output=f"{quality:.3f}", label=quality > 0, metadata={"writer": writer}))
    return cases


def rulings(policy):
    """What it makes of 12 cases, of one that is too long, and of one of an unknown slice."""
    odd = [Case(output="2.0000000"), Case(output="0.5", metadata={"writer": "guest"})]
    verdicts = map(Jury(seats(), strategy=policy).vote, [*simulated(12), *odd])
    return [f"{v.status} {v.score or 0:.4f} without {','.join(v.skipped)}" for v in verdicts]
