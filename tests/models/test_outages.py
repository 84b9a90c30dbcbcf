"""Throttling and outages, through a real client and on the tests' fast clock."""

import json

import pytest
from langchain_core.runnables import ConfigurableField

from jurygraph import AgentJudge, Jury, LLMJudge, evaluate
from tests.servers import DROP, HANG, Fault, Reply
from tests.votes import CASE, FAIL, PASS, Fixed, run

DOWN = Fault(503, "The service is unavailable.")


def cases(count):
    return [{"output": f"Answer {number}."} for number in range(count)]


def is_probe(request):
    return "Reply with OK." in json.dumps(request.body["messages"])


def for_a_while(clock, seconds, fault, then=PASS):
    end = clock.now() + seconds
    return lambda request: fault if clock.now() < end else then


@pytest.fixture
def judge(server):
    return LLMJudge("Right.", model=server.options("openai"))


def test_a_run_against_a_provider_that_is_down_stops_and_finishes_on_a_rerun(server, cli, tmp_path):
    seat = {"type": "llm", "criteria": "Right.", "model": server.options("openai")}
    (tmp_path / "jury.json").write_text(json.dumps({"type": "jury", "judges": [seat]}))
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases(2000))))
    server.script(*[PASS] * 10, DOWN)
    code, _, said = cli("judge", "jury.json", "cases.jsonl", "--min-pass-rate", "0.5")
    assert (code, len(server.requests) < 200) == (3, True)
    said = " ".join(said.split())
    assert "Stopped, as openai:test-model is down." in said
    assert DOWN.message in said

    server.script(PASS)
    server.requests.clear()
    code, out, _ = cli("judge", "jury.json", "cases.jsonl", "--json")
    assert (code, json.loads(out)["summary"]["passed"], len(server.requests)) == (0, 2000, 1990)


@pytest.mark.parametrize(
    "fault",
    [DOWN, DROP, HANG, Fault(429), Fault(429, headers={"Retry-After": 3600})],
    ids=["503", "dropped", "hung", "throttled for good", "throttled for an hour"],
)
def test_any_kind_of_outage_ends_a_run_early(server, fault):
    server.script(fault)
    judge = LLMJudge("Right.", model=server.options("openai"), timeout=0.2 if fault is HANG else 60)
    results = evaluate(Jury.repeat(judge, 3), cases(300), concurrency=32)
    assert (results.passed, results.not_run > 250, len(server.requests) < 200) == (0, True, True)
    assert "test-model is down" in results.stopped


def test_agents_find_out_that_their_model_hangs(server, clock):
    def hang(request):
        clock.seconds += 30 * is_probe(request)  # as a usual timeout would take
        return HANG

    server.script(hang)
    results = evaluate(AgentJudge("Right.", model=server.options("openai"), timeout=1), cases(100))
    assert results.not_run > 50


def test_a_stopped_case_has_no_verdict_though_the_others_would_pass_it(server, judge):
    server.script(DOWN)
    results = evaluate(Jury([Fixed("P"), Fixed("P"), judge]), cases(40))
    assert (results.passed, results.not_run) == (0, 40)


@pytest.mark.parametrize(("fault", "seconds"), [(Fault(429), 30), (Fault(429), 60), (DOWN, 20)])
@pytest.mark.parametrize("concurrency", [8, 64])
def test_a_run_loses_no_case_to_a_passing_fault(server, judge, clock, fault, seconds, concurrency):
    server.script(for_a_while(clock, seconds, fault))
    results = evaluate(judge, cases(100), concurrency=concurrency)
    assert (results.passed, results.stopped, len(server.requests) < 250) == (100, None, True)


def test_a_single_vote_waits_out_a_minutes_limit(server, judge, clock, way):
    server.script(for_a_while(clock, 60, Fault(429)))
    judgment = run(way, judge, "vote", CASE)
    assert (judgment.status, judgment.usage.calls) == ("pass", 1)


def test_without_retries_nothing_is_waited_for(server, clock):
    server.script(Fault(429), PASS)
    began = clock.now()
    judgment = LLMJudge("Right.", model=server.options("openai"), retries=0).vote(CASE)
    assert (judgment.error.kind, clock.now()) == ("rate_limit", began)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_retry_after_is_honoured_within_reason(server, provider, clock):
    times = []
    replies = [Fault(429, headers={"Retry-After": each}) for each in (90, 86400)]
    server.script(lambda _: times.append(clock.now()) or replies.pop(0))
    judgment = LLMJudge("Right.", model=server.options(provider)).vote(CASE)
    assert judgment.error.kind == "rate_limit"
    assert 90 <= times[1] - times[0] == clock.now() - times[0] < 91


