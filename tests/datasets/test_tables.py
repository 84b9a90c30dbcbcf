import csv
import datetime
import gzip
import json
import warnings
import zipfile

import openpyxl
import pytest

from jurygraph.core.decoding import decode
from jurygraph.core.errors import InputError
from jurygraph.datasets.tables import read_rows, read_text

TEXT = "id,label\r\n007,“Où” ça — 5 €\r\n"
ROWS = [{"id": "007", "label": "a, b; c"}, {"id": "8", "label": ""}]


def rows(path):
    return [row for _, row in read_rows(path, is_header=lambda names: "label" in names)]


def saved(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def workbook(tmp_path, change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    if change:
        change(book.worksheets[-1])
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def rewritten(path, old, new):
    """The workbook with its XML changed, for what Excel writes and openpyxl can't."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))
    return path


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_usual_encoding_gives_the_same_text(tmp_path, encoding):
    path = saved(tmp_path, TEXT.encode(encoding))
    assert decode(TEXT.encode(encoding)) == read_text(path) == TEXT
    assert rows(path) == [{"id": "007", "label": "“Où” ça — 5 €"}]


def test_an_accent_far_into_the_file_still_decides_its_encoding(tmp_path):
    path = saved(tmp_path, ("label\n" + "x" * 100_000 + "\ncafé\n").encode("cp1252"))
    assert rows(path)[-1] == {"label": "café"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("é è à\n".encode() + b"caf\xe9", "line 2: this is not valid UTF-8"),
        (b"label\n" + "правильно".encode("cp1251"), "line 2: .* Save it again as UTF-8"),
        (TEXT.encode("utf-16")[:-1], "not valid UTF-16"),
        (gzip.compress(b"text", mtime=0), "binary"),
        (bytes(100), "binary"),
    ],
)
def test_text_that_would_be_garbled_is_refused(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        read_text(saved(tmp_path, data))


@pytest.mark.parametrize("read", [read_text, rows])
def test_a_path_that_is_no_file_says_why(tmp_path, read):
    with pytest.raises(InputError, match=r"gone\.csv does not exist"):
        read(tmp_path / "gone.csv")
    with pytest.raises(InputError, match="is a folder"):
        read(tmp_path)
    with pytest.raises(InputError, match="can't be read"):
        read(tmp_path / ("x" * 1000))


def test_the_limit_is_in_bytes(tmp_path):
    path = saved(tmp_path, "éé")
    assert read_text(path, limit=4) == "éé"
    with pytest.raises(InputError, match="over the limit of 3 bytes"):
        read_text(path, limit=3)


LAYOUTS = {
    "plain.csv": 'id,label\n007,"a, b; c"\n8,',
    "semicolons.csv": 'id;label\r\n007;"a, b; c"\r\n8;\r\n',
    "excel-hint.csv": 'sep=;\nid;label\n007;"a, b; c"\n8;\n',
    "tabs.csv": "id\tlabel\n007\ta, b; c\n8\t\n",
    "tabs.tsv": "id\tlabel\n007\ta, b; c\n8\t\n",
    "old-mac.txt": "id|label\r007|a, b; c\r8|\r",
    "spaced.csv": 'id, label\n007, "a, b; c"\n8, \n',
    "title.csv": 'label,\nid,label\n007,"a, b; c"\n8,\n',
    "title-with-comma.csv": 'March, final\n\nid,label\n007,"a, b; c"\n8,\n',
    "comments.csv": '# a, b\n# c, d\nid,label\n007,"a, b; c"\n8,\n',
    "margins.csv": ',,,\n,id,label,\n,007,"a, b; c",\n\n,,,\n,8,,\n \n',
    "joined.csv": '\ufeffid,label\n007,"a, b; c"\n\ufeffid,label\n8,\n',
    "lines.jsonl": '\n{"id": "007", "label": "a, b; c"}\n\n\ufeff{"id": "8", "label": ""}',
    "lines.json": '{"id": "007", "label": "a, b; c"}\n{"id": "8", "label": ""}\n',
    "from-jq.jsonl": '{\n"id": "007", "label": "a, b; c"\n}\n{\n"id": "8", "label": ""\n}\n',
    "list.txt": '[{"id": "007", "label": "a, b; c"},\n{"id": "8", "label": ""}]',
    "wrapped.json": json.dumps({"version": 1, "rows": ROWS}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_rows(tmp_path, name):
    assert rows(saved(tmp_path, LAYOUTS[name], name)) == ROWS


def test_data_that_holds_a_column_name_is_not_the_header(tmp_path):
    path = saved(tmp_path, "id,kind\n1,\n2,label\n3,x\n")
    assert [row["id"] for row in rows(path)] == ["1", "2", "3"]


BROKEN = [
    ("t.csv", 'id,label\n1,"a\nb"\n2,"open\n3,x\n', r"row 3 \(line 4\): a quote is not closed"),
    ("t.csv", 'id;label\n1;"a" b\n', "row 2: a quote"),
    ("t.csv", "id,label\n1,a, b\n", "row 2: it has 3 cells, but the header names 2"),
    ("t.csv", "id,label\n1,a\nb\n", "row 3: it has 1 of the header's 2 cells"),
    ("t.csv", "label,id,id\n1,2,3\n", "row 1: two columns are named 'id'"),
    ("t.jsonl", '{"label": 1}\n\n{"label": \n', "line 3: not valid JSON"),
    ("t.jsonl", '{"label": 1}\n[1]\n', r"line 2: \[1\] is not an object"),
    ("t.jsonl", '{"label": 1, "label": 0}\n', "line 1: .* 'label' twice"),
    ("t.json", '[\n{"label": 1}\n{"label": 0}]', "line 3: not valid JSON"),
    ("t.json", "[" * 100_000, "nested too deeply"),
    ("t.json", '{"label": {"0": "a", "1": "b"}}', "columns rather than rows"),
    ("t.json", '{"train": [{"label": 1}], "test": [{"label": 0}]}', r"lists of rows \(train, test"),
    ("t.xls", b"\xd0\xcf\x11\xe0" + bytes(99), r"old \.xls .* Save it as \.xlsx"),
    ("t.xlsx", b"PK\x03\x04cut off", "can't be read as an xlsx workbook"),
]


@pytest.mark.parametrize(("name", "content", "message"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_file_gets_its_row_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        rows(saved(tmp_path, content, name))


def test_a_long_cell_is_read_without_raising_the_limit_of_other_csv_users(tmp_path):
    long = "x" * 200_000
    assert rows(saved(tmp_path, f"label\n{long}\n")) == [{"label": long}]
    assert csv.field_size_limit() < len(long)


def test_a_workbook_gives_the_text_that_its_cells_show(tmp_path):
    def formats(sheet):
        sheet["B4"].number_format = "000"
        sheet["F4"].number_format = "0%"

    header = [None, "id", "label", "day", "text", "share"]
    cells = [None, 7, True, datetime.date(2024, 2, 1), "a_x000D_\nb", 0.5]
    path = workbook(tmp_path, formats, Notes=[["Read me"]], Data=[["Title"], [], header, cells])
    assert rows(path) == [
        {"id": "007", "label": "TRUE", "day": "2024-02-01", "text": "a\r\nb", "share": "50%"}
    ]


def test_a_cell_merged_downwards_belongs_to_each_row(tmp_path):
    lines = [["id", "label"], [1, "a"], [2], [3]]
    path = workbook(tmp_path, lambda sheet: sheet.merge_cells("B2:B3"), Data=lines)
    assert [row["label"] for row in rows(path)] == ["a", "a", ""]


def test_a_wrong_stated_size_loses_no_row(tmp_path):
    path = workbook(tmp_path, Data=[["id", "label"], ["007", "a, b; c"], [8]])
    assert rows(rewritten(path, b'ref="A1:B3"', b'ref="A1:A1"')) == ROWS


def test_two_tables_in_a_workbook_are_ambiguous_until_one_is_hidden(tmp_path):
    sheets = {"New": [["label"], ["a"]], "Old": [["label"], ["b"]]}
    with pytest.raises(InputError, match=r"several sheets \('New', 'Old'\)"):
        rows(workbook(tmp_path, **sheets))
    path = workbook(tmp_path, lambda sheet: setattr(sheet, "sheet_state", "hidden"), **sheets)
    assert rows(path) == [{"label": "a"}]


def test_a_formula_is_read_only_by_its_saved_value(tmp_path):
    path = workbook(tmp_path, Data=[["label"], ["=1+1"]])
    with pytest.raises(InputError, match="sheet 'Data', cell A2: its formula has no saved value"):
        rows(path)
    assert rows(rewritten(path, b"</f>", b"</f><v>2</v>")) == [{"label": "2"}]


def test_a_spreadsheet_error_is_not_text(tmp_path):
    with pytest.raises(InputError, match="cell A2: it holds the error #NAME"):
        rows(workbook(tmp_path, Data=[["label"], ["#NAME?"]]))


def test_a_feature_that_openpyxl_warns_of_is_read_past_and_leaves_no_filter(tmp_path):
    path = workbook(tmp_path, data=[["label"], ["pass"]])
    rewritten(path, b"</worksheet>", b'<extLst><ext uri="x"/></extLst></worksheet>')
    with pytest.warns(UserWarning, match="extension"):
        openpyxl.load_workbook(path)
    filters = list(warnings.filters)
    assert rows(path) == [{"label": "pass"}]
    assert warnings.filters == filters
