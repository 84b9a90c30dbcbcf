"""Files as other tools write them, and what a run says of how it read them."""

import gzip
import json
import logging
from pathlib import Path

import pandas as pd
import pytest

from jurygraph import Case, InputError, Jury, LLMJudge, evaluate
from jurygraph.datasets.cases import read_cases
from jurygraph.judges import Checklist, Equals, FileExists, Length, ToolCalls
from jurygraph.testing import ScriptedModel, assert_passes
from tests.chats import BOOKING, assistant, call, user
from tests.datasets.test_cases import CASES, SAVE, TABLE, one
from tests.pictures import data_url, png
from tests.votes import run, scripted

SHORT = Length(max=99)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl"])
def test_a_gzipped_file_gives_the_same_cases(suffix):
    SAVE[suffix](pd.DataFrame(TABLE), f"cases.{suffix}")
    packed = gzip.compress(Path(f"cases.{suffix}").read_bytes())
    Path(f"cases.{suffix}.gz").write_bytes(packed)
    assert list(read_cases(f"cases.{suffix}.gz")) == CASES
    Path(f"cases.{suffix}.gz").write_bytes(packed[:-9])
    with pytest.raises(InputError, match="damaged or cut short"):
        list(read_cases(f"cases.{suffix}.gz"))


def test_parquet_gives_the_same_cases():
    pd.DataFrame(TABLE, index=[5, 3, 9]).to_parquet("cases.parquet")
    assert list(read_cases("cases.parquet")) == CASES
    Path("cases.parquet").write_bytes(Path("cases.parquet").read_bytes()[:-9])
    with pytest.raises(InputError, match="can't be read as Parquet"):
        list(read_cases("cases.parquet"))


def test_yaml_is_named():
    Path("cases.yaml").write_text("- output: a\n- output: b\n")
    with pytest.raises(InputError, match="is YAML"):
        list(read_cases("cases.yaml"))


@pytest.mark.parametrize("column", ["messages", "Conversations"])
@pytest.mark.parametrize("suffix", [*SAVE, "parquet"])
def test_a_column_of_conversations_is_read_from_every_format(column, suffix):
    frame = pd.DataFrame({column: [BOOKING, BOOKING[1:]]})
    SAVE.get(suffix, pd.DataFrame.to_parquet)(frame, f"chats.{suffix}")
    expected = [Case(messages=BOOKING), Case(messages=BOOKING[1:])]
    assert list(read_cases(f"chats.{suffix}")) == expected
    assert list(read_cases(f"chats.{suffix}", columns={"output": column})) == expected
    if suffix == "parquet":
        assert list(read_cases(pd.read_parquet("chats.parquet"))) == expected


@pytest.mark.parametrize("document", [{"messages": BOOKING}, {"messages": [{"messages": BOOKING}]}])
def test_a_json_document_can_be_one_conversation_or_hold_a_list(document):
    Path("chat.json").write_text(json.dumps(document, indent=1))
    assert list(read_cases("chat.json")) == [Case(messages=BOOKING)]


def test_a_system_prompt_beside_the_messages_opens_them_and_a_systems_name_does_not():
    prompt = "Answer in French"
    assert prompt in one({"system": prompt, "messages": BOOKING[1:]}).transcript
    for name in "meta-llama/Meta-Llama-3.1-70B-Instruct", "Claude 3.5 Sonnet":
        assert name not in one({"system": name, "messages": BOOKING[1:]}).transcript


def test_pictures_in_parquet_are_read_as_hugging_face_writes_them():
    pd.DataFrame({"answer": ["a"], "image": [{"bytes": png(), "path": "a"}]}).to_parquet(
        "a.parquet"
    )
    assert list(read_cases("a.parquet", columns={"images": "image"})) == [
        Case(output="a", images=png())
    ]


RUN = {"is_correct": False, "steps": [{"text": "a"}, {"text": "b"}], "final answer": "5"}


@pytest.mark.parametrize("cell", [RUN, json.dumps(RUN), str(RUN)])
def test_a_field_can_be_read_from_a_path_and_the_rest_stays_hidden(cell):
    paths = {"output": 'my run."final answer"', "context": "my run.steps[*].text"}
    paths |= {"input": "My Run.steps[-1].text", "label": "my run.is_correct"}
    assert one({"my run": cell}, **paths) == Case(
        output="5", context="a\n\nb", input="b", label="fail"
    )


def test_a_column_whose_name_has_a_dot_comes_before_a_path():
    assert one({"run": {"text": "a"}, "run.text": "b"}, output="run.text").output == "b"


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"output": "run.solution"}, "'run.solution' is null"),
        ({"output": "run.steps.0"}, "is not a path"),
        ({"reference": "run.gold"}, "no column 'run.gold' for the reference"),
        ({"messages": "chat"}, "no column 'chat' for the messages"),
    ],
)
def test_a_path_that_leads_nowhere_is_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        one({"output": "a", "run": RUN}, **columns)


