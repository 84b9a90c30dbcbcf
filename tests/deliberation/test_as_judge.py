import asyncio
from threading import Event

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from jurygraph import (
    Cascade,
    Case,
    Deliberation,
    HumanJudge,
    Jury,
    Paused,
    SetupError,
    Stage,
    aevaluate,
    evaluate,
    load,
)
from jurygraph.runtime.place import Place
from jurygraph.testing import ScriptedModel
from tests.deliberation.panels import DOWN, JURORS, asked, panel, phase_of, replier, two_models

CASE = Case(id="c1", input="Say hi.", output="Hi {there}!", label="fail")
PASS = ["pass"] * 3


def judge(*script, **foreman):
    return Deliberation(two_models(*script, **foreman)).as_judge("It is polite.")


def test_a_bare_vote_deliberates_on_the_case_without_framing_it():
    model = panel(["fail", "fail", "pass"])
    seated = Deliberation(model).as_judge("It is polite.")
    vote = seated.vote(CASE)
    assert (vote.judge, vote.status, vote.metadata["confidence"]) == (
        "deliberation",
        "fail",
        "MEDIUM",
    )
    assert vote.usage.calls == len(model.calls) == seated.calls[0] == 8
    assert all(
        "Hi {there}!" in call[1].text and "It is polite." in call[1].text for call in model.calls
    )
    assert asyncio.run(seated.avote(CASE)) == vote


@pytest.mark.parametrize(
    ("cheap", "blind", "decided_by"),
    [(True, PASS, "panel"), (False, PASS, "deliberation"), (False, ["pass", "pass", "fail"], None)],
)
def test_a_cascade_deliberates_only_on_a_split_and_asks_a_person_below_high(
    cheap, blind, decided_by
):
    split = Jury({"yes": lambda case: True, "maybe": lambda case: cheap}, name="panel")
    gate = Cascade(
        [Stage(split, stop_on="sure"), Stage(judge(blind), stop_on="sure"), HumanJudge()]
    )
    if decided_by:
        verdict = gate.vote(CASE)
        assert (verdict.decided_by, verdict.usage.calls) == (decided_by, 0 if cheap else 8)
    else:
        with pytest.raises(Paused) as paused:
            gate.vote(CASE, store=InMemoryStore())
        assert [vote.judge for vote in paused.value.questions[0].votes] == ["panel", "deliberation"]


def test_the_phases_are_drawn_and_their_events_say_where_they_come_from():
    graph = Jury({"deep": judge(PASS)}).compile()
    assert any(node.endswith("blind_round:juror_1") for node in graph.get_graph(xray=True).nodes)
    stream = graph.stream({"case": CASE.to_dict()}, stream_mode="custom", subgraphs=True)
    assert {(*event["path"], event["case"]) for _, event in stream} == {("deep", "c1")}


def test_losing_every_juror_is_an_error_judgment_and_losing_one_is_said():
    lost = Jury([judge([DOWN] * 3)]).vote(CASE).individual[0]
    assert (lost.status, lost.error.kind, lost.usage.calls) == ("error", "model", 1)
    assert (
        judge(["pass", "pass", DOWN]).vote(CASE).reasoning.endswith("1 of 3 jurors lost to errors)")
    )


def test_a_pivot_abstains():
    doubt = {"choice": "pass", "misframed": True, "better_question": "Is it true?"}
    assert judge([doubt] * 3).vote(CASE).status == "abstain"


def test_ready_made_criteria_need_their_fields():
    vote = Deliberation(panel(PASS)).as_judge("groundedness").vote(CASE)
    assert vote.error.kind == "missing_field"


def test_a_set_up_fault_raises_except_in_a_review():
    broken = judge([SetupError("bad key")] * 3)
    with pytest.raises(SetupError, match=r"Judge 'deep': Juror \d: bad key"):
        Jury({"deep": broken}).vote(CASE)
    in_review = Jury([broken]).graph_at(Place(in_review=True))
    vote = in_review.invoke({"case": CASE.to_dict()})["verdict"]["individual"][0]
    assert vote["error"]["kind"] == "setup"


def test_twins_and_cases_share_no_stored_answer_but_a_second_run_reuses_all():
    model, store = panel(PASS), InMemoryStore()
    jury = Jury.repeat(Deliberation(model, jurors=JURORS).as_judge("It is polite."), 2)
    cases = [{"id": name, "output": "Hi"} for name in "ab"]
    for _ in range(2):
        assert evaluate(jury, cases, store=store, concurrency=1).passed == 2
        assert set(asked(model).values()) == {4}


