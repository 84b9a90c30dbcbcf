"""`model=[primary, backup]`, and LangChain's `with_fallbacks`."""

import json
import pickle

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langgraph.store.memory import InMemoryStore

from jurygraph import (
    AgentJudge,
    Deliberation,
    InputError,
    Jury,
    LLMJudge,
    PairwiseJudge,
    Review,
    SetupError,
    Store,
    evaluate,
    load,
)
from jurygraph.storage.records import ANSWERS, Records
from jurygraph.testing import ScriptedModel
from tests.servers import HANG, KEY, Fault, Reply
from tests.test_format_hashes import OPINION
from tests.votes import CASE, FAIL, PASS, Fixed, run

DOWN, REFUSED = Fault(503), Fault(401)
CASES = [{"output": f"Answer {number}."} for number in range(40)]


@pytest.fixture
def models(server):
    return [server.options("openai", "first"), server.options("anthropic", "second")]


def script(server, first, second):
    server.script(lambda request: first if request.body["model"] == "first" else second)


def asked(server):
    return [request.body["model"] for request in server.requests]


def named(name, *replies):
    return ScriptedModel(*replies, model_name=name)


@pytest.mark.parametrize(
    ("fault", "tries"),
    [(HANG, 1), (DOWN, 4), (REFUSED, 1), (Fault(429, "No quota.", "insufficient_quota"), 1)],
    ids=["timeout", "outage", "refused key", "spent quota"],
)
def test_the_backup_answers_and_is_named_and_priced(server, models, fault, tries, way, caplog):
    script(server, fault, FAIL)
    models[1]["price"] = {"input": 1, "output": 10}
    judgment = run(way, LLMJudge("Right.", model=models, timeout=1), "vote", CASE)
    assert (judgment.status, judgment.metadata["model"]) == ("fail", "anthropic:second")
    assert judgment.usage.cost == pytest.approx(0.0003)
    assert asked(server) == ["first"] * tries + ["second"]
    assert "Going on without the model openai:first" in caplog.text


@pytest.mark.parametrize(
    "reply", [FAIL, "Hard to say.", Reply("No.", end="refusal"), Reply("{", end="length")]
)
def test_a_backup_overrules_no_reply(server, models, reply):
    script(server, reply, PASS)
    judgment = LLMJudge("Right.", model=models).vote(CASE)
    assert (judgment.passed, judgment.metadata["model"]) == (False, "openai:first")
    assert "second" not in asked(server)


def test_throttling_is_waited_out(server, models):
    server.script(Fault(429), Fault(429), PASS)
    assert LLMJudge("Right.", model=models).vote(CASE).passed
    assert asked(server) == ["first"] * 3


def test_a_primary_that_timed_out_gets_its_retries_if_the_backup_fails(server, models):
    server.script(HANG, REFUSED, PASS)
    assert LLMJudge("Right.", model=models, timeout=1).vote(CASE).passed
    assert asked(server) == ["first", "second", "first"]


@pytest.mark.parametrize("fault", [DOWN, REFUSED], ids=["down", "refused key"])
def test_a_run_spares_the_primary_and_goes_back_to_it(server, models, fault, clock):
    script(server, fault, PASS)
    judge = LLMJudge("Right.", model=models)
    assert evaluate(judge, CASES, concurrency=4).passed == 40
    assert asked(server).count("first") < 20
    script(server, FAIL, PASS)
    clock.seconds += 30
    assert judge.vote(CASE).status == "fail"


def test_a_run_stops_when_no_model_is_left_and_gives_every_cause(server, models):
    script(server, REFUSED, DOWN)
    results = evaluate(LLMJudge("Right.", model=models), CASES)
    assert results.not_run == 40
    assert all(cause in results.stopped for cause in ("first refused", "second is down"))
    script(server, REFUSED, REFUSED)
    with pytest.raises(SetupError, match=r"first refused.*second refused"):
        LLMJudge("Right.", model=models).vote(CASE)


def test_a_model_that_cannot_be_built_is_told_of_before_a_run(server, models, caplog):
    assert evaluate(LLMJudge("Right.", model=[models[0], "nonsense"]), [CASE]).passed == 1
    assert "without the model nonsense" in caplog.text
    assert evaluate(LLMJudge("Right.", model=["nonsense", models[1]]), [CASE]).passed == 1


def test_a_backups_stored_answer_is_its_own(server, models):
    store = InMemoryStore()

    def judged(model, **options):
        server.requests.clear()
        results = evaluate(LLMJudge("Right.", model=model), CASES[:2], store=store, **options)
        names = [row.verdict.individual[0].metadata["model"] for row in results]
        return [name.partition(":")[2] for name in names], asked(server)

    server.script(PASS, REFUSED, FAIL)
    assert judged(models, concurrency=1)[0] == ["first", "second"]
    server.script(PASS)
    assert judged(models) == (["first", "second"], [])
    assert judged(models[0]) == (["first", "first"], ["first"])
    assert judged(models, fresh=True) == (["first", "first"], ["first", "first"])
    assert judged(models, run_id="another") == (["first", "first"], [])


