import threading
import time

import pytest

from jurygraph import Cascade, InputError, Jury, LLMJudge, SetupError, evaluate
from jurygraph.testing import ScriptedModel
from tests.servers import Fault

CASES = [{"output": f"answer {number}"} for number in range(10)]


def test_max_calls_is_never_exceeded_and_no_paid_answer_is_lost(tmp_path):
    model = ScriptedModel("pass", delay=0.01)
    jury = Jury.repeat(LLMJudge("Good.", model=model), 3)
    stopped = evaluate(jury, CASES, store=tmp_path / "runs.db", max_calls=7)
    assert len(model.calls) == stopped.spent.calls == 7
    assert stopped.passed + stopped.not_run == 10
    assert "calls" in stopped.stopped
    assert evaluate(jury, CASES, store=tmp_path / "runs.db").passed == 10
    assert len(model.calls) == 30


def test_a_refused_call_never_counts_as_a_pass():
    jury = Jury([LLMJudge("Good.", model=ScriptedModel("fail"))], on_error="pass")
    results = evaluate(jury, CASES, max_calls=2)
    assert (results.passed, results.failed, results.not_run) == (0, 2, 8)


def test_a_budget_that_just_suffices_stops_nothing():
    results = evaluate(LLMJudge("Good.", model=ScriptedModel("pass")), CASES, max_calls=10)
    assert (results.passed, results.stopped) == (10, None)


# The server reports 100 tokens in and 20 out, at $0.15 and $0.60 a million: $0.000027 a call.
@pytest.mark.parametrize("limit", [{"max_tokens": 300}, {"max_cost": 0.00007}])
def test_tokens_and_cost_stop_a_run(server, limit):
    judge = LLMJudge("Good.", model=server.options("openai", "gpt-4o-mini"))
    results = evaluate(judge, CASES, concurrency=1, **limit)
    assert (results.passed, results.not_run, len(server.requests)) == (3, 7, 3)
    assert results.spent.cost == pytest.approx(0.000081)


def test_an_unknown_price_is_not_free():
    judge = LLMJudge("Good.", model=ScriptedModel("pass"))
    results = evaluate(judge, CASES, concurrency=1, max_cost=100)
    assert (results.spent.calls, results.spent.cost) == (1, None)
    assert "price is unknown" in results.stopped


def test_a_rate_limit_spaces_the_calls_to_its_model():
    times = []
    model = ScriptedModel(lambda sent: times.append(time.monotonic()) or "pass", model_name="slow")
    begun = time.monotonic()
    evaluate(LLMJudge("Good.", model=model), CASES[:5], requests_per_minute={"slow": 600})
    # Only lower bounds: a busy machine can make a call later, but never sooner.
    assert [at - begun >= 0.099 * number for number, at in enumerate(times)] == [True] * 5


@pytest.mark.parametrize(
    "limit",
    [
        {"concurrency": 0},
        {"max_calls": -1},
        {"max_cost": float("nan")},
        {"requests_per_minute": 0},
        {"requests_per_minute": {"other": 10}},
    ],
)
def test_a_senseless_limit_is_refused(limit):
    with pytest.raises(InputError, match=next(iter(limit))):
        evaluate(LLMJudge("Good.", model=ScriptedModel()), CASES, **limit)


def test_what_a_function_made_of_a_refused_call_is_not_kept(tmp_path):
    rude = LLMJudge("Rude.", model=ScriptedModel("pass"))

    async def polite(case):
        return not (await rude.avote(case)).passed

    assert evaluate(polite, CASES[:2], store=tmp_path / "runs.db", max_calls=0).not_run == 2
    assert evaluate(polite, CASES[:2], store=tmp_path / "runs.db").failed == 2


def test_a_smaller_budget_takes_back_no_verdict_of_a_resumed_run(tmp_path):
    model = ScriptedModel(lambda sent: "???" if "answer 0" in sent[1].text else "pass")
    judge, options = LLMJudge("Good.", model=model), {"store": tmp_path / "s.db", "concurrency": 1}
    first = evaluate(judge, CASES, max_calls=7, **options)
    assert (first.errors, first.passed) == (1, 5)
    assert evaluate(judge, CASES, max_calls=1, **options).passed == 5


@pytest.mark.parametrize("kind", ["llm", "gated", "twins"])
def test_stored_cases_are_judged_after_a_new_one_has_spent_the_budget(tmp_path, kind):
    model, built = ScriptedModel("pass"), []
    judge = LLMJudge("Good.", model=model)
    jury = {
        "llm": judge,
        "gated": Cascade([lambda case: built.append(case.output) or True, judge]),
        "twins": Jury.repeat(judge, 3, early_stop=True),
    }[kind]
    evaluate(jury, CASES, store=tmp_path / "runs.db")
    built.clear()
    cases = [{"output": "new"}, *CASES, {"output": "newer"}]
    results = evaluate(jury, cases, store=tmp_path / "runs.db", max_calls=0, concurrency=1)
    assert [row.outcome for row in results] == ["not_run", *["pass"] * 10, "not_run"]
    assert results.spent.calls == 0
    assert "newer" not in built


def test_a_revoked_key_throws_away_no_other_models_call(server, tmp_path):
    in_flight, refused = threading.Barrier(3), threading.Event()

    def reply(request):
        in_flight.wait(30)
        if request.body["model"] == "revoked":
            refused.set()
            return Fault(401)
        refused.wait(30)
        time.sleep(0.2)  # lets the refusal arrive first
        return "pass"

    models = [server.options("openai", name) for name in ("one", "two", "revoked")]
    jury = Jury([LLMJudge("Good.", model=model) for model in models])
    server.script(reply)
    with pytest.raises(SetupError, match="refused the API key"):
        evaluate(jury, CASES[:1], store=tmp_path / "runs.db")
    server.script("pass")
    results = evaluate(jury, CASES[:1], store=tmp_path / "runs.db")
    assert (results.passed, results.reused, results.spent.calls) == (1, 2, 1)
