import gc
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from typer.testing import CliRunner

from jurygraph import (
    Cascade,
    Case,
    HumanJudge,
    InputError,
    Jury,
    Paused,
    SetupError,
    Stage,
    Store,
    cli,
)
from tests.juries.picking.readers import Reader, readers
from tests.pictures import png
from tests.votes import PASS, run, scripted

THREAD = {"configurable": {"thread_id": "ticket"}}
both_ways = pytest.mark.parametrize("way", ["sync", "async"])


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


def questions(call, *args, **options):
    """Their ids, by the draft that each is about."""
    with pytest.raises(Paused) as paused:
        call(*args, **options)
    return {question.case.output: question.id for question in paused.value.questions}


@both_ways
def test_a_person_is_asked_about_each_draft_that_gets_that_far(way, store):
    judge, model = scripted()
    desk = Cascade([judge, Reader(0), HumanJudge()])
    drafts = [".7", ".9", ".1", ".8", ".7"]
    asked = questions(run, way, desk, "pick", drafts, store=store, run_id="r")
    assert sorted(asked) == [".7", ".8", ".9"]

    first = {asked[".9"]: "fail", asked[".7"]: "nonsense"}
    left = questions(run, way, desk, "resume", "r", first, store=store)
    assert sorted(left) == [".7", ".8"]
    assert questions(desk.pick, drafts, store=store, run_id="r") == left

    ranking = run(way, desk, "resume", "r", dict.fromkeys(left.values(), "pass"), store=store)
    assert ranking.best == ".8"
    assert ranking.order == [3, 0, 4, 1, 2]
    assert len(model.calls) == ranking.usage.calls == 4
    assert desk.pick(drafts, store=store, run_id="r") == ranking


@both_ways
def test_after_a_crash_no_judge_is_asked_twice(way, store):
    broken = [".9"]

    def fragile(case):
        if case.output in broken:
            raise SetupError("No key.")
        return float(case.output)

    judge, model = scripted()
    first, drafts = Reader(0), [".6", ".9", ".7"]
    jury = Cascade([first, judge, fragile])
    with pytest.raises(SetupError):
        run(way, jury, "pick", drafts, {"max_concurrency": 1}, store=store, run_id="r")
    broken.clear()
    assert run(way, jury, "resume", "r", store=store).best == ".9"
    assert len(model.calls) == len(first.seen) == 3


def test_the_same_call_tries_again_a_draft_whose_verdict_was_an_error(store):
    down = ["second"]

    def reply(messages):
        return ValueError("Down.") if down and down[0] in messages[-1].text else PASS

    judge, model = scripted(reply)
    jury = Jury([judge])
    assert jury.pick(["first", "second"], store=store, run_id="r").degraded
    down.clear()
    assert not jury.pick(["first", "second"], store=store, run_id="r").degraded
    assert len(model.calls) == 3


def test_votes_and_picks_share_their_answers_but_no_run(store):
    judge, model = scripted()
    jury = Jury([judge])
    jury.vote({"output": "a"}, store=store, run_id="voted")
    jury.pick(["b", "a"], store=store, run_id="picked")
    assert len(model.calls) == 2
    with pytest.raises(InputError, match="started by `vote`"):
        jury.pick(["a"], store=store, run_id="voted")
    with pytest.raises(InputError, match="started by `pick`"):
        jury.vote({"output": "a"}, store=store, run_id="picked")


def test_a_run_belongs_to_its_drafts_and_its_jury(store):
    desk, changed = Cascade([Reader(0), HumanJudge()]), Cascade([Reader(1), HumanJudge()])
    asked = questions(desk.pick, [".9 .1"], store=store, run_id="r")
    answers = dict.fromkeys(asked.values(), "pass")
    with pytest.raises(InputError, match="about something else"):
        desk.pick([".1 .1"], store=store, run_id="r")
    with pytest.raises(InputError, match=r"other settings.*start a new run\.($|\n)"):
        changed.resume("r", answers, store=store)
    with pytest.raises(InputError, match="a changed jury can't take over"):
        changed.resume("r", answers, store=store, on_change="rejudge")
    assert desk.resume("r", answers, store=store, on_change="rejudge").best == ".9 .1"


def test_a_store_keeps_the_drafts_pictures(store):
    desk = Jury([HumanJudge()])
    drafts = (Case(output=str(seed), images=[png(seed)]) for seed in (71, 72))
    asked = questions(desk.pick, drafts, store=store, run_id="r")
    gc.collect()
    with Store(store) as kept:
        assert all(each.case.images[0].data for each in kept.run("r").questions)
    ranking = desk.resume("r", {asked["71"]: "fail", asked["72"]: "pass"}, store=store)
    assert ranking.best.images[0].data == png(72)


