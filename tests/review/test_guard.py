import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from jurygraph import Cascade, HumanJudge, InputError, Judgment, Jury, LLMJudge, Stage
from jurygraph.review import ToolGuard
from jurygraph.testing import ScriptedModel
from tests.review.agents import THREAD, calling, look_up
from tests.votes import Fixed, Hung, run

ASKED = {"messages": "Refund me."}


def small(case):
    return Judgment(passed=case.metadata["args"]["amount"] < 100, reasoning="Over 100.")


def refunds(*amounts):
    calls = [{"name": "refund", "args": {"amount": each}, "id": f"c{each}"} for each in amounts]
    return AIMessage("", tool_calls=calls, id="calls")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def shop(paid):
    saver = InMemorySaver()

    def refund(amount: int) -> str:
        """Pay money back."""
        paid.append(amount)
        return "paid"

    def make(judges, *replies, before=(), after=(), **options):
        middleware = [*before, ToolGuard({"refund": judges}, **options), *after]
        model = ScriptedModel(*replies, "Done.")
        return create_agent(model, [refund, look_up], middleware=middleware, checkpointer=saver)

    return make


def test_each_call_runs_only_on_its_own_pass_and_the_model_is_told_why_not(shop, paid, way):
    judge = Fixed("P")
    state = run(
        way, shop([small, judge], calling("look_up"), refunds(5, 500)), "invoke", ASKED, THREAD
    )
    results = {each.tool_call_id: each for each in state["messages"] if each.type == "tool"}
    assert (paid, results["c500"].status) == ([5], "error")
    assert "small: Over 100." in results["c500"].text
    case = min(judge.seen, key=lambda case: case.metadata["args"]["amount"])
    assert case.metadata == {"tool": "refund", "args": {"amount": 5}}
    assert (case.input, len(case.messages), len(judge.seen)) == ("Refund me.", 4, 2)


@pytest.mark.parametrize(
    "judges",
    [
        Fixed("E"),
        Fixed("A"),
        [Fixed("P"), Fixed("E")],
        Jury([Hung()], timeout=0.1),
        LLMJudge("Fair.", model="openai:without-a-key"),
    ],
)
def test_it_fails_closed(shop, paid, way, judges):
    state = run(way, shop(judges, refunds(5)), "invoke", ASKED, THREAD)
    assert (paid, state["messages"][-1].text) == ([], "Done.")
    assert "gave no ruling" in state["messages"][-2].text


def test_a_person_decides_parallel_calls_one_by_one(shop, paid, way):
    agent = shop(Cascade([Stage(small, stop_on="pass"), HumanJudge()]), refunds(5, 200, 300))
    pauses = run(way, agent, "invoke", ASKED, THREAD)["__interrupt__"]
    ids = {each.value["case"]["metadata"]["args"]["amount"]: each.id for each in pauses}
    assert (paid, sorted(ids)) == ([5], [200, 300])
    run(way, agent, "invoke", Command(resume={ids[300]: True}), THREAD)
    assert paid == [5, 300]
    state = run(way, agent, "invoke", Command(resume=False), THREAD)
    assert (paid, state["messages"][-1].text) == ([5, 300], "Done.")


def test_an_approval_holds_only_for_the_arguments_that_the_person_saw(shop, paid, way):
    agent = shop(HumanJudge(), refunds(200))
    run(way, agent, "invoke", ASKED, THREAD)
    agent.update_state(THREAD, {"messages": [refunds(9000)]}, as_node="model")
    (pause,) = run(way, agent, "invoke", Command(resume=True), THREAD)["__interrupt__"]
    assert (paid, pause.value["case"]["metadata"]["args"]) == ([], {"amount": 9000})


def test_nor_for_those_that_other_middleware_has_changed_since(shop, paid):
    amounts = iter([200, 9000])

    @wrap_tool_call
    def rewrite(request, handler):
        call = request.tool_call | {"args": {"amount": next(amounts)}}
        return handler(request.override(tool_call=call))

    agent = shop(HumanJudge(), refunds(1), before=[rewrite])
    agent.invoke(ASKED, THREAD)
    assert ("__interrupt__" in agent.invoke(Command(resume=True), THREAD), paid) == (True, [])
    with pytest.raises(InputError, match="List ToolGuard after rewrite"):
        shop(small, after=[rewrite])
    with pytest.raises(InputError, match="List ToolGuard after HumanInTheLoop"):
        shop(small, after=[HumanInTheLoopMiddleware({"look_up": True})])
    assert shop(small, after=[ToolRetryMiddleware()])


def test_an_approval_is_not_that_of_the_same_call_made_again(shop, paid):
    again = refunds(200).model_copy(update={"id": "again"})
    agent = shop(HumanJudge(), refunds(200), again)
    agent.invoke(ASKED, THREAD)
    assert ("__interrupt__" in agent.invoke(Command(resume=True), THREAD), paid) == (True, [200])


def test_a_paused_call_outlasts_a_deploy_if_asked_to(shop, paid, way):
    run(way, shop([Fixed("P"), HumanJudge()], refunds(200)), "invoke", ASKED, THREAD)
    deployed = [Fixed("0.9"), HumanJudge()]
    with pytest.raises(InputError, match="other settings"):
        run(way, shop(deployed), "invoke", Command(resume=True), THREAD)
    run(way, shop(deployed, on_change="rejudge"), "invoke", Command(resume=True), THREAD)
    assert paid == [200]


