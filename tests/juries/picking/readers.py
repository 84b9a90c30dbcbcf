"""Judges who read their vote from the draft, which is a text such as ".9 P E"."""

from jurygraph import Judge, Judgment
from tests.votes import STATUS


class Reader(Judge):
    """Votes what the draft's word at `place` says: P, F, A, a score, or E for a crash."""

    def __init__(self, place):
        self.place, self.seen = place, []

    async def assess(self, case):
        self.seen.append(case)
        word = case.output.split()[self.place]
        if word == "E":
            raise RuntimeError("boom")
        return Judgment(status=STATUS[word]) if word in STATUS else float(word)


def readers(count, first=0):
    """Seats a, b, c… for the draft's first, second, third… word."""
    return {chr(ord("a") + at): Reader(at) for at in range(first, first + count)}