def test_a_jury_file_seats_the_same_judge_as_python(tmp_path):
    (tmp_path / "jury.yaml").write_text(
        "type: deliberation\nname: deep\ncriteria: It is polite.\nchasing_flips: 2\n"
        'models: ["openai:owl", {model: "ollama:yak", temperature: 0}]\n'
        "jurors: [cook, {persona: baker, lens: red-team}, waiter]\n"
    )
    models = ["openai:owl", {"model": "ollama:yak", "temperature": 0}]
    jurors = ["cook", {"persona": "baker", "lens": "red-team"}, "waiter"]
    same = Deliberation(models, jurors=jurors, chasing_flips=2).as_judge("It is polite.")
    assert load(tmp_path / "jury.yaml").seats["deep"].settings() == same.settings()


def test_a_spent_budget_is_no_lost_juror_and_the_run_goes_on_where_it_stopped():
    model, store = panel(PASS), InMemoryStore()
    jury = Jury([Deliberation(model).as_judge("It is polite.")])
    assert evaluate(jury, [CASE], store=store, max_calls=3).not_run == 1
    assert (evaluate(jury, [CASE], store=store).passed, len(model.calls)) == (1, 8)


def test_inside_a_jury_each_call_is_still_checkpointed():
    faults = iter([SetupError("no quota"), {}])
    model = panel(PASS, {3: [lambda prompt: next(faults)] * 2})
    graph = Jury([Deliberation(model).as_judge("It is polite.")]).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}, "max_concurrency": 1}
    with pytest.raises(SetupError):
        graph.invoke({"case": CASE.to_dict()}, config)
    assert (graph.invoke(None, config)["passed"], len(model.calls)) == (True, 9)


def test_jurors_on_groundedness_see_the_question_and_are_told_that_it_is_no_support():
    model = panel(PASS)
    case = Case(input="Can I return sale items?", context="They are final.", output="Yes.")
    Deliberation(model).as_judge("groundedness").vote(case)
    assert model.calls
    for call in model.calls:
        assert case.input in call[1].text
        assert "context alone" in call[1].text


def revoked_mid_call():
    """Two models: juror 1's key is refused while juror 2's call is in flight, on the first run."""
    reply, in_flight, refused, asked_slow = replier(PASS), Event(), Event(), []

    async def wait_for(event):
        assert await asyncio.to_thread(event.wait, 30)

    class Revoked(ScriptedModel):
        async def _agenerate(self, messages, *args, **kwargs):
            if phase_of(messages[1].text) == ("blind", 1) and not refused.is_set():
                await wait_for(in_flight)
                refused.set()
                raise SetupError("revoked key")
            return await super()._agenerate(messages, *args, **kwargs)

    class Slow(ScriptedModel):
        async def _agenerate(self, messages, *args, **kwargs):
            if phase_of(messages[1].text) == ("blind", 2):
                asked_slow.append(messages)
                in_flight.set()
                await wait_for(refused)
                await asyncio.sleep(0.2)  # its reply takes longer than a cancellation
            return await super()._agenerate(messages, *args, **kwargs)

    def play(messages):
        return reply(messages[1].text)

    return [Revoked(play, model_name="revoked"), Slow(play, model_name="slow")], asked_slow


@pytest.mark.parametrize("way", ["adecide", "avote", "aevaluate"])
def test_a_revoked_key_lets_the_other_jurors_calls_finish_and_be_stored(way):
    (models, asked_slow), store = revoked_mid_call(), InMemoryStore()
    deliberation = Deliberation(models, jurors=JURORS)
    jury = Jury({"deep": deliberation.as_judge("It is polite.")})
    given = {"options": ["pass", "fail"], "rubric": ["tone"]}
    run = {
        "adecide": lambda: deliberation.adecide("Polite?", **given, store=store, run_id="r"),
        "avote": lambda: jury.avote(CASE, store=store, run_id="r"),
        "aevaluate": lambda: aevaluate(jury, [CASE], store=store, run_id="r"),
    }[way]
    where = "" if way == "adecide" else "Judge 'deep': "
    with pytest.raises(SetupError, match=f"^{where}Juror 1: revoked key"):
        asyncio.run(run())
    asyncio.run(run())
    assert len(asked_slow) == 1


def test_an_exact_tie_is_no_pass():
    judge = Deliberation(panel(["fail", "pass", "fail", "pass"]), size=4).as_judge("It is kind.")
    assert judge.vote({"output": "Hello."}).status == "abstain"