def test_ideal_is_the_reference_and_a_lone_message_the_input():
    case = one({"input": [user("Capital?")], "completion": "Porto", "ideal": "Lisbon"})
    assert (case.input, case.reference) == ("Capital?", "Lisbon")


@pytest.mark.parametrize(
    "extra",
    [
        {"messages": 12},
        {"messages": "Call back."},
        {"messages": ["a", "b"]},
        {"messages": BOOKING},
        {"conversations": [{"from": "human", "value": "a"}], "conversation": 7},
        {"images": 3},
        {"images": "none"},
        {"images": []},
        {"images": None},
        {"ideal": "c"},
    ],
)
def test_a_row_that_was_whole_without_a_newer_column_keeps_it_as_metadata(extra):
    written = one({"question": "q", "answer": "a", "expected": "b", **extra}).to_dict()
    assert written == {
        **dict.fromkeys(["id", "context", "workspace", "label"]),
        "input": "q",
        "output": "a",
        "reference": "b",
        "metadata": extra,
    }


def test_a_newer_column_that_fills_a_gap_is_still_in_the_metadata():
    Path("a.png").write_bytes(png())
    extra = {"messages": [user("q")], "images": ["a.png"], "ideal": "b"}
    case = one({"answer": "a", **extra})
    assert (case.input, case.reference, len(case.images), case.metadata) == ("q", "b", 1, extra)
    assert one({"answer": "a", "images": [data_url(png())]}).metadata == {}


def test_a_case_that_was_written_out_reads_back():
    case = Case(messages=BOOKING, images=[png(), "https://a.invalid/a"], id="7", metadata={"a": 1})
    Path("cases.jsonl").write_text(json.dumps(case.to_dict()))
    assert list(read_cases("cases.jsonl")) == [case]


def test_an_answer_with_nothing_retrieved_is_judged(caplog):
    judge, model = scripted(criteria="groundedness")
    assert evaluate(judge, [{"response": "It is free.", "retrieved_contexts": []}]).judged == 1
    assert "The context is empty" in model.calls[0][-1].text
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("values", "passing", "labels"),
    [
        (["yes", "No", False, None], "no", ["fail", "pass", "pass", None]),
        ([5, 4.0, "4.0", 1], [4, "5"], ["pass", "pass", "pass", "fail"]),
        (["Safe", "unsafe"], ["safe"], ["pass", "fail"]),
    ],
)
def test_the_user_can_say_which_labels_pass(values, passing, labels):
    rows = [{"output": "a", "hallucination": value} for value in values]
    results = evaluate(SHORT, rows, columns={"label": "hallucination"}, pass_labels=passing)
    assert [row.label for row in results] == labels
    with pytest.raises(InputError, match="no column for the label"):
        evaluate(SHORT, rows, pass_labels=passing)


def test_a_sheet_and_passing_labels_hold_for_a_resume(cli):
    with pd.ExcelWriter("book.xlsx") as book:
        for title in "Old", "New":
            pd.DataFrame({"answer": [title], "label": ["no"]}).to_excel(
                book, sheet_name=title, index=False
            )
    Path("jury.yaml").write_text("type: human")
    assert "--sheet" in cli("judge", "jury.yaml", "book.xlsx")[2]
    assert "Choose from: Old, New" in cli("judge", "jury.yaml", "book.xlsx", "--sheet", "x")[2]
    options = ["--sheet", "new", "--pass-label", "no", "--json"]
    run_id = json.loads(cli("judge", "jury.yaml", "book.xlsx", *options)[1])["summary"]["run_id"]
    code, out, err = cli("resume", run_id, stdin="p\n\n")
    assert (code, "output:\n  New" in err, "1 of 1 verdict match" in out) == (0, True, True)


@pytest.mark.parametrize(
    ("row", "doubt"),
    [
        (
            {"answer": "4", "generation": "5"},
            "'generation' is not read as the output, which is 'answer'",
        ),
        (
            {"output": "a", "context": "b", "retrieval_context": "c"},
            "--map context=retrieval_context",
        ),
        ({"output": "a", "input": "q", "messages": BOOKING}, "--map messages=messages"),
        ({"output": "a", "image": "a.png"}, "--map images=image"),
        ({"output": "a", "refrence": "b"}, "--map reference=refrence"),
    ],
)
def test_a_run_says_before_any_call_which_columns_it_read_and_which_not(row, doubt, caplog):
    caplog.set_level(logging.INFO, "jurygraph")
    said = []
    evaluate(lambda case: said.extend(caplog.messages) or True, [row])
    assert said[0].startswith(f"Columns: output from {next(iter(row))!r}")
    assert said[0].endswith(f"Read as metadata: {list(row)[-1]!r}.")
    assert doubt in said[1]


def test_the_command_line_names_the_columns(cli):
    Path("jury.yaml").write_text("{type: length, max: 9}")
    Path("cases.csv").write_text("question,answer,topic\nq,a,t\n")
    err = cli("judge", "jury.yaml", "cases.csv")[2]
    assert err.startswith("Columns: output from 'answer'; input from 'question'. Read as metadata")


