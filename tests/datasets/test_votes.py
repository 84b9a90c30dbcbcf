import json

import pandas
import pytest

from jurygraph import InputError, Jury, evaluate
from jurygraph.datasets.votes import read_votes
from tests.recorded import as_case, readers, write

ROWS = [
    {"id": "x", "label": "pass", "a": "pass", "é": "0.25"},
    {"id": "y", "label": "", "a": "fail", "é": ""},
    {"id": "z", "label": "fail", "a": "error", "é": "0.5"},
]
READ = [
    ("x", "pass", {"a": ("pass", None), "é": ("fail", 0.25)}),
    ("y", None, {"a": ("fail", None), "é": ("abstain", None)}),
    ("z", "fail", {"a": ("error", None), "é": ("pass", 0.5)}),
]


def read(source):
    return [
        (row.id, row.label, {seat: (vote.status, vote.score) for seat, vote in row.votes.items()})
        for row in read_votes(source).records
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_any_encoding_and_delimiter_gives_the_same_votes(tmp_path, encoding, delimiter):
    assert read(write(tmp_path / "votes.csv", ROWS, encoding, delimiter=delimiter)) == READ


def test_a_spreadsheets_habits_give_the_same_votes(tmp_path):
    text = "My votes\n\n ID ;Human Label;a;é\nx;TRUE; Pass ;0,25\ny;N/A;no;#N/A\n\nz;0;ERROR;50%\n"
    (tmp_path / "votes.csv").write_text(text, encoding="utf-8")
    assert read(tmp_path / "votes.csv") == READ


def test_scores_in_scientific_notation_are_read():
    assert read([{"a": "1.00E+00", "b": "2.5e-01"}])[0][2] == {
        "a": ("pass", 1),
        "b": ("fail", 0.25),
    }


def test_a_dataframe_and_what_pandas_saves_give_the_same_votes(tmp_path):
    frame = pandas.read_csv(write(tmp_path / "votes.csv", ROWS))
    frame.to_csv(tmp_path / "indexed.csv")
    frame.to_excel(tmp_path / "votes.xlsx")
    assert read(frame) == read(tmp_path / "indexed.csv") == read(tmp_path / "votes.xlsx") == READ


def test_a_key_left_out_of_json_is_an_empty_cell(tmp_path):
    lines = [json.dumps({key: cell for key, cell in row.items() if cell}) for row in ROWS]
    (tmp_path / "votes.jsonl").write_text("\n".join(lines))
    assert read(tmp_path / "votes.jsonl") == READ


def test_every_form_of_a_runs_results_gives_the_same_votes(tmp_path):
    jury = Jury({"=a": readers("a")["a"], "in": Jury(readers("bc"))}, strategy="all_must_pass")
    rows = [
        {"id": f"-{a}", "label": "pass", "a": a, "b": "pass", "c": "fail"}
        for a in ("pass", "error")
    ]
    results = evaluate(jury, map(as_case, rows))
    assert read(results)[1] == ("-error", "pass", {"=a": ("error", None), "in": ("fail", 0.5)})
    for name in ("results.jsonl", "results.csv"):
        results.save(tmp_path / name)
        assert read(tmp_path / name) == read(results) == read(results.to_pandas())


def test_results_of_two_different_juries_are_refused():
    case, judges = as_case({"a": "pass", "b": "pass"}), readers("ab").values()
    with pytest.raises(InputError, match="Row 2: the judge 'seat' is not the same"):
        read_votes([Jury({"seat": judge}).vote(case) for judge in judges])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label,a\n1,pass,4", "row 2: '4' under 'a' is not a vote"),
        ("id,label,a\n1,pass,-0.5", "is not a vote"),
        ("id,label,a\n1,pass,inf", "is not a vote"),
        ("id,label,output\n1,pass,Paris", "remove any column that isn't id, label or a judge"),
        ("id,label,a\n1,pass,1\nTotal,,0.5", "row 3: this looks like a row of totals"),
        ("id,label,a\n1,maybe,pass", "row 2: 'maybe' is not a label"),
        ("label,gold_label,a\n1,1,1", "could each be the label"),
        ("id,label,a,a\n1,1,1,1", "two columns are named 'a'"),
        ("id,label\n1,pass", "has no votes"),
        ("id,label,a\n", "has no votes"),
        ("", "has no votes"),
        pytest.param(
            f"id,{','.join(map(str, range(300)))}\n" + "1," * 300 + "1", "over 256", id="wide"
        ),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_fix(tmp_path, text, message):
    (tmp_path / "votes.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_votes(tmp_path / "votes.csv")


@pytest.mark.parametrize("source", [None, 7, {"a": ["pass"]}, [["pass"]]])
def test_what_holds_no_rows_is_refused(source):
    with pytest.raises(InputError, match=r"Votes come from|Row 1 is"):
        read_votes(source)
