import gc
import json
import os
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph
from langgraph.types import Command

from jurygraph import (
    Cascade,
    Case,
    HumanJudge,
    InputError,
    Jury,
    LLMJudge,
    Paused,
    Review,
    Store,
    evaluate,
    load,
)
from jurygraph.judges import Length, PairwiseJudge
from jurygraph.review import ReviewMiddleware
from jurygraph.testing import ScriptedModel
from tests.chats import assistant, user
from tests.pictures import base64, data_url, png, sent
from tests.votes import FAIL, PASS, run, scripted

A, B = png(1), png(2)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").write_bytes(A)


@pytest.mark.parametrize(
    "given", [A, ["a.png"], Path("a.png"), [data_url(A)], [{"bytes": A}], base64(A)]
)
def test_a_picture_is_known_by_its_content(given):
    case = Case(output="x", images=given)
    assert case == Case(output="x", images=[A]) != Case(output="x", images=[B])
    assert (case.images[0].data, case.images[0].mime_type) == (A, "image/png")
    written, pickled = json.dumps(case.to_dict()), pickle.dumps(case)
    del case
    assert Case.of(json.loads(written)).images[0].data == pickle.loads(pickled).images[0].data == A


BLOCK = {"type": "image_url", "image_url": {"url": data_url(A)}}
SOURCE = {"type": "base64", "media_type": "image/png", "data": base64(A)}


@pytest.mark.parametrize(
    "message",
    [
        HumanMessage([{"type": "image", "base64": base64(A), "mime_type": "image/png"}]),
        user([{"type": "image_url", "image_url": {"url": data_url(A)}}]),
        user([{"type": "image_url", "image_url": data_url(A)}]),
        user([{"type": "input_image", "image_url": data_url(A)}]),
        user([{"type": "image", "source": SOURCE}]),
        user([{"image": {"format": "png", "source": {"bytes": A}}}]),
        user("What is it?") | {"images": [base64(A)]},
        user(
            [
                {
                    "type": "tool_result",
                    "tool_use_id": "c",
                    "content": [{"type": "image", "source": SOURCE}],
                }
            ]
        ),
        ToolMessage([{"type": "image", "url": data_url(A)}], tool_call_id="c"),
        ToolMessage(data_url(A), tool_call_id="c"),
        {"role": "tool", "content": BLOCK},
        {"role": "tool", "content": [{"inline_data": {"mime_type": "image/png", "data": A}}]},
        {
            "type": "computer_call_output",
            "output": {"type": "computer_screenshot", "image_url": data_url(A)},
        },
        {"type": "image_generation_call", "result": base64(A)},
        user("What is it?") | {"image": data_url(A)},
        user("What is it?") | {"images": [BLOCK]},
    ],
)
def test_a_picture_in_a_message_is_seen_with_it(message):
    judge, model = scripted(sees=["messages"])
    assert evaluate(judge, [{"messages": [message, assistant("A cat.")], "images": [B]}]).passed
    assert sent(model.calls[0]) == [base64(A)]
    assert "Picture 2:" in model.calls[0][-1].text
    assert "with picture 2:" in model.calls[0][-1].text


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (["b.png"], "'b.png' can't be read"),
        (["."], "is not a file"),
        ([b"<svg/>"], "not a PNG, JPEG, GIF or WebP"),
        (["data:image/png;base64,%%%"], "base64 is damaged"),
        ([7], "is not a picture"),
        ([A] * 101, "at most 100 pictures"),
        ([A + bytes(11_000_000), B + bytes(11_000_000)], "20 MB together"),
    ],
    ids=range(7),
)
def test_what_is_no_picture_or_too_much_is_refused(images, cause):
    with pytest.raises(InputError, match=cause):
        Case(output="x", images=images)


def test_a_huge_file_is_refused_unread():
    os.truncate("a.png", 10**11)
    with pytest.raises(InputError, match="has 100,000,000,000 bytes"):
        Case(output="x", images="a.png")


@pytest.mark.parametrize("path", ["../a.png", "{root}/a.png", "link.png", "loop/../link.png"])
def test_a_files_pictures_are_in_its_folder(tmp_path, path):
    Path("data/sub").mkdir(parents=True)
    Path("data/sub/a.png").write_bytes(B)
    Path("data/link.png").symlink_to("../a.png")
    Path("data/loop").symlink_to("loop")
    cases = Path("data/cases.csv")
    cases.write_text("output,images\nx,sub/a.png\ny,\nz,\"['sub/a.png', 'sub/../sub/a.png']\"\n")
    found = [[image.data for image in row.case.images] for row in evaluate(Length(max=9), cases)]
    assert found == [[B], [], [B, B]]
    cases.write_text(f"output,images\nx,{path.format(root=tmp_path)}\n")
    with pytest.raises(InputError, match=r"row 2: The picture .* (is outside|can't be read)"):
        evaluate(Length(max=9), cases)


