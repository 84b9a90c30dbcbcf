import asyncio
import csv
import gc
import json
import threading

import pandas
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

from jurygraph import (
    Cascade,
    Case,
    HumanJudge,
    InputError,
    Judgment,
    Jury,
    LLMJudge,
    Results,
    SetupError,
    Stage,
    Store,
    aevaluate,
    evaluate,
)
from jurygraph.testing import ScriptedModel, assert_passes

CASES = [
    {"id": "007", "output": "good", "label": "pass"},
    {"id": "b", "output": "bad", "label": "pass"},
    {"id": "c", "output": "good too", "label": "pass"},
]


def reader(**fields):
    return ScriptedModel(lambda sent: "fail" if "bad" in sent[-1].text else "pass", **fields)


def as_told(case):
    return Judgment(status=case.output)


def told(*statuses):
    return evaluate(as_told, [{"output": status} for status in statuses])


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


def test_results_count_every_case_once():
    results = told("pass", "fail", "error", "error", "abstain")
    assert results.headline() == "2 judged (1 passed, 1 failed), 1 abstained, 2 errors, of 5"
    assert (results.pass_rate, results.complete, len(results)) == (0.5, False, 5)
    assert [row.id for row in results] == ["1", "2", "3", "4", "5"]
    assert (results[0].outcome, results[-1].case.output) == ("pass", "abstain")


def test_the_interval_is_wilsons():
    # Newcombe (1998), Statistics in Medicine 17, table II: 81 of 263.
    results = Results()
    results.passed, results.failed = 81, 182
    assert results.interval == pytest.approx((0.2553, 0.3662), abs=5e-5)


def test_nothing_judged_gives_no_rate_rather_than_nan():
    summary = json.loads(json.dumps(told("error").summary(), allow_nan=False))
    assert (summary["pass_rate"], summary["interval"]) == (None, None)


@pytest.mark.parametrize(
    ("statuses", "rate", "met"),
    [
        (["pass"] * 7 + ["fail"] * 3, 0.7, True),
        (["pass"] * 7 + ["fail"] * 3, 0.71, False),
        (["pass", "error"], 0.5, True),
        (["pass", "error"], 0.6, None),
        (["pass", "abstain"], 1, None),
        (["fail", "error"], 0.6, False),
    ],
)
def test_a_gate_is_undecided_only_if_the_unjudged_could_tip_it(statuses, rate, met):
    assert told(*statuses).meets(rate) is met


def test_each_judge_has_its_figures():
    jury = Jury({"inner": Jury({"m": LLMJudge("Good.", model=reader())}), "yes": lambda case: True})
    judges = evaluate(jury, CASES).judges
    assert list(judges) == ["inner", "inner/m", "yes"]
    model = judges["inner/m"]
    assert (model.passed, model.failed, model.correct, model.usage.calls) == (2, 1, 2, 3)
    assert model.usage.cost is None
    assert judges["yes"].accuracy == 1


def test_cases_come_from_a_generator_or_a_data_frame():
    judge = LLMJudge("Good.", model=reader())
    frame = evaluate(judge, pandas.DataFrame(CASES)).to_pandas()
    assert list(frame["llm.status"]) == ["pass", "fail", "pass"]
    assert frame.equals(evaluate(judge, (Case(**case) for case in CASES)).to_pandas())


def test_results_keep_input_order_when_the_first_case_is_slowest():
    last_seen = threading.Event()

    def judge(case):
        if case.output == "9":
            last_seen.set()
        return last_seen.wait(20) if case.output == "0" else True

    results = evaluate(judge, [{"output": str(n)} for n in range(10)], concurrency=2)
    assert [(row.case.output, row.outcome) for row in results] == [
        (str(n), "pass") for n in range(10)
    ]


def test_concurrency_bounds_the_judges_at_work_across_cases_and_levels():
    at_work, seen = [], []

    async def judge(case):
        at_work.append(case)
        seen.append(len(at_work))
        await asyncio.sleep(0.02)
        return bool(at_work.pop())

    evaluate(Jury([Jury([judge, judge]), judge]), CASES * 3, concurrency=4)
    assert max(seen) == 4


def test_a_broken_last_row_is_found_before_any_call():
    model = reader()
    with pytest.raises(InputError, match="Case 4"):
        evaluate(LLMJudge("Good.", model=model), [*CASES, {"output": "x", "label": "maybe"}])
    assert model.calls == []


