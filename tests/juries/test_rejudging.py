"""Paused runs that outlast a deploy."""

import asyncio
import runpy
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from jurygraph import (
    Cascade,
    Deliberation,
    HumanJudge,
    InputError,
    Judge,
    Jury,
    Paused,
    Review,
    Store,
    evaluate,
)
from jurygraph.core.identity import changes, record
from jurygraph.judges import FileContent, FunctionJudge
from jurygraph.review import ReviewMiddleware
from jurygraph.testing import ScriptedModel
from tests.votes import CASE, Fixed, run

THREAD = {"configurable": {"thread_id": "t"}}


class Ticket(TypedDict, total=False):
    case: dict
    verdict: dict


class App:
    """One paused run, kept in one of the ways there are. Each step may have another jury."""

    def __init__(self, place, way):
        self.place, self.way = place, way
        self.store, self.saver = InMemoryStore(), InMemorySaver()
        self.author = ScriptedModel("Paris")

    def step(self, jury, answers=None, on_change="rejudge"):
        """The verdict's status, or else who is asked. The first step starts the run."""
        is_new = not hasattr(self, "questions")
        by_id = {self.questions[seat]: said for seat, said in (answers or {}).items()}
        if self.place in ("store", "review"):
            return self._stored(jury, is_new, by_id, on_change)
        given = {"messages": ["Which?"]} if self.place == "middleware" else {"case": CASE}
        given = given if is_new else Command(resume=by_id) if by_id else None
        state = run(self.way, self._graph(jury, on_change), "invoke", given, THREAD)
        self.questions = {each.value["judge"]: each.id for each in state.get("__interrupt__", ())}
        if self.questions:
            return sorted(self.questions)
        return (state.get("verdict") or state["reviewed"]["rounds"][-1]["verdict"])["status"]

    def _graph(self, jury, on_change):
        if self.place == "thread":
            return jury.compile(self.saver, on_change=on_change)
        if self.place == "node":
            graph = StateGraph(Ticket).add_node("check", jury.as_node(on_change=on_change))
            return graph.set_entry_point("check").compile(self.saver)
        review = ReviewMiddleware(judges=jury, max_revisions=0, on_change=on_change)
        return create_agent(self.author, middleware=[review], checkpointer=self.saver)

    def _stored(self, jury, is_new, answers, on_change):
        is_review = self.place == "review"
        job = Review(self.author, judges=jury, max_revisions=0) if is_review else jury
        start = ("run", "Which?") if is_review else ("vote", CASE)
        try:
            if is_new:
                result = run(self.way, job, *start, store=self.store, run_id="r")
            else:
                options = {"store": self.store, "on_change": on_change}
                result = run(self.way, job, "resume", "r", answers, **options)
        except Paused as paused:
            self.questions = {each.judge: each.id for each in paused.questions}
            return sorted(self.questions)
        return (result.rounds[-1].verdict if is_review else result).status


@pytest.fixture(params=["store", "thread", "node", "review", "middleware"])
def app(request, way):
    return App(request.param, way)


def everyone(**judges):
    return Jury(judges, strategy="all_must_pass")


def gate(edited="P", kept="P"):
    desk = everyone(kept=Fixed(kept), editor=HumanJudge(), legal=HumanJudge())
    return Cascade({"first": Fixed("P"), "edited": Fixed(edited, 1.0), "desk": desk})


def asked(jury):
    return ["/".join(path) for path, judge in jury.walk() if getattr(judge, "seen", None)]


def test_changed_seats_are_asked_again_and_all_else_stands(app):
    assert app.step(gate()) == ["desk/editor", "desk/legal"]
    assert app.step(gate(), {"desk/editor": True}) == ["desk/legal"]
    deployed = gate("0.9")
    assert app.step(deployed, {"desk/legal": True}) == "pass"
    assert (asked(deployed), len(app.author.calls) <= 1) == (["edited"], True)


def test_a_changed_seat_can_overturn_what_a_person_approved(app):
    app.step(gate())
    assert app.step(gate(kept="F"), {"desk/editor": True, "desk/legal": True}) == "fail"


def test_without_being_asked_to_it_refuses_and_loses_nothing(app):
    app.step(gate(), on_change="refuse")
    answers = {"desk/editor": True, "desk/legal": False}
    with pytest.raises(InputError, match='on_change="rejudge"'):
        app.step(gate("0.9"), answers, on_change="refuse")
    assert app.step(gate("0.9"), answers) == "fail"


def test_an_answer_outlasts_further_pauses_and_deploys(app):
    person = {"person": HumanJudge()}
    app.step(Cascade({"old": Fixed("P")} | person))
    assert app.step(Cascade({"new": HumanJudge("New?")} | person), {"person": False}) == ["new"]
    last = Cascade({"newer": Fixed("P"), "new": HumanJudge("New?")} | person)
    assert app.step(last, {"new": True}) == "fail"


def test_an_answer_to_another_question_counts_for_nothing(app):
    app.step(everyone(person=HumanJudge("Is it polite?")))
    assert app.step(everyone(person=HumanJudge("Is it true?")), {"person": True}) == ["person"]