def test_an_examples_picture_is_beside_its_jury_file():
    Path("juries").mkdir()
    Path("juries/a.png").write_bytes(B)
    example = {"case": {"output": "x", "images": ["a.png"]}, "reasoning": "No.", "ruling": "fail"}
    judge = {"type": "llm", "criteria": "It fits.", "model": "openai:m", "examples": [example]}
    Path("juries/jury.json").write_text(json.dumps(judge))
    assert sent(load("juries/jury.json").seats["llm"].prompt({"output": "y"})) == [base64(B)]


def test_an_answer_is_reused_for_the_same_bytes_alone():
    judge, model = scripted(PASS, FAIL)

    def passes(path):
        return evaluate(judge, [{"output": "x", "images": [path]}], store="s.db").passed

    Path("copy.png").write_bytes(A)
    assert (passes("a.png"), passes("copy.png"), len(model.calls)) == (1, 1, 1)
    Path("a.png").write_bytes(B)
    assert passes("a.png") == 0


def test_an_answer_about_a_url_is_not_reused_by_another_run():
    jury, case = Jury([scripted(PASS, FAIL)[0]]), Case(output="x", images="https://a.invalid/a.png")
    assert [jury.vote(case, store="s.db").status for _ in "12"] == ["pass", "fail"]
    jury = Jury([scripted(PASS, FAIL)[0]])
    assert [evaluate(jury, [case], store="t.db").passed for _ in "12"] == [1, 0]


def gate():
    judge, model = scripted()
    return Cascade([Length(max=9), Jury([HumanJudge()]), Jury([judge])]), model


def copies(path, data):
    """How often a picture is in a database."""
    with closing(sqlite3.connect(path)) as database:
        dump = "".join(database.iterdump())
    start = base64(data)[100:160]
    return dump.count(start) + dump.count(start.encode().hex().upper())


def test_a_store_keeps_a_picture_once_and_a_resume_sees_it(way):
    jury, model = gate()
    for run_id in "ab":
        with pytest.raises(Paused):
            run(
                way, jury, "vote", {"output": "x", "images": ["a.png"]}, store="s.db", run_id=run_id
            )
    Path("a.png").unlink()
    gc.collect()
    assert copies("s.db", A) == 1
    with Store("s.db") as store:
        [question] = store.run("a").questions
        assert question.case.images[0].data == A
        store.delete("b")
        answers = {question.id: True}
        del question
        assert run(way, jury, "resume", "a", answers, store=store).passed
        assert sent(model.calls[0]) == [base64(A)]
        store.delete("a")
    assert copies("s.db", A) == 0


def test_a_stored_run_refuses_another_picture_under_the_same_path():
    jury, case = Jury([scripted()[0]]), {"output": "x", "images": ["a.png"]}
    assert jury.vote(case, store="s.db", run_id="a").passed
    Path("a.png").write_bytes(B)
    with pytest.raises(InputError, match="about something else"):
        jury.vote(case, store="s.db", run_id="a")


def test_a_thread_keeps_a_picture_once_and_a_resume_sees_it():
    (jury, model), config = gate(), {"configurable": {"thread_id": "t"}}
    with SqliteSaver.from_conn_string("t.db") as saver:
        graph = jury.compile(saver)
        paused = graph.invoke({"case": Case(output="x", images=[A]).to_dict()}, config)
        assert paused.pop("__interrupt__")[0].value["case"]["images"] == [data_url(A)]
        gc.collect()
        assert copies("t.db", A) == 3  # the others are the question's, at each level
        assert all("image" not in state.values for state in graph.get_state_history(config))
        assert graph.invoke(Command(resume=True), config)["passed"]
        assert sent(model.calls[0]) == [base64(A)]
        saver.delete_thread("t")
    assert copies("t.db", A) == 0


