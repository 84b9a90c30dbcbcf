import asyncio
import functools
import threading
import time

import numpy as np
import pytest

from jurygraph import Case, InputError, Judge, Judgment, Jury, Verdict
from jurygraph.judges import FunctionJudge
from tests.votes import CASE, run


def judged(result):
    return FunctionJudge(lambda case: result).vote(CASE)


@pytest.mark.parametrize(
    ("result", "status", "score"),
    [
        (True, "pass", None),
        (np.False_, "fail", None),
        (0.5, "pass", 0.5),
        (np.float32(0.25), "fail", 0.25),
        (Judgment(status="abstain"), "abstain", None),
    ],
)
def test_a_function_returns_a_bool_a_score_or_a_judgment(result, status, score):
    judgment = judged(result)
    assert (judgment.status, judgment.score, bool(judgment)) == (status, score, status == "pass")


@pytest.mark.parametrize("result", ["false", None, 7, -0.1, float("nan"), [False], (False, "why")])
def test_any_other_result_is_an_error_and_not_a_truthy_pass(result):
    assert judged(result).error.kind == "bad_result"


def raising(error, is_async):
    def blocking(case):
        raise error

    async def awaiting(case):
        raise error

    return awaiting if is_async else blocking


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "error",
    [KeyError("x"), TimeoutError(), StopIteration(), SystemExit(1), asyncio.CancelledError()],
    ids=repr,
)
def test_a_judge_that_crashes_gives_an_error_judgment(error, is_async, way):
    verdict = run(way, Jury([raising(error, is_async)]), "vote", CASE)
    assert verdict.error.kind == "exception"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_keyboard_interrupt_in_a_judge_stops_that_run_alone(is_async):
    with pytest.raises(KeyboardInterrupt):
        Jury([raising(KeyboardInterrupt(), is_async)]).vote(CASE)
    assert judged(True).passed


def test_a_judge_that_hangs_meets_its_deadline(way):
    never = threading.Event()
    hung = [lambda case: never.wait(), lambda case: asyncio.sleep(60)]
    jury = Jury([FunctionJudge(each, timeout=0.05) for each in hung])
    assert run(way, jury, "vote", CASE).error.kind == "timeout"
    never.set()


@pytest.mark.parametrize("freeze", [0.98, 1.2])
def test_a_frozen_loop_is_not_charged_to_a_judge_that_only_waited(way, freeze):
    started, thawed = asyncio.Event(), asyncio.Event()

    async def waits(case):
        started.set()
        await thawed.wait()
        await asyncio.sleep(0.1)
        return True

    async def freezes(case):
        await started.wait()
        time.sleep(freeze)
        thawed.set()
        return True

    verdict = run(way, Jury([FunctionJudge(waits, timeout=1), freezes]), "vote", CASE)
    assert [vote.status for vote in verdict.individual] == ["pass", "pass"]


def test_a_key_in_a_crash_is_masked(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2-hunter2")
    crash = raising(OSError("hunter2-hunter2 at db://me:pw@host"), False)
    assert FunctionJudge(crash).vote(CASE).error.message == "OSError: *** at db://me:***@host"


def test_a_subclass_a_callable_object_and_a_partial_are_judges():
    class PoliteJudge(Judge):
        def assess(self, case):
            return "please" not in case.output

    class Mentions:
        keywords = ("Paris",)

        def __call__(self, case):
            return any(word in case.output for word in self.keywords)

    def shorter(case, than):
        return len(case.output) < than

    jury = Jury([PoliteJudge(), Mentions(), functools.partial(shorter, than=9)])
    votes = jury.vote(CASE).individual
    assert [vote.judge for vote in votes if vote] == ["polite", "Mentions", "shorter"]


def closure(limit):
    return lambda case: len(case.output) < limit


@pytest.mark.parametrize(
    "make",
    [
        closure,
        lambda limit: lambda case, than=limit: len(case.output) < than,
        lambda limit: functools.partial(lambda case, than: len(case.output) < than, than=limit),
        lambda limit: eval(f"lambda case: len(case.output) < {limit}"),
    ],
    ids=["closure", "default", "partial", "no source"],
)
def test_a_functions_fingerprint_follows_its_constants(make):
    first, same, other = (FunctionJudge(make(limit)).fingerprint() for limit in (5, 5, 6))
    assert first == same != other


def test_a_function_that_counts_its_calls_stays_the_same_judge():
    calls = 0

    def counting(case):
        nonlocal calls
        return (calls := calls + 1) > 0

    judge = FunctionJudge(counting)
    before = judge.fingerprint()
    assert judge.vote(CASE).passed
    assert judge.fingerprint() == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Case(ouptut="x"), "ouptut"),
        (lambda: Case(output="x", label="maybe"), "not a label"),
        (lambda: Jury([closure(1)]).vote("Paris"), "Expected a Case"),
        (lambda: Judgment(passed="false"), "True or False"),
        (lambda: Judgment(passed=True, status="fail"), "contradicts"),
        (lambda: Judgment(passed=True, score=float("nan")), "score"),
        (lambda: Verdict.of({"status": "pass", "format": 2}), "format 2"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_metadata_becomes_plain_json():
    case = Case(output="x", metadata={"nan": float("nan"), "pair": (1, 2), "half": "\ud83d"})
    assert case.metadata == {"nan": None, "pair": [1, 2], "half": "\ufffd"}


def test_a_huge_exception_full_of_urls_is_redacted():
    urls = "http://host:80/a," * 200_000  # at quadratic cost, this would take half an hour

    def broken(case):
        raise ValueError(f"postgres://ann:hunter2@db {urls}")

    (judgment,) = Jury([broken]).vote({"output": "x"}).individual
    assert "postgres://ann:***@db" in judgment.error.message
