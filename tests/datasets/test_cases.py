import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jurygraph.core.case import Case
from jurygraph.core.errors import InputError
from jurygraph.datasets.cases import read_cases

TABLE = {
    "ID": ["007", "007", "8"],
    "Question": ["Où?", "Où?", None],
    "answer": [' "Ici", là\n', ' "Ici", là\n', ""],
    "Ground Truth": ["ici", "ici", None],
    "label": ["Yes", "0", None],
    "Topic": ["a", "b", "c"],
}
SAME = {"id": "007", "input": "Où?", "output": ' "Ici", là\n', "reference": "ici"}
CASES = [
    Case(**SAME, label="pass", metadata={"Topic": "a"}),
    Case(**SAME, label="fail", metadata={"Topic": "b"}),
    Case(id="8", output="", metadata={"Topic": "c"}),
]
SAVE = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def one(row, **columns):
    [case] = read_cases([row], columns=columns)
    return case


@pytest.mark.parametrize("suffix", SAVE)
def test_every_format_gives_the_same_cases(tmp_path, suffix):
    path = tmp_path / f"cases.{suffix}"
    SAVE[suffix](pd.DataFrame(TABLE), path)
    assert list(read_cases(path)) == list(read_cases(str(path))) == CASES


def test_frames_mappings_and_cases_give_the_same_cases():
    frame = pd.DataFrame(TABLE)
    records = frame.to_dict("records")
    for source in frame, frame.convert_dtypes(), frame.set_index("ID"), records, iter(CASES):
        assert list(read_cases(source)) == CASES


def test_numpy_values_and_gaps_in_a_frame_become_plain():
    frame = pd.DataFrame(
        {
            "id": [7, None],
            "output": ["a", "b"],
            "label": [1, None],
            "contexts": [np.array(["x", "y"]), None],
            "day": pd.to_datetime(["2024-02-01", None]),
        }
    )
    day = {"day": "2024-02-01T00:00:00"}
    assert list(read_cases(frame)) == [
        Case(id="7", output="a", label="pass", context="x\n\ny", metadata=day),
        Case(output="b", metadata={"day": None}),
    ]


@settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    texts=st.lists(
        st.lists(st.sampled_from([*'a ,;|\t"\r\n\\é😀\u2028', "answer", "[1]", "NA"])).map("".join),
        min_size=1,
    ),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_text_comes_through_unchanged(tmp_path, texts, delimiter, encoding):
    path = tmp_path / "cases.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        lines = [["id", "output", "context"], *([1, text, text] for text in texts)]
        csv.writer(file, delimiter=delimiter).writerows(lines)
    assert [(case.output, case.context or "") for case in read_cases(path)] == [
        (text, text) for text in texts
    ]


def test_a_chosen_column_beats_the_fields_name_which_beats_an_alias():
    row = {"Output": "a", "answer": "b", "My Summary": "c"}
    assert one(row) == Case(output="a", metadata={"answer": "b", "My Summary": "c"})
    assert one(row, output="my_summary") == Case(
        output="c", metadata={"Output": "a", "answer": "b"}
    )
    assert one({"answer": "a", "response": "b"}, reference="answer") == Case(
        output="b", reference="a"
    )


@pytest.mark.parametrize(
    ("source", "columns", "message"),
    [
        ([{"answer": "a", "response": "b"}], {}, "could each be the output.* --map output=answer"),
        ([{"text": "a"}], {}, r"'text'.* --map output=NAME .*columns=\{\"output\": \"NAME\"\}"),
        ([{"text": "a"}], {"output": "txt"}, "no column 'txt' for the output"),
        ([{"output": "a"}], {"context": "doc"}, "no column 'doc' for the context"),
        ([{"text": "a"}], {"text": "output"}, "Unknown case field 'text'.* field comes first"),
        ([{"output": "a"}, {"output": None}], {}, "Case 2: 'output' is null"),
        ([{"output": "a", "label": "maybe"}], {}, "'maybe' under 'label' is not a label"),
        ([{"output": "a", "expected": "Pass"}], {}, "may be the label.* --map label=expected"),
        ([{"output": "a", "k": 1, "metadata": {"k": 2}}], {}, "'k' is both a column and a key"),
        ([{"output": b"\xff"}], {}, "Case 1: 'output' holds bytes that aren't UTF-8"),
        (pd.DataFrame({"output": [b"\xff"]}), {}, "'output' holds bytes that aren't UTF-8"),
        (["text"], {}, "Case 1: 'text' is not a case"),
        ({"output": "a"}, {}, "not from one dict"),
        ([], {}, "no cases"),
        (pd.DataFrame({"output": ["a", None], "n": [1, 2]}), {}, "DataFrame row 1: .*fillna"),
        (pd.DataFrame([["a", "b"]], columns=["output"] * 2), {}, "two columns named 'output'"),
    ],
)
def test_what_is_unclear_is_refused_with_its_fix(source, columns, message):
    with pytest.raises(InputError, match=message):
        list(read_cases(source, columns=columns))


