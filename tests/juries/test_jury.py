import asyncio
import pickle
import threading
import time

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache

from jurygraph import Cascade, Case, InputError, Jury, LLMJudge, Stage, Verdict
from jurygraph.judges import FunctionJudge
from jurygraph.testing import ScriptedModel
from tests.votes import CASE, FAIL, PASS, Fixed, run, scripted, seats


def short(case):
    return len(case.output) < 10


def test_a_verdict_keeps_the_whole_tree_in_seat_order(way):
    inner = Jury([scripted()[0], scripted()[0]], name="panel")
    verdict = run(way, Jury([inner, Fixed("F")], weights={"panel": 3}), "vote", CASE)
    paths = [path for path, _ in verdict.walk()]
    assert paths == [(), ("panel",), ("panel", "llm"), ("panel", "llm-2"), ("fixed",)]
    assert (verdict.score, verdict.weights) == (0.75, {"panel": 3, "fixed": 1})
    assert verdict.usage.calls == 2
    assert Verdict.of(verdict.to_dict()) == verdict


def test_a_derived_name_gives_way_to_a_given_one():
    jury = Jury([short, short, Fixed("P", name="short"), lambda case: True])
    assert list(jury.seats) == ["short-2", "short-3", "short", "lambda"]


@pytest.mark.parametrize(
    ("judges", "message"),
    [
        ([], "empty"),
        ([Fixed("P", name="x"), Fixed("P", name="x")], "Two seats are named 'x'"),
        (short, "list or a mapping"),
        (["be polite"], "not a judge"),
        ([Fixed], "is a class"),
        ([lambda output, reference: True], "one Case"),
        ({" ": short}, "blank"),
        ({"a\ud83d": short}, "surrogate"),
        ([short] * 257, "at most 256"),
        ([Jury([short] * 129)] * 2, "at most 256"),
        (iter(lambda: short, None), "at most 256"),
    ],
)
def test_bad_seats_are_refused_at_construction(judges, message):
    with pytest.raises(InputError, match=message):
        Jury(judges)


@pytest.mark.parametrize(
    ("config", "fix"), [("runs.db", "store="), ({"max_concurrency": 0}, "from 1")]
)
def test_a_bad_config_is_refused(config, fix, way):
    with pytest.raises(InputError, match=fix):
        run(way, Jury([short]), "vote", CASE, config)


def test_sixteen_levels_run_and_seventeen_are_refused(tmp_path):
    jury = short
    for _ in range(16):
        jury = Jury([jury])
    assert jury.vote(CASE, store=tmp_path / "runs.db").passed
    with pytest.raises(InputError, match="16 levels"):
        Cascade([jury])


def test_256_seats_run_and_a_long_cascade_meets_no_recursion_limit():
    assert len(Jury.repeat(Fixed("P"), 256).vote(CASE).individual) == 256
    assert Cascade([Fixed("P")] * 30).vote(CASE, {"recursion_limit": 25}).passed


@pytest.mark.parametrize("kind", [Jury, Cascade])
def test_any_seat_name_works(kind, tmp_path):
    names = ["open", "tally", "verdict", "votes", "case", "passed", "stamp", "__start__", "__end__"]
    names += ["__interrupt__", "a:b", "a|b", "a%3Ab", "a/b", "a\nb\0", " é 判 ", "{x}", "*"]
    judges = {name: Jury([short]) if at % 2 else short for at, name in enumerate(names)}
    jury = kind(judges, name="a:b|c")
    verdict = jury.vote(CASE, store=tmp_path / "runs.db")
    assert [vote.judge for vote in verdict.individual if vote.passed] == names
    assert jury.compile().get_graph(xray=True).draw_mermaid().count("-->") > len(names)


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_twenty_blocking_judges_all_run_at_once(way, in_a_loop):
    barrier = threading.Barrier(20, timeout=20)
    half = Jury.repeat(lambda case: barrier.wait() >= 0, 10)
    jury = Jury([half, *half.seats.values()])

    async def in_a_notebook():
        return jury.vote(CASE) if way == "sync" else await jury.avote(CASE)

    verdict = asyncio.run(in_a_notebook()) if in_a_loop else run(way, jury, "vote", CASE)
    assert {judgment.status for _, judgment in verdict.walk()} == {"pass"}


@pytest.mark.parametrize("limit", [1, 3])
@pytest.mark.parametrize("kept", [False, True])
def test_one_concurrency_limit_holds_across_all_levels(way, limit, kept, tmp_path):
    inside, peaks = [], []

    def busy(_):
        inside.append(1)
        peaks.append(len(inside))
        time.sleep(0.015)
        inside.pop()
        return True

    model = ScriptedModel(lambda messages: busy(messages) and PASS)
    low = Jury([busy, busy, LLMJudge("Right.", model=model)])
    jury = Jury([Jury([low, low]), Cascade([busy, low]), busy])
    store = tmp_path / "runs.db" if kept else None
    assert run(way, jury, "vote", CASE, {"max_concurrency": limit}, store=store).passed
    assert len(peaks) == 11
    assert max(peaks) <= limit