def test_a_seat_whose_model_is_down_errs_at_once_until_it_is_back(server, judge, clock, way):
    jury = Jury([Fixed("P"), Fixed("P"), judge])
    server.script(DOWN)
    for _ in range(2):
        run(way, jury, "vote", CASE)
    asked, began = len(server.requests), clock.now()
    verdict = run(way, jury, "vote", CASE)
    assert (verdict.status, len(server.requests), clock.now()) == ("pass", asked, began)
    error = verdict.individual[2].error
    assert (error.kind, "is down" in error.message) == ("server", True)

    server.script(FAIL)
    clock.seconds += 30
    verdict = run(way, Jury.repeat(judge, 3), "vote", CASE)
    assert [vote.status for vote in verdict.individual] == ["fail"] * 3


@pytest.mark.parametrize("other", [{"api_key": "another-account"}, {"name": "another-model"}])
def test_an_outage_is_shared_by_those_who_call_the_same_model_alone(server, judge, other):
    server.script(DOWN)
    for _ in range(2):
        judge.vote(CASE)
    server.script(PASS)
    assert LLMJudge("Kind.", model=server.chat("openai", **other)).vote(CASE).passed
    assert "is down" in LLMJudge("Kind.", model=server.options("openai")).vote(CASE).error.message


def test_inputs_that_always_fail_are_no_outage(server, judge):
    server.script(lambda request: DOWN if "Poison" in json.dumps(request.body) else Reply("PASS"))
    results = evaluate(judge, [{"output": f"Poison {n}."} for n in range(20)] + cases(5))
    assert (results.errors, results.passed, results.stopped) == (20, 5, None)
    assert results.spent.calls == 5 + sum(map(is_probe, server.requests)) > 5
    for _ in range(3):
        assert judge.vote({"output": "Poison."}).status == "error"
    assert judge.vote(CASE).passed


def test_probes_keep_to_the_limit_on_calls(server, judge):
    server.script(DOWN)
    results = evaluate(judge, cases(50), concurrency=2, max_calls=8)
    assert (len(server.requests), results.stopped) == (8, "the limit on calls was reached")
    assert any(map(is_probe, server.requests))


@pytest.mark.parametrize(
    ("gap", "headers", "concurrency"), [(20, {}, 10), (20, {"Retry-After": 10}, 10), (60, {}, 4)]
)
def test_a_run_loses_no_case_to_a_limit_that_it_keeps_reaching(
    server, judge, clock, gap, headers, concurrency
):
    served = [clock.now()]  # as when the last run has only just ended

    def one_at_a_time(request):
        with server.lock:
            if clock.now() < served[-1] + gap:
                return Fault(429, headers=headers)
            served.append(clock.now())
        return PASS

    server.script(one_at_a_time)
    assert evaluate(judge, cases(10), concurrency=concurrency).passed == 10


def test_a_case_that_is_always_throttled_errs_alone(server, judge):
    server.script(lambda request: Fault(429) if "Poison" in json.dumps(request.body) else PASS)
    results = evaluate(judge, [{"output": "Poison."}, *cases(5)])
    assert (results.errors, results.passed, results.stopped) == (1, 5, None)


def test_one_accounts_limit_holds_up_no_other(server, clock):
    server.script(Fault(429, headers={"Retry-After": 200}), PASS)
    began = clock.now()
    for key in ("first-account", "second-account"):
        LLMJudge("Right.", model=server.options("openai", api_key=key), retries=0).vote(CASE)
    assert (len(server.requests), clock.now()) == (2, began)


def test_an_outage_long_past_cuts_no_wait_short(server, judge, clock):
    server.script(DOWN)
    for _ in range(2):
        judge.vote(CASE)
    clock.seconds += 300
    server.script(for_a_while(clock, 10, Fault(429)))
    assert judge.vote(CASE).passed


def test_a_limit_holds_up_no_other_account_that_a_config_chooses(server, clock):
    other = server.chat("openai", api_key="another-account")
    model = server.chat("openai").configurable_alternatives(ConfigurableField("llm"), other=other)
    server.script(Fault(429, headers={"Retry-After": 200}), PASS)
    judge, began = LLMJudge("Right.", model=model, retries=0), clock.now()
    judge.vote(CASE)
    assert (judge.vote(CASE, {"configurable": {"llm": "other"}}).passed, clock.now()) == (
        True,
        began,
    )
    assert (judge.vote(CASE).passed, clock.now()) == (True, began + 200)


def test_a_limit_is_waited_out_on_the_last_retry_too(server, judge):
    server.script(DOWN, DOWN, DOWN, Fault(429), PASS)
    assert judge.vote(CASE).passed