def test_backups_are_part_of_a_fingerprint():
    lists = (["openai:a"], ["openai:a", "openai:b"], ["openai:a", "openai:c"])
    prints = [LLMJudge("Right.", model=model).fingerprint() for model in lists]
    assert len({each.partition("-")[0] for each in prints}) == 3
    assert prints[0] == LLMJudge("Right.", model="openai:a").fingerprint()


@pytest.mark.parametrize("model", [[], ["openai:a", None], [["openai:a"], "openai:b"], ["a", 3]])
def test_a_wrong_list_is_refused(model):
    with pytest.raises(InputError, match="model"):
        LLMJudge("Right.", model=model)


def test_a_jury_file_takes_a_list_and_the_jury_can_be_pickled(server, models, tmp_path):
    script(server, REFUSED, FAIL)
    seat = {"type": "llm", "criteria": "Right.", "model": models}
    (tmp_path / "jury.json").write_text(json.dumps({"type": "jury", "judges": [seat]}))
    jury = pickle.loads(pickle.dumps(load(tmp_path / "jury.json")))
    assert jury.vote(CASE).individual[0].metadata["model"] == "anthropic:second"


@pytest.mark.parametrize("fault", [HANG, Fault(500), Fault(429), Fault(413)])
@pytest.mark.parametrize("wrap", [lambda chain: chain, lambda chain: chain.bind(stop=["END"])])
def test_a_langchain_chain_falls_back_at_once_and_says_so(server, fault, wrap, way):
    script(server, fault, FAIL)
    chain = wrap(server.chat("openai", "first").with_fallbacks([server.chat("ollama", "second")]))
    judgment = run(way, LLMJudge("Right.", model=chain, timeout=1), "vote", CASE)
    assert (judgment.status, judgment.metadata["model"]) == ("fail", "second")
    assert asked(server) == ["first", "second"]
    assert ("END" in json.dumps(server.requests[1].body)) == hasattr(chain, "bound")


@pytest.mark.parametrize(("error", "status"), [(KeyError(), "pass"), (ValueError(), "error")])
def test_a_chain_keeps_to_the_exceptions_that_it_handles(error, status):
    chain = named("a", error).with_fallbacks([named("b", PASS)], exceptions_to_handle=(KeyError,))
    assert LLMJudge("Right.", model=chain).vote(CASE).status == status


def test_a_chains_answer_in_format_1_may_be_from_either_model():
    store = InMemoryStore()
    jury = Jury([LLMJudge("Right.", model=named("a", PASS).with_fallbacks([named("b", PASS)]))])
    names = [jury.vote(CASE, store=store).individual[0].metadata["model"] for _ in range(2)]
    [item] = store.search(("jurygraph", "answers"))
    records = Records(Store(store).answers.backend, ANSWERS)
    records.put(item.key, {k: v for k, v in records.get(item.key).items() if k != "model"})
    names.append(jury.vote(CASE, store=store).individual[0].metadata["model"])
    assert names == ["a", "a", "a or b"]


def test_a_pairwise_judge_names_both_who_answered():
    first = named("a", {"better": "A"}, TimeoutError())
    judge = PairwiseJudge(model=[first, named("b", {"better": "B"})])
    judgment = judge.vote({"output": "Paris", "reference": "Lyon"})
    assert set(judgment.metadata["model"].split(" and ")) == {"a", "b"}


@pytest.mark.parametrize("fault", [HANG, REFUSED], ids=["hung", "refused key"])
def test_an_agents_backup_starts_afresh_and_every_step_counts(server, models, fault, tmp_path, way):
    ruling = Reply(tools={"judge_verdict": {"approved": False, "feedback": "No."}})
    server.script(Reply(tools={"list_files": {}}), fault, ruling)
    judge = AgentJudge("Right.", model=models, timeout=3)
    judgment = run(way, judge, "vote", CASE | {"workspace": str(tmp_path)})
    assert (judgment.status, judgment.metadata["model"]) == ("fail", "anthropic:second")
    assert (judgment.usage.calls, len(server.requests[2].body["messages"])) == (2, 1)


def test_jurors_are_known_by_the_models_that_spoke_for_them():
    lists = [[named(name, TimeoutError()), named("backup", OPINION)] for name in "abc"]
    question = {"options": ["PostgreSQL", "SQLite"], "rubric": ["cost", "speed"]}
    record = Deliberation(lists, size=3).decide("Which?", **question).record
    assert {juror.model for juror in record.jurors} == {"backup"}
    assert record.votes["diversity"] != "high"