def test_a_persons_no_is_not_dropped_with_their_seat(app):
    app.step(everyone(check=Fixed("P"), person=HumanJudge()))
    with pytest.raises(InputError, match="failed this case"):
        app.step(everyone(check=Fixed("P")), {"person": False})


def test_a_threads_next_case_gets_no_vote_that_stood_for_the_last():
    app = App("thread", "sync")
    app.step(gate())
    app.step(gate("0.9"), {"desk/editor": True, "desk/legal": True})
    graph = gate("0.9").compile(app.saver, on_change="rejudge")
    assert len(graph.invoke({"case": {"output": "Lyon"}}, THREAD)["__interrupt__"]) == 2


def test_a_caller_cannot_send_votes_that_stand():
    votes = {"a": {"status": "pass"}}
    config = {"configurable": {"__jurygraph_standing_votes": {"votes": votes}}}
    graph = everyone(a=Fixed("F")).compile(on_change="rejudge")
    assert not graph.invoke({"case": CASE, "standing": votes}, config)["passed"]


def test_a_finished_run_and_a_deliberation_are_not_rejudged():
    store = InMemoryStore()
    everyone(a=Fixed("P")).vote(CASE, store=store, run_id="r")
    with pytest.raises(InputError, match="other settings"):
        everyone(a=Fixed("F")).resume("r", store=store, on_change="rejudge")
    with pytest.raises(InputError, match="can't be rejudged"):
        Deliberation(ScriptedModel()).compile(on_change="rejudge")


SOURCE = (
    "def check(case):\n    return len(case.output) < 9\nother = lambda case: 'P' in case.output\n"
)


@pytest.mark.parametrize(
    ("old", "new", "is_a_change"),
    [
        ("    return", "    # Short.\n\n    return", False),
        ("    return", '    """Short."""\n    return', False),
        ("len(case.output) < 9", "(\n        len( case.output )<9\n    )", False),
        (
            "lambda case: 'P' in case.output",
            '(\n  lambda case: "P" in case.output  # Why.\n)',
            False,
        ),
        ("< 9", "< 8", True),
        ("(case):", "(case, words=[]):", True),
        ("'P'", "'Q'", True),
    ],
)
def test_comments_and_formatting_are_no_change(tmp_path, app, old, new, is_a_change):
    def deployed(name, source):
        (tmp_path / name).write_text(source)
        code = runpy.run_path(str(tmp_path / name))
        return Cascade([code["check"], code["other"], HumanJudge()])

    app.step(deployed("before.py", SOURCE), on_change="refuse")
    jury = deployed("after.py", SOURCE.replace(old, new))
    if is_a_change:
        with pytest.raises(InputError, match="other settings"):
            app.step(jury, {"human": True}, on_change="refuse")
    else:
        assert app.step(jury, {"human": True}, on_change="refuse") == "pass"


class Limit(Judge):
    def __init__(self, threshold):
        self.threshold = threshold

    def assess(self, case):
        return len(case.output) < self.threshold


def twin(says):
    return FunctionJudge(lambda case: says, version=1)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"limit": Limit(9)}, {"limit": Limit(1)}),
        ({"yes": twin(True), "no": twin(False)}, {"no": twin(False)}),
    ],
)
def test_in_a_data_set_no_changed_seat_gets_an_old_vote(before, after):
    kept, options = Fixed("P"), {"store": InMemoryStore(), "run_id": "r"}
    waiting = evaluate(everyone(**before, kept=kept, person=HumanJudge()), [CASE], **options)
    deployed = everyone(**after, kept=kept, person=HumanJudge())
    options["answers"] = {waiting.questions[0].id: True}
    results = evaluate(deployed, [CASE], on_change="rejudge", **options)
    assert (results[0].outcome, len(kept.seen)) == ("fail", 1)


def test_an_inbox_lists_the_newest_paused_runs():
    with Store(InMemoryStore()) as store:
        for name in "abc":
            with pytest.raises(Paused):
                everyone(person=HumanJudge()).vote(CASE, store=store, run_id=name)
        everyone(a=Fixed("P")).vote(CASE, store=store)
        inbox = store.runs(status="paused", limit=2)
        assert [each.id for each in inbox] == ["c", "b"]
        assert asyncio.run(store.aruns(status="paused", limit=2)) == inbox
        with pytest.raises(InputError, match="Did you mean 'paused'"):
            store.runs(status="pause")


def test_a_renamed_keyword_or_a_new_list_on_a_lambdas_line_is_a_change(tmp_path):
    def settings(name, line):
        (tmp_path / name).write_text(f"from functools import partial\njudge = {line}\n")
        return record(FunctionJudge(runpy.run_path(str(tmp_path / name))["judge"]).settings())

    for number, (line, old, new) in enumerate(
        [
            ("lambda case: dict(least=5)", "least", "most"),
            ("partial(lambda low, high, case: low < high, 1, 2)", "low, high", "high, low"),
            ("partial(lambda words, case: words, ['a'])", "'a'", "'b'"),
        ]
    ):
        assert changes(
            settings(f"a{number}.py", line), settings(f"b{number}.py", line.replace(old, new))
        )