@pytest.mark.parametrize("in_a_node", [False, True])
def test_a_picture_that_is_swapped_during_a_pause_is_asked_about_again(way, in_a_node):
    (jury, model), config = gate(), {"configurable": {"thread_id": "t"}}
    graph = jury.compile(InMemorySaver())
    if in_a_node:
        app = StateGraph(dict).add_node("judge", jury.as_node())
        graph = app.set_entry_point("judge").compile(InMemorySaver())
    run(way, graph, "invoke", {"case": {"output": "x", "images": ["a.png"]}}, config)
    Path("a.png").write_bytes(B)
    edit = None if in_a_node else {"case": {"output": "x", "images": ["a.png"]}}
    assert "__interrupt__" in run(way, graph, "invoke", Command(resume=True, update=edit), config)
    gc.collect()
    assert run(way, graph, "invoke", Command(resume=True), config)["verdict"]["passed"]
    assert [sent(call) for call in model.calls] == [[base64(B)]]


def test_a_picture_that_nobody_has_is_never_left_out():
    judge, model = scripted()
    case = {"output": "x", "images": [f"sha256:{'0' * 64}"]}
    assert judge.vote(case).status == "error"
    for attempt in Jury([judge]).vote, lambda row: evaluate(judge, [row]):
        with pytest.raises(InputError, match="by its key"):
            attempt(case)
    assert model.calls == []


def test_a_data_sets_questions_show_their_pictures_and_its_store_holds_none():
    results = evaluate(HumanJudge(), [{"output": "x", "images": ["a.png"]}], store="s.db")
    gc.collect()
    assert results.questions[0].case.images[0].data == results[0].case.images[0].data == A
    assert copies("s.db", A) == 0


@pytest.mark.parametrize("asked", [[BLOCK], user([BLOCK]), HumanMessage([BLOCK])])
def test_a_picture_as_the_input_is_seen_and_as_the_reference_refused(asked):
    judge, model = scripted()
    evaluate(judge, [{"input": asked, "output": "x"}])
    assert sent(model.calls[0]) == [base64(A)]
    for field in "reference", "context":
        with pytest.raises(InputError, match=f"The {field} holds a picture"):
            evaluate(judge, [{field: asked, "output": "x"}])


def test_a_picture_in_the_output_is_always_seen_and_never_compared_with_a_text():
    case = Case(input="Draw.", output=AIMessage([BLOCK]), reference="A cat.")
    judge, model = scripted(sees=[])
    assert judge.vote(case).passed
    assert sent(model.calls[0]) == [base64(A)]
    assert PairwiseJudge(model=model).vote(case).error.kind == "missing_field"


def test_a_column_of_pictures_is_not_skipped_in_some_rows(caplog):
    rows = [{"output": "x", "images": images} for images in (["a.png"], [], None)]
    assert evaluate(Length(max=9), rows).passed == 3
    assert caplog.messages == []
    with pytest.raises(InputError, match="some rows have pictures"):
        evaluate(Length(max=9), [{"output": "x", "images": ["photo"]}, *rows])


def test_a_question_from_a_judges_own_jury_keeps_its_own_picture():
    def crop(case):
        return Jury([HumanJudge()]).vote({"output": "x", "images": [B]})

    with pytest.raises(Paused):
        Jury([crop]).vote({"output": "x", "images": [A]}, store="s.db", run_id="a")
    gc.collect()
    with Store("s.db") as store:
        assert store.run("a").questions[0].case.images[0].data == B


@pytest.mark.parametrize("in_an_agent", [False, True])
def test_a_review_judges_with_the_picture_or_gives_no_ruling(in_an_agent):
    def review(block):
        judge, model = scripted()
        request, author = (
            [user([{"type": "text", "text": "What is it?"}, block])],
            ScriptedModel("A cat."),
        )
        if not in_an_agent:
            return Review(author, judges=[judge]).run(request).outcome, model.calls
        agent = create_agent(author, middleware=[ReviewMiddleware(judges=[judge])])
        return agent.invoke({"messages": request})["reviewed"]["outcome"], model.calls

    outcome, [prompt] = review(BLOCK)
    assert (outcome, sent(prompt)) == ("approved", [base64(A)])
    assert review({"type": "image_url", "image_url": {"url": "gs://a/b.png"}})[0] == "degraded"


@pytest.mark.parametrize("url", [data_url(A), "gs://a/b.png"])
def test_a_picture_does_not_silence_a_reviews_judge_who_cannot_see(url):
    judge = LLMJudge("It is polite.", model=ScriptedModel(FAIL, profile={"image_inputs": False}))
    request = [user([{"type": "image_url", "image_url": {"url": url}}])]
    assert Review(ScriptedModel("No."), judges=[judge]).run(request).outcome == "rejected"