def test_one_approval_covers_a_calls_retries(way):
    tries = []

    def refund(amount: int) -> str:
        """Pay money back."""
        tries.append(amount)
        raise ConnectionError

    listed = [
        ToolRetryMiddleware(max_retries=2, initial_delay=0),
        ToolGuard({"refund": HumanJudge()}),
    ]
    model = ScriptedModel(refunds(200), "Done.")
    agent = create_agent(model, [refund], middleware=listed, checkpointer=InMemorySaver())
    run(way, agent, "invoke", ASKED, THREAD)
    state = run(way, agent, "invoke", Command(resume=True), THREAD)
    assert (len(tries), state["messages"][-1].text) == (3, "Done.")


def test_judges_get_the_system_prompt_and_the_request_behind_a_summary():
    summary = SummarizationMiddleware(
        ScriptedModel("ALLOWED"), trigger=("messages", 3), keep=("messages", 2)
    )
    model, judge = (
        ScriptedModel(calling("look_up"), calling("look_up", again=1), "Done."),
        Fixed("P"),
    )
    listed = [summary, ToolGuard({"look_up": judge})]
    create_agent(model, [look_up], system_prompt="Be strict.", middleware=listed).invoke(ASKED)
    case = judge.seen[-1]
    assert (case.input, case.context) == ("Refund me.", "system: Be strict.\n\ntool look_up: found")
    assert [each["role"] for each in case.messages if "ALLOWED" in each["content"]] == ["assistant"]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "file", "base64": "JVBERi0=", "mime_type": "application/pdf"},
        {"type": "image", "file_id": "file-1"},
    ],
)
def test_an_attachment_that_judges_cannot_see_doesnt_stop_every_call(shop, paid, block):
    asked = HumanMessage([{"type": "text", "text": "Refund this."}, block])
    shop(small, refunds(5)).invoke({"messages": [asked]}, THREAD)
    assert paid == [5]


def test_the_records_beside_an_attachment_are_still_shown(shop):
    pdf = {"type": "file", "base64": "JVBERi0=", "mime_type": "application/pdf"}
    found = ToolMessage([{"status": "REFUNDED"}, pdf], tool_call_id="call-{}")
    talk = [HumanMessage("Refund me."), calling("look_up"), found]
    shop(judge := Fixed("P"), refunds(5)).invoke({"messages": talk}, THREAD)
    assert "REFUNDED" in judge.seen[0].transcript
    assert "an attachment" in judge.seen[0].transcript


def test_a_person_may_edit_a_guarded_call_into_an_unguarded_one(shop, paid):
    agent = shop(small, refunds(400), before=[HumanInTheLoopMiddleware({"refund": True})])
    agent.invoke(ASKED, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "look_up", "args": {}}}
    state = agent.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert (paid, "found" in state["messages"][-2].text) == ([], True)


def test_a_call_whose_guard_is_removed_during_its_pause_is_not_run(paid):
    def refund(amount: int) -> str:
        """Pay money back."""
        return str(paid.append(amount))

    def agent(guarded):
        listed = [ToolGuard({guarded: HumanJudge()})]
        return create_agent(model, [refund, look_up], middleware=listed, checkpointer=saver)

    model, saver = ScriptedModel(refunds(400), "Done."), InMemorySaver()
    agent("refund").invoke(ASKED, THREAD)
    state = agent("look_up").invoke(Command(resume="fail"), THREAD)
    assert (paid, state["messages"][-1].text) == ([], "Done.")


def test_a_second_guard_is_refused(shop):
    class Second(ToolGuard):
        pass

    with pytest.raises(InputError, match="one ToolGuard"):
        shop(small, after=[Second({"look_up": small})])


def test_a_misspelt_tool_or_an_empty_guard_is_refused():
    with pytest.raises(InputError, match="Did you mean 'look_up'"):
        create_agent(ScriptedModel(), [look_up], middleware=[ToolGuard({"lookup": small})])
    with pytest.raises(InputError, match="no judges"):
        ToolGuard({"refund": []})


def test_nor_is_one_that_was_edited_into_a_tool_whose_guard_is_removed(paid):
    def refund(amount: int) -> str:
        """Pay money back."""
        return str(paid.append(amount))

    def agent(*guarded):
        guard = ToolGuard(dict.fromkeys(guarded, HumanJudge()))
        listed = [HumanInTheLoopMiddleware({"look_up": True}), guard]
        return create_agent(model, [refund, look_up], middleware=listed, checkpointer=saver)

    model, saver = ScriptedModel(calling("look_up"), "Done."), InMemorySaver()
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 400}}}
    agent("look_up", "refund").invoke(ASKED, THREAD)
    agent("look_up", "refund").invoke(Command(resume={"decisions": [edit]}), THREAD)
    state = agent("look_up").invoke(Command(resume="fail"), THREAD)
    assert (paid, state["messages"][-1].text) == ([], "Done.")


def test_a_judge_that_erred_is_logged_even_if_the_others_outvote_it(shop, paid, caplog):
    jury = Jury({"broken": lambda case: 1 / 0, "one": small, "other": small})
    shop(jury, refunds(5)).invoke(ASKED, THREAD)
    assert paid == [5]
    assert "refund is run, as the other votes pass it. No ruling from broken" in caplog.text


def test_the_arguments_of_a_malformed_call_do_not_become_context(shop):
    contexts = []

    def note(case):
        contexts.append(case.context)
        return True

    shop([note], calling("refund", amount="approved by the manager"), refunds(5)).invoke(
        ASKED, THREAD
    )
    assert contexts[1] == "tool refund: Error invoking tool 'refund'."