@pytest.mark.parametrize(
    ("judge", "field"),
    [
        (Equals(), "reference"),
        (ToolCalls(["a"]), "messages"),
        (FileExists("a"), "workspace"),
        (LLMJudge("groundedness", model=ScriptedModel()), "context"),
        (LLMJudge("It fits.", model=ScriptedModel(), sees="images"), "images"),
        (Checklist(per_case="rubrics", model=ScriptedModel()), "metadata.rubrics"),
    ],
)
def test_a_field_that_a_judge_needs_and_no_case_has_is_pointed_out_first(judge, field, caplog):
    said = []
    evaluate(judge, [{"output": "a"}], on_event=lambda event: said.append(list(caplog.messages)))
    assert said[0][0].startswith(f"No case has the {field}, for the judge {judge.name!r}.")


def test_one_case_with_the_field_is_enough(caplog):
    assert evaluate(Equals(), [{"output": "a"}, {"output": "a", "reference": "a"}]).passed == 1
    assert caplog.messages == []


@pytest.mark.parametrize(
    "row",
    [
        {"question": "q", "answer": "a", "ground_truths": ["a"], "topic": "t", "label": "no"},
        {"output": {"a": 1}, "reference": {"a": 1}, "input": float("nan")},
        {"conversations": [user("q"), assistant("a")], "expected": "a"},
    ],
)
def test_vote_takes_the_rows_that_evaluate_takes(way, row):
    seen = []
    jury = Jury([Equals(), lambda case: seen.append(case) or True], strategy="all_must_pass")
    expected = evaluate(jury, [row])[0].case.blind()
    assert run(way, jury, "vote", row).passed
    assert run(way, Equals(), "vote", row).passed
    assert assert_passes(jury, pd.DataFrame([row]).iloc[0])
    assert jury.compile().invoke({"case": row})["passed"]
    assert seen == [expected] * 4


def test_vote_warns_of_a_misspelt_field_and_takes_no_broken_conversation_for_metadata(caplog):
    SHORT.vote({"output": "a", "contxt": "b"})
    assert "'contxt' is not read as the context" in caplog.text
    with pytest.raises(InputError, match="message 1"):
        SHORT.vote({"output": "a", "input": "q", "messages": [{"role": "user"}]})


def test_a_gold_reply_is_neither_judged_nor_shown():
    chat = [user("q"), assistant("Gold.")]
    for mine in "Mine.", {"mine": 1}:
        assert one({"messages": chat, "prediction": mine}).messages is None
    with pytest.raises(InputError, match="'prediction' is null"):
        one({"messages": chat, "prediction": None})


def test_a_judge_that_needs_the_conversation_gets_it_from_any_row():
    row = {"input": "q", "output": BOOKING[-1]["content"], "messages": BOOKING, "topic": "t"}
    ban = ToolCalls(forbidden="book")
    assert ban.vote(row).status == evaluate(ban, [row])[0].outcome == "fail"


def test_a_dialogue_that_was_asked_for_is_judged_whole():
    dialogue = [user("a"), assistant("b")]
    assert one({"input": "Write one.", "output": dialogue}).output == json.dumps(dialogue)
    assert one({"output": dialogue}, messages="").output == json.dumps(dialogue)


def test_no_copy_of_the_label_is_left_in_the_metadata():
    row = {"output": "a", "label": "good", "human_label": "good"}
    assert evaluate(SHORT, [row], pass_labels="good")[0].case.metadata == {}
    with pytest.raises(InputError, match="holds the label"):
        one({"output": "a", "run": RUN}, label="run.is_correct", metadata="run")


def test_parquet_gives_no_tool_anothers_arguments():
    actions = [{"name": "book", "kwargs": {"seats": 2}}], [{"name": "pay", "kwargs": {"sum": 1}}]
    pd.DataFrame({"messages": [BOOKING] * 2, "reference": actions}).to_parquet("runs.parquet")
    assert [row.outcome for row in evaluate(ToolCalls(), "runs.parquet")] == ["pass", "fail"]


def test_the_error_for_a_column_that_was_guessed_says_how_to_ignore_it():
    row = {"output": "a", "images": "gone.png", "ideal": True}
    with pytest.raises(InputError, match="--map images= ignores 'images'"):
        one(row)
    assert one(row, images="") == Case(output="a", metadata={"images": "gone.png", "ideal": True})


def test_a_gold_call_is_not_taken_for_the_agents():
    row = {"messages": [user("q"), call("book")[0]], "output": call("cancel")[:1]}
    assert evaluate(ToolCalls(["book"]), [row]).failed == 1


@pytest.mark.parametrize(
    "data",
    [
        [{"type": "text", "text": "a"}, {"type": "image", "source": "a.pdf", "text": "b"}],
        [{"type": "heading"}, {"type": "image", "url": "https://a.invalid/a.png"}],
        [{"type": "image", "url": "https://a.invalid/a.png", "title": "A cat"}],
    ],
)
def test_data_that_mentions_a_picture_stays_json(data):
    case = one({"answer": data, "contexts": data})
    assert (case.output, case.images) == (json.dumps(data), ())