@pytest.mark.parametrize("content", ["", "\n\n", "output\n", "id,output\n,\n", "[]"])
def test_a_file_without_cases_is_an_error(tmp_path, content):
    (tmp_path / "cases.csv").write_text(content)
    with pytest.raises(InputError, match=r"cases\.csv has no cases"):
        list(read_cases(tmp_path / "cases.csv"))


@pytest.mark.parametrize("row", ["Total,,9", ",Total,9", ",,ms"])
def test_a_row_of_totals_or_units_is_not_judged(tmp_path, row):
    (tmp_path / "cases.csv").write_text(f"id,output,time\n1,Total,4\n2,,5\n{row}\n")
    with pytest.raises(InputError, match="row 4: this looks like a row of totals, units or notes"):
        list(read_cases(tmp_path / "cases.csv"))


def test_a_file_without_an_output_lists_its_columns(tmp_path):
    (tmp_path / "cases.csv").write_text("March, final\nid;summary;kind\n1;a, b;x\n")
    with pytest.raises(InputError, match="The columns are: 'id', 'summary', 'kind'"):
        list(read_cases(tmp_path / "cases.csv"))


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (2.5, "2.5"), (False, "false"), ({"é": [1]}, '{"é": [1]}')]
)
def test_a_value_that_is_not_text_is_judged_as_json(value, text):
    assert one({"output": value, "input": value}) == Case(output=text, input=text)


@pytest.mark.parametrize(
    ("value", "context"),
    [
        (["it's", "b\n"], "it's\n\nb\n"),
        (json.dumps(["it's", "b\n"]), "it's\n\nb\n"),
        (repr(["it's", "b\n"]), "it's\n\nb\n"),
        ([{"page": 1}, "b"], '{"page": 1}\n\nb'),
        ("['a' 'b']", "a\n\nb"),
        ("[1] A source", "[1] A source"),
        ("[]", ""),
    ],
)
def test_contexts_are_joined_also_from_a_list_written_in_a_cell(value, context):
    assert one({"output": "a", "contexts": value}).context == context


def test_text_under_the_name_context_is_never_parsed():
    assert one({"output": "a", "context": '["a", "b"]'}).context == '["a", "b"]'


@pytest.mark.parametrize("explicit", [{"a": 1}, '{"a": 1}'])
def test_explicit_metadata_is_merged_with_the_other_columns(explicit):
    assert one({"output": "x", "metadata": explicit, "b": 2}).metadata == {"a": 1, "b": 2}


def test_the_known_answer_stays_out_of_what_judges_can_see():
    row = {"output": "a", "label": "pass", "Human Label": "yes", "metadata": {"label": "pass"}}
    assert one(row).blind() == Case(output="a")
    assert one({"output": "a", "expected": "fail"}, label="expected").blind() == Case(output="a")
    assert one({"output": "a", "expected": "fail"}, reference="expected").reference == "fail"
    assert one({"output": "a", "expected": "yes"}).reference == "yes"


def test_a_label_column_of_other_things_can_be_kept_as_metadata():
    assert one({"output": "a", "label": "spam"}, label="").metadata == {"label": "spam"}


def test_a_workspace_is_relative_to_its_file(tmp_path):
    (tmp_path / "cases.csv").write_text(f"output,workspace\na,repo\nb,\nc,{tmp_path.parent}\n")
    found = [case.workspace for case in read_cases(tmp_path / "cases.csv")]
    assert found == [tmp_path / "repo", None, tmp_path.parent]
    assert one({"output": "a", "workspace": Path("repo")}).workspace == Path("repo")


def test_half_a_surrogate_pair_is_mended_in_metadata_too():
    assert one({"output": "a", "note": ["\ud83d"]}).metadata == {"note": ["\ufffd"]}


def test_a_case_over_10_mb_is_refused_by_its_id_from_any_source(tmp_path):
    row = {"id": "big", "output": "é" * 3_000_000, "context": "x" * 4_000_000}
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    (tmp_path / "a.csv").write_text(f"{','.join(row)}\n{','.join(row.values())}", encoding="utf-8")
    in_metadata = Case(id="big", output="", metadata={"log": "x" * 10_000_000})
    for source in *tmp_path.iterdir(), [row], [Case(**row)], [in_metadata], pd.DataFrame([row]):
        with pytest.raises(InputError, match=r"case 'big' has 10,000,0\d\d bytes"):
            list(read_cases(source))
    assert len(one({"output": "x" * 10_000_000}).output) == 10_000_000


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_memory_does_not_grow_with_the_file(tmp_path, suffix):
    def peak(count):
        path = tmp_path / f"cases.{suffix}"
        SAVE[suffix](pd.DataFrame({"id": range(count), "output": "x" * 2000}), path)
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_cases(path)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) * 1.5 > peak(2000)


@pytest.mark.parametrize("kind", [list, pd.DataFrame])
def test_a_binary_column_that_no_judge_reads_is_no_obstacle(kind):
    [case] = read_cases(kind([{"output": "é".encode(), "image": b"\x89PNG"}]))
    assert case.output == "é"