def test_an_author_has_backups():
    author = [named("a", TimeoutError()), named("b", AIMessage("A draft."))]
    assert Review(author, judges=[Fixed("P")]).run("Write.").answer == "A draft."


def test_a_backups_opinion_does_not_make_a_panel_diverse():
    def flaky(messages):
        return next(replies, OPINION)

    question = {"options": ["PostgreSQL", "SQLite"], "rubric": ["cost", "speed"]}
    jurors = ["An engineer", "An operator", "An accountant"]
    replies = iter([PASS, PASS, TimeoutError()])  # the foreman's two tries come first
    panel = Deliberation([[named("a", flaky), named("a elsewhere", OPINION)]], jurors=jurors)
    record = panel.decide("Which?", **question).record
    assert {juror.model for juror in record.jurors} == {"a", "a elsewhere"}
    assert record.votes["diversity"] == "low"


@pytest.mark.parametrize("faults", [[REFUSED], [HANG, REFUSED]], ids=["backup", "second chance"])
def test_an_answer_after_a_handover_is_paid_for_once(server, faults):
    keys = [server.options("openai", api_key=key) for key in ("first-account", "second-account")]
    jury, store = Jury([LLMJudge("Right.", model=keys, timeout=1)]), InMemoryStore()
    server.script(*faults, FAIL, PASS)
    assert [jury.vote(CASE, store=store).status for _ in range(2)] == ["fail", "fail"]


def test_a_rerun_says_that_it_uses_a_backups_answers(server, models, caplog):
    store = InMemoryStore()
    script(server, REFUSED, PASS)
    for _ in range(2):
        caplog.clear()
        evaluate(LLMJudge("Right.", model=models), [CASE], store=store)
        assert "Going on without the model openai:first" in caplog.text


def test_a_backup_whose_answer_is_not_reused_goes_behind_the_primary_again():
    backup = RunnableLambda(lambda messages: AIMessage(json.dumps(PASS)))
    judge = LLMJudge("Right.", model=[named("a", TimeoutError(), FAIL), backup])
    store = InMemoryStore()
    assert [evaluate(judge, [CASE], store=store).passed for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("fault", [DOWN, Fault(429)], ids=["down", "throttled"])
def test_a_backup_may_be_the_same_model_with_other_options(server, fault):
    server.script(lambda request: fault if "service_tier" in request.body else PASS)
    tiers = [server.options("openai", service_tier="flex"), server.options("openai")]
    results = evaluate(LLMJudge("Right.", model=tiers), CASES)
    assert (results.passed, results.stopped, len(server.requests) < 80) == (40, None, True)


def test_a_backup_stands_in_only_for_the_model_that_the_config_chose():
    primary = named("down", TimeoutError()).configurable_alternatives(
        ConfigurableField(id="llm"), strict=named("strict", FAIL)
    )
    jury, store = Jury([LLMJudge("Right.", model=[primary, named("b", PASS)])]), InMemoryStore()
    configs = [{"configurable": {"llm": "strict"}}, {}] * 2
    statuses = [jury.vote(CASE, config, store=store).status for config in configs]
    assert statuses == ["fail", "pass", "fail", "pass"]


def test_a_backup_stands_in_only_for_the_server_that_was_down(server, monkeypatch):
    server.script(FAIL)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    store, statuses = InMemoryStore(), []
    for path in ("v1", "nowhere", "v1"):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/{path}")
        jury = Jury([LLMJudge("Right.", model=["openai:first", named("b", PASS)])])
        statuses.append(jury.vote(CASE, store=store).status)
    assert statuses == ["fail", "pass", "fail"]


@pytest.mark.parametrize("judge", [LLMJudge, AgentJudge])
@pytest.mark.parametrize(("failed", "calls"), [(1, 2), (4, 5), (8, 8)])
def test_replies_that_failed_midway_are_in_the_judgments_cost(server, judge, failed, calls):
    choice = {"index": 0, "finish_reason": "error", "message": {"role": "assistant", "content": ""}}
    ruling = Reply(tools={"judge_verdict": {"approved": True}}) if judge is AgentJudge else PASS
    server.script(*[Reply(fields={"choices": [choice]})] * failed, ruling)
    models = [server.options("openai", name, price={"input": 1, "output": 10}) for name in "ab"]
    usage = judge("Right.", model=models).vote(CASE).usage
    assert (usage.calls, usage.cost) == (calls, pytest.approx(calls * 0.0003))


def test_once_the_primary_has_ruled_its_backups_stored_answer_gives_way(server, models):
    def passed(model):
        return evaluate(LLMJudge("Right.", model=model), [CASE], store=store).passed

    store = InMemoryStore()
    script(server, REFUSED, PASS)
    assert passed(models) == 1
    script(server, FAIL, PASS)
    assert passed(models[0]) == 0
    sent = len(server.requests)
    assert (passed(models), len(server.requests)) == (0, sent)