def test_the_command_line_shows_a_pick(store):
    ranking = Jury(readers(1)).pick([".6", Case(output=".9")], store=store, run_id="r")
    shown = CliRunner().invoke(cli.app, ["show", "r", "--store", str(store)])
    assert shown.stdout == f"{ranking}\n"


class State(TypedDict, total=False):
    drafts: list
    best: object


def app(way, jury_for, saver=None):
    def choose(state):
        return {"best": jury_for().pick(state["drafts"]).best}

    async def achoose(state):
        return {"best": (await jury_for().apick(state["drafts"])).best}

    graph = StateGraph(State).add_node("choose", choose if way == "sync" else achoose)
    return graph.add_edge(START, "choose").compile(saver or InMemorySaver())


def waiting(state):
    return {each.value["case"]["output"]: each.id for each in state["__interrupt__"]}


@both_ways
def test_in_a_node_it_pauses_the_users_graph(way):
    judge, model = scripted()
    graph = app(way, lambda: Cascade([judge, Reader(0), HumanJudge()]))
    asked = waiting(run(way, graph, "invoke", {"drafts": [".6", ".9", ".1", ".7"]}, THREAD))
    left = waiting(run(way, graph, "invoke", Command(resume={asked[".9"]: "fail"}), THREAD))
    assert sorted(left) == [".6", ".7"]
    answers = Command(resume=dict.fromkeys(left.values(), "pass"))
    assert run(way, graph, "invoke", answers, THREAD)["best"] == ".7"
    assert len(model.calls) == 4


def test_in_a_node_an_answer_never_serves_a_changed_draft():
    graph = app("sync", lambda: Jury([HumanJudge()]))
    graph.invoke({"drafts": ["old"]}, THREAD)
    again = graph.invoke(Command(resume=True, update={"drafts": ["new"]}), THREAD)
    assert list(waiting(again)) == ["new"]
    assert graph.invoke(Command(resume=True), THREAD)["best"] == "new"


def test_in_a_node_a_changed_jury_is_refused():
    saver = InMemorySaver()
    old, new = (Cascade([Reader(place), HumanJudge()]) for place in (0, 1))
    app("sync", lambda: old, saver).invoke({"drafts": [".9 .1", ".1 .9"]}, THREAD)
    with pytest.raises(InputError, match=r"other settings.*start a new run\.($|\n)"):
        app("sync", lambda: new, saver).invoke(Command(resume=True), THREAD)


def test_in_a_node_changed_data_reaches_the_drafts_that_were_judged_already():
    banned = {"words": []}

    def allowed(case):
        return case.output not in banned["words"]

    desk = Cascade([allowed, Stage(Jury(readers(1)), stop_on="pass"), HumanJudge()])
    graph = app("sync", lambda: desk)
    assert list(waiting(graph.invoke({"drafts": [".9", ".4"]}, THREAD))) == [".4"]
    banned["words"] = [".9"]
    assert graph.invoke(Command(resume=True), THREAD)["best"] == ".4"


@pytest.mark.parametrize("edited", "ab")
def test_in_a_node_each_drafts_workspace_is_watched(edited, tmp_path):
    def works(case):
        return (case.workspace / "result").read_text() == "ok"

    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "result").write_text("ok")
    graph = app("sync", lambda: Cascade([works, HumanJudge()]))
    drafts = [{"output": name, "workspace": str(tmp_path / name)} for name in "ab"]
    asked = waiting(graph.invoke({"drafts": drafts}, THREAD))
    (tmp_path / edited / "result").write_text("broken")
    again = graph.invoke(Command(resume=dict.fromkeys(asked.values(), True)), THREAD)
    assert list(waiting(again)) == [name for name in "ab" if name != edited]
    assert graph.invoke(Command(resume=True), THREAD)["best"]["output"] != edited


@pytest.mark.parametrize(
    ("drafts", "shared", "change"),
    [
        ([".9", ".1"], {"metadata": {"tier": 2}}, r"drafts\[0\] differs in its metadata"),
        ([".9", ".2"], {}, r"drafts\[1\] differs in its output"),
        ([".9"], {}, "the number of drafts was 2 and is now 1"),
        ([".9", {"output": ".1"}], {}, "is now a whole case"),
    ],
)
def test_a_refusal_says_what_changed_in_the_drafts(drafts, shared, change, store):
    jury = Jury([Reader(0)])
    jury.pick([".9", ".1"], store=store, run_id="r")
    with pytest.raises(InputError, match=change):
        jury.pick(drafts, store=store, run_id="r", **shared)


def test_a_refusal_shows_where_two_long_texts_part(store):
    jury, start = Jury([Reader(0)]), ".9" + " and so on" * 20
    jury.vote({"output": f"{start} yes"}, store=store, run_id="r")
    with pytest.raises(InputError, match=r"on yes' and is now ….*on no'"):
        jury.vote({"output": f"{start} no"}, store=store, run_id="r")