def test_a_missing_key_is_found_before_any_call():
    model = reader()
    jury = Cascade(
        [LLMJudge("Good.", model=model), LLMJudge("Good.", model="openai:m", name="big")]
    )
    with pytest.raises(SetupError, match=r"'big'.*OPENAI_API_KEY"):
        evaluate(jury, CASES)
    assert model.calls == []


def test_without_a_store_or_out_no_file_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert told("pass").passed == 1
    assert list(tmp_path.iterdir()) == []


def test_it_runs_inside_a_checkpointed_node_and_inside_a_loop():
    async def grade(state):
        return {
            "n": (await aevaluate(as_told, [{"output": "pass"}] * 3)).passed + told("pass").passed
        }

    app = StateGraph(dict).add_node(grade).set_entry_point("grade").compile(InMemorySaver())
    assert asyncio.run(app.ainvoke({}, {"configurable": {"thread_id": "t"}})) == {"n": 4}


def test_a_repeated_run_makes_no_call_and_gives_the_same_results(store):
    model = reader()
    jury = Jury.repeat(LLMJudge("Good.", model=model), 3)
    first, second = (evaluate(jury, CASES, store=store) for _ in range(2))
    assert len(model.calls) == 9
    assert (first.spent.calls, second.spent.calls, second.reused) == (9, 0, 9)
    assert list(first) == list(second)
    assert evaluate(jury, CASES, store=store, fresh=True).spent.calls == 9


def test_a_change_pays_only_for_what_changed(store):
    def spent(criteria, cases=CASES, **options):
        judges = {text: LLMJudge(text, model=reader()) for text in criteria}
        return evaluate(Jury(judges, **options), cases, store=store).spent.calls

    assert spent("abc", early_stop=True) == 6
    assert spent("abc", strategy="weighted_average", weights={"a": 3}) == 3
    assert spent("cbd") == 3
    assert spent("cbd", [{"output": "new"}, *CASES]) == 3


def test_errors_are_retried_and_answers_are_not(store):
    model = ScriptedModel("pass", RuntimeError("down"), "pass")
    judge = LLMJudge("Good.", model=model)
    assert evaluate(judge, CASES, store=store, concurrency=1).errors == 1
    assert evaluate(judge, CASES, store=store).passed == 3
    assert len(model.calls) == 4


def test_two_rows_with_the_same_text_are_two_results(store):
    results = evaluate(LLMJudge("Good.", model=reader()), [{"output": "same"}] * 2, store=store)
    assert [(row.id, row.outcome) for row in results] == [("1", "pass"), ("2", "pass")]


def test_code_is_run_again_in_a_new_run_but_not_in_a_resumed_one(store):
    ran = []

    def build(case):
        ran.append(case.id)
        return 1 / (case.id != "b")

    jury = Cascade([build, LLMJudge("Good.", model=reader())])
    stopped = evaluate(jury, CASES, store=store, max_calls=0, concurrency=1)
    assert evaluate(jury, CASES, store=store, run_id=stopped.run_id, concurrency=1).errors == 1
    assert ran == ["007", "b", "c"]
    evaluate(jury, CASES, store=store, concurrency=1)
    assert ran == ["007", "b", "c"] * 2


def test_an_unfinished_run_refuses_a_changed_jury_or_other_cases(store):
    def run(criteria, cases):
        evaluate(LLMJudge(criteria, model=reader()), cases, store=store, run_id="r", max_calls=1)

    run("Good.", CASES)
    with pytest.raises(InputError, match=r"criteria was 'Good\.' and is now 'Kind\.'"):
        run("Kind.", CASES)
    with pytest.raises(InputError, match="other cases"):
        run("Good.", CASES[:2])


def test_waiting_cases_hold_up_nobody_and_answers_are_kept(store):
    model = reader()
    jury = Cascade([Stage(LLMJudge("Good.", model=model), stop_on="pass"), HumanJudge()])
    results = evaluate(jury, CASES, store=store, concurrency=1)
    assert [row.outcome for row in results] == ["pass", "waiting", "pass"]
    (question,) = results.questions
    assert (question.case.id, question.case.label, question.votes[0].status) == ("b", None, "fail")
    with pytest.raises(InputError, match="not an answer"):
        evaluate(jury, CASES, store=store, answers={question.id: "dunno"})
    with pytest.raises(InputError, match="Unknown question"):
        evaluate(jury, CASES, store=store, answers={"typo": "pass"})
    assert evaluate(jury, CASES, store=store, answers={question.id: "pass"}).passed == 3
    assert evaluate(jury, CASES, store=store).passed == 3
    assert len(model.calls) == 3
    assert evaluate(jury, CASES, store=store, fresh=True).waiting == 1


