"""Judges with a known vote, and ways to run a jury, for the tests of juries."""

import asyncio
import threading

from jurygraph import Judge, Judgment, LLMJudge
from jurygraph.testing import ScriptedModel

CASE = {"output": "Paris"}
PASS = {"reasoning": "Fine.", "verdict": "pass"}
FAIL = {"reasoning": "Wrong.", "verdict": "fail"}
STATUS = {"P": "pass", "F": "fail", "A": "abstain", "E": "error"}


class Fixed(Judge):
    """Votes P, F or A, gives a score, or crashes (E). `seen` holds the cases it was asked about."""

    def __init__(self, vote, score=None, **options):
        super().__init__(**options)
        self.says, self.score, self.seen = vote, score, []

    async def assess(self, case):
        self.seen.append(case)
        if self.says == "E":
            raise RuntimeError("boom")
        if self.says in STATUS:
            return Judgment(status=STATUS[self.says], score=self.score)
        return float(self.says)


def seats(votes):
    """Seats a, b, c… from votes such as "P F .7"."""
    return {chr(ord("a") + at): Fixed(vote) for at, vote in enumerate(votes.split())}


def scripted(*replies, criteria="The output is right.", **options):
    """A model judge, and its model."""
    model = ScriptedModel(*replies or [PASS])
    return LLMJudge(criteria, model=model, **options), model


def run(way, target, method, *args, **options):
    """Call a method, or with `way == "async"` its async twin."""
    if way == "sync":
        return getattr(target, method)(*args, **options)
    return asyncio.run(getattr(target, f"a{method}")(*args, **options))


class Hung(Judge):
    """Never rules. `cancelled` is set when it is told to stop."""

    def __init__(self):
        self.cancelled = threading.Event()

    async def assess(self, case):
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()


def prefers(answer, how):
    """A graded pairwise model's reply: this answer is `how` better, wherever it stands."""

    def reply(messages):
        first, _, second = messages[-1].text.partition("</answer_a")
        side = "A" if answer in first else "B" if answer in second else None
        return {"reasoning": "Scripted.", "better": f"{side} {how}" if side else "tie"}

    return reply