def test_queueing_for_a_slot_is_no_part_of_a_deadline(way):
    async def slow(case):
        await asyncio.sleep(0.3)
        return True

    quick = FunctionJudge(Fixed("P").assess, timeout=0.2)
    jury = Jury([Jury([slow]), Jury([slow]), Jury([Cascade([quick, quick, quick])])])
    assert not run(way, jury, "vote", CASE, {"max_concurrency": 1}).degraded


def test_a_judge_may_ask_a_jury_of_its_own(way, tmp_path):
    inner = Jury([scripted()[0]])

    async def blocks_its_loop(case):
        return inner.vote(case)

    jury = Jury([lambda case: inner.vote(case), inner.avote])
    verdict = run(way, jury, "vote", CASE, {"max_concurrency": 1}, store=tmp_path / "runs.db")
    assert verdict.usage.calls == 2
    assert run(way, Jury([blocks_its_loop]), "vote", CASE).passed


def test_the_label_reaches_no_judge():
    plain, (judge, model) = Fixed("P"), scripted()
    case = Case(output="Paris", label="fail")
    jury = Jury([plain, Cascade([plain, judge])])
    jury.vote(case)
    jury.compile().invoke({"case": case.to_dict()})
    plain.vote(case)
    assert [seen.label for seen in plain.seen] == [None] * 5
    assert model.calls == [judge.prompt(CASE)] * 2


def test_three_judges_who_agree_cost_two_calls(way):
    judge, model = scripted()
    verdict = run(way, Jury.repeat(judge, 3, early_stop=True), "vote", CASE)
    assert (verdict.status, verdict.skipped, len(model.calls)) == ("pass", ["llm-3"], 2)


@pytest.mark.parametrize(
    ("votes", "options", "skipped"),
    [
        ("P F P", {}, ""),
        ("P P F P P", {}, "e"),
        ("F P P", {"strategy": "all_must_pass"}, "bc"),
        ("F P P", {"veto": "a"}, "bc"),
        ("P P F", {"veto": "c"}, ""),
        ("P F F", {"weights": {"a": 3}, "quorum": 1}, "bc"),
    ],
)
def test_early_stop_asks_the_fewest_seats(votes, options, skipped):
    jury = Jury(seats(votes), early_stop=True, **options)
    assert jury.vote(CASE).skipped == list(skipped)
    assert [seat for seat, judge in jury.seats.items() if not judge.seen] == list(skipped)


def test_a_jury_whose_score_is_read_hears_every_seat():
    inner = Jury(seats("P P F"), early_stop=True)
    between = Jury([Cascade([inner])], strategy="all_must_pass")
    assert Jury([between], strategy="median").vote(CASE).score == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: model.bind(stop=["x"]),
        lambda model: model.with_retry(),
        lambda model: model.with_fallbacks([ScriptedModel(FAIL)]),
    ],
    ids=["bare", "bound", "with_retry", "with_fallbacks"],
)
@pytest.mark.parametrize("own_cache", [False, True])
def test_samples_are_real_calls_under_langchains_cache(wrap, own_cache):
    model = ScriptedModel(PASS, FAIL, FAIL, cache=InMemoryCache() if own_cache else None)
    set_llm_cache(None if own_cache else InMemoryCache())
    try:
        jury = Jury.repeat(LLMJudge("Right.", model=wrap(model)), 3)
        assert jury.vote(CASE, {"max_concurrency": 1}).status == "fail"
    finally:
        set_llm_cache(None)
    assert len(model.calls) == 3


def test_a_jury_can_be_pickled_after_use():
    jury = Cascade([short, Stage(Jury.repeat(scripted()[0], 2), stop_on="sure")])
    verdict = jury.vote(CASE)
    assert (
        pickle.loads(pickle.dumps(jury)).vote(CASE)
        == verdict
        == pickle.loads(pickle.dumps(verdict))
    )


def test_a_case_over_the_limit_is_refused_by_every_way_in(tmp_path):
    judge = Fixed("P")
    jury, case = Jury([judge]), {"output": "é" * 5_000_000, "metadata": {"one": "more"}}
    for way_in in (
        lambda: jury.vote(case, store=tmp_path / "runs.db"),
        lambda: jury.compile().invoke({"case": case}),
        lambda: jury.as_node().invoke({"case": case}),
    ):
        with pytest.raises(InputError, match="over the limit of 10 MB"):
            way_in()
    assert not judge.seen
    assert not list(tmp_path.iterdir())
    assert jury.vote({"output": case["output"]}).passed