def test_deleting_a_run_keeps_its_answers(store):
    judge = LLMJudge("Good.", model=reader())
    with Store(store) as kept:
        kept.delete(evaluate(judge, CASES, store=kept).run_id)
        assert kept.runs() == []
        assert evaluate(judge, CASES, store=kept).spent.calls == 0


def test_a_results_file_reads_back_whole(tmp_path):
    out = tmp_path / "new" / "results.jsonl"
    results = evaluate(Jury([Jury([LLMJudge("Good.", model=reader())])]), CASES, out=out)
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [list(line)[:5] for line in lines] == [["id", "label", "verdict", "hashes", "case"]] * 3
    assert [row.verdict for row in Results.read(out)] == [row.verdict for row in results]
    out.write_text(out.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match=r"line 1.*format 2.*Upgrade"):
        Results.read(out)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    cells = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"]
    cases = [{"id": "=id", "output": cell} for cell in cells]
    evaluate(Jury({"=seat": lambda case: True}), cases, out=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["output"] for row in rows] == [f"'{cell}" for cell in cells]
    assert (rows[0]["id"], rows[0]["'=seat.status"]) == ("'=id", "pass")


@pytest.mark.parametrize("out", ["cases.csv", "results.pdf", ".", "cases.csv/inside.jsonl"])
def test_a_bad_out_is_refused_before_any_call(tmp_path, out):
    model, cases = reader(), tmp_path / "cases.csv"
    cases.write_text("output\ngood\n")
    with pytest.raises(InputError):
        evaluate(LLMJudge("Good.", model=model), cases, out=tmp_path / out)
    assert (model.calls, cases.read_text()) == ([], "output\ngood\n")


def test_assert_passes_shows_the_vote_tree():
    jury = Jury([LLMJudge("Good.", model=ScriptedModel("Too vague.\nVerdict: fail"))], name="gate")
    with pytest.raises(AssertionError, match=r"gate: fail.*\n└─ llm: fail - Too vague"):
        assert_passes(jury, {"output": "x"})
    assert assert_passes(as_told, {"output": "pass"}).passed


def test_twin_rows_in_flight_together_keep_their_verdicts_in_the_next_run(store):
    judge = LLMJudge("Good.", model=ScriptedModel("pass", "fail", delay=0.05))
    runs = [evaluate(judge, [{"output": "same"}] * 2, store=store) for _ in range(2)]
    assert [row.outcome for row in runs[0]] == [row.outcome for row in runs[1]]


def test_votes_inside_a_waiting_jury_are_not_counted_under_other_seats():
    inner = Cascade({"a": lambda case: True, "last": lambda case: True, "person": HumanJudge()})
    jury = Cascade({"first": lambda case: True, "inner": inner, "last": lambda case: True})
    results = evaluate(jury, CASES)
    assert results.waiting == 3
    assert {seat for seat, figures in results.judges.items() if figures.passed} == {"first"}


def test_a_private_results_file_stays_private(tmp_path):
    (out := tmp_path / "out.csv").touch(0o600)
    told("pass").save(out)
    assert out.stat().st_mode & 0o777 == 0o600


def test_a_run_leaves_the_cycle_collector_alone():
    before = gc.get_threshold()
    results = evaluate(lambda case: gc.get_threshold() == before, [{"output": "a"}])
    assert (results.passed, gc.get_threshold()) == (1, before)


def test_a_frame_of_results_lines_up_with_the_frame_of_cases():
    rows = {"answer": ["x", None, "yy", "z"], "topic": ["a", None, "b", "c"]}
    cases = pandas.DataFrame(rows).iloc[::-1]
    joined = cases.join(evaluate(lambda case: True, cases).to_pandas(), how="inner")
    assert list(joined["answer"]) == list(joined["output"]) == ["z", "yy", "x"]
    assert list(joined["metadata.topic"]) == ["c", "b", "a"]


def test_results_can_be_sliced_and_their_repr_tells_of_a_broken_judge():
    jury = Jury([lambda case: True, lambda case: True, lambda case: 1 / 0])
    results = evaluate(jury, [{"output": text} for text in "abc"])
    assert [row.case.output for row in results[:-3:-1]] == ["c", "b"]
    assert "3 degraded" in repr(results)