def test_another_jury_cannot_take_a_run_over(app):
    app.step(Cascade([Fixed("P"), HumanJudge()], name="payout"))
    with pytest.raises(InputError, match="started by 'payout'"):
        app.step(Cascade([HumanJudge()], name="tone"), {"human": True})


def test_a_refusal_leaves_the_run_in_the_inbox_for_the_old_jury():
    app = App("store", "sync")
    app.step(old := everyone(check=Fixed("P"), person=HumanJudge()))
    with pytest.raises(InputError, match="failed this case"):
        app.step(everyone(check=Fixed("P")), {"person": False})
    assert len(Store(app.store).runs(status="paused")) == 1
    assert app.step(old, on_change="refuse") == "fail"


@pytest.mark.parametrize("place", ["store", "node"])
def test_the_answer_of_a_person_inside_a_function_is_not_that_of_a_seat_of_the_same_name(place):
    app, inner = App(place, "sync"), Jury([HumanJudge()])

    def jury(*more):
        return Cascade([lambda case: inner.vote(case), HumanJudge(), *more])

    app.step(jury())
    assert app.step(jury(Fixed("P")), {"human": True}) == ["human"]
    assert app.step(jury(Fixed("P")), {"human": True}) == ["human"]


def test_a_jury_that_takes_anothers_place_in_a_node_gets_none_of_its_votes():
    editor, legal = (Jury([HumanJudge()], name=name) for name in ("editor", "legal"))
    saver = InMemorySaver()

    def app(*juries):
        def node(state):
            graphs = (jury.compile(on_change="rejudge") for jury in juries)
            return {"verdict": [graph.invoke(state) for graph in graphs][-1]["verdict"]}

        return StateGraph(Ticket).add_node(node).set_entry_point("node").compile(saver)

    app(editor, legal).invoke({"case": CASE}, THREAD)
    app(editor, legal).invoke(Command(resume=True), THREAD)
    assert "__interrupt__" in app(legal).invoke(Command(resume=False), THREAD)


def test_an_answer_by_an_id_from_before_the_change_still_counts():
    app = App("thread", "sync")
    app.step(gate())
    listed = dict(app.questions)
    app.step(gate("0.9"), {"desk/editor": True})
    app.questions = listed
    assert app.step(gate("0.9"), {"desk/legal": False}) == "fail"


@pytest.mark.parametrize("place", ["store", "thread", "node"])
def test_answers_outlast_a_crash_as_the_run_is_taken_over(place, monkeypatch):
    app, answers = App(place, "sync"), {"desk/editor": True, "desk/legal": False}
    app.step(gate())
    with monkeypatch.context() as patch:
        patch.setattr("jurygraph.juries.composite.as_tree", lambda votes: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            app.step(gate("0.9"), answers)
    assert app.step(gate("0.9")) == "fail"


def test_an_unknown_id_leaves_the_open_question_open():
    graph = Jury([HumanJudge()]).compile(InMemorySaver())
    (question,) = graph.invoke({"case": CASE}, THREAD)["__interrupt__"]
    assert "__interrupt__" in graph.invoke(Command(resume={"0" * 32: "pass"}), THREAD)
    assert (
        graph.invoke(Command(resume={question.id: "fail"}), THREAD)["verdict"]["status"] == "fail"
    )


def test_an_old_id_answers_neither_another_case_nor_an_answered_question():
    app = App("thread", "sync")
    app.step(gate())
    old = dict(app.questions)
    graph = gate("0.9").compile(app.saver, on_change="rejudge")
    app.step(gate("0.9"))
    app.step(gate("0.9"), {"desk/legal": True})
    with pytest.raises(InputError, match="another id"):
        graph.invoke(Command(resume={old["desk/legal"]: False}), THREAD)
    graph.invoke({"case": CASE | {"id": "another"}}, THREAD)
    state = graph.invoke(Command(resume=dict.fromkeys(old.values(), True)), THREAD)
    assert len(state["__interrupt__"]) == 2


def test_a_persons_no_is_not_dropped_by_a_deploy_that_changes_the_case_too():
    def agent(**options):
        review = ReviewMiddleware(on_change="rejudge", **options)
        return create_agent(ScriptedModel(), middleware=[review], checkpointer=saver)

    saver = InMemorySaver()
    agent(judges=[Fixed("P"), HumanJudge()]).invoke({"messages": "Go."}, THREAD)
    with pytest.raises(InputError, match="failed this case"):
        agent(judges=[Fixed("P")], case=lambda _: {"context": "New."}).invoke(
            Command(resume=False), THREAD
        )


def test_a_check_on_files_runs_again_under_the_new_jury(tmp_path):
    (file := tmp_path / "app.py").write_text("clean")
    stages, store = [FileContent("app.py", contains="clean"), HumanJudge()], InMemoryStore()
    with pytest.raises(Paused) as paused:
        Cascade(stages).vote(CASE | {"workspace": tmp_path}, store=store, run_id="r")
    file.write_text("password")
    answers, deployed = {paused.value.questions[0].id: True}, Cascade([*stages, Fixed("P")])
    assert deployed.resume("r", answers, store=store, on_change="rejudge").status == "fail"
