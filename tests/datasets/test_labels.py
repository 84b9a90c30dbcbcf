import pytest

from jurygraph import Case, InputError, Results, calibrate, compare, evaluate
from tests.chats import BOOKING
from tests.experiments import as_told, cases_of, run_of, trials_of, write_labels
from tests.pictures import png
from tests.votes import scripted


@pytest.fixture
def file(tmp_path):
    return tmp_path / "labels.csv"


def labels_of(results):
    return [row.label for row in results]


def test_labels_join_a_copy_and_unsure_is_none(file):
    results, said = run_of("PPFF", "  F"), {"c0": "fail", "c1": "", "c2": "unsure", "c3": "pass"}
    labelled = results.with_labels(write_labels(file, results, lambda row: said[row.id]))
    assert labels_of(labelled) == ["fail", None, None, "pass"]
    assert [row.case.label for row in labelled] == labels_of(labelled)
    assert (labelled.labelled, labelled.correct, labelled.passed) == (2, 0, 2)
    assert labels_of(results) == [None, None, "fail", None]


@pytest.mark.parametrize(
    "change", [{"output": "P!"}, {"input": "Other?"}, {"context": "New."}, {"reference": "New."}]
)
def test_a_changed_case_is_refused_before_any_call(file, change):
    write_labels(file, run_of("PP"), lambda row: "pass")
    (judge, model), cases = scripted(), cases_of("PP")
    cases[1] |= change
    with pytest.raises(InputError, match=r"labels.csv, row 3: case 'c1' has changed"):
        evaluate(judge, cases, labels=file)
    assert not model.calls


def test_labels_outlast_another_jury_new_row_numbers_and_a_spreadsheets_ids(file):
    write_labels(file, run_of("PFP", id=None), lambda row: "pass" if row.id == "1" else "fail")
    cases = cases_of("PFP", id=None, seconds=lambda _: 3)[::-1]
    assert labels_of(evaluate(scripted()[0], cases, labels=file)) == ["fail", "fail", "pass"]
    results = run_of("P", id=lambda _: "007")
    file.write_text(write_labels(file, results, lambda _: "pass").read_text().replace("007", "7"))
    assert labels_of(results.with_labels(file)) == ["pass"]


def test_a_label_is_for_one_trial(file):
    results = trials_of("PPP", "FPF")
    write_labels(file, [results[1], results[5]], lambda row: "pass")
    assert labels_of(results.with_labels(file)) == [None, "pass", None, None, None, "pass"]


def test_a_label_never_seeks_out_the_trial_or_the_twin_that_is_as_before(file):
    write_labels(file, trials_of("PP")[:1], lambda row: "pass")
    with pytest.raises(InputError, match="has changed"):
        trials_of("FP").with_labels(file)
    for ids in (None, lambda _: "same"):
        twins = {"id": ids, "input": lambda _: "Why?"}
        write_labels(file, run_of("PP", **twins)[:1], lambda row: "pass")
        with pytest.raises(InputError, match=r"has changed|in the run 2 times"):
            run_of("FP", **twins).with_labels(file)


def test_what_a_task_adds_to_the_metadata_is_part_of_its_output(file):
    def run(sql):
        return evaluate(as_told, cases_of("P"), task=lambda _: {"output": "P", "sql": sql})

    write_labels(file, run("SELECT 1"), lambda row: "pass")
    with pytest.raises(InputError, match="has changed"):
        run("DROP TABLE users").with_labels(file)


def test_a_table_that_cannot_be_checked_gets_a_warning(file, caplog):
    file.write_text("id,label\nc0,pass\n")
    run_of("P").with_labels(file)
    assert "would go unnoticed" in caplog.text


def test_notes_and_unsure_stay_with_the_results_and_can_tip_the_gate(file, tmp_path):
    results = run_of("P" * 80)
    rows = [f"c{at},{'unsure' if at % 2 else 'pass'},note {at}\n" for at in range(80)]
    file.write_text("id,label,note\n" + "".join(rows))
    results.with_labels(file).save(tmp_path / "r.jsonl")
    again = Results.read(tmp_path / "r.jsonl")
    assert (again.unsure, again[1].note, again.corrected.labels) == (40, "note 1", 40)
    assert again.corrected.interval[0] > 0.9
    assert [again.meets(rate, corrected=True) for rate in (0.3, 0.9)] == [True, None]
    again.save(tmp_path / "r.csv")
    assert [results.with_labels(tmp_path / name).unsure for name in ("r.jsonl", "r.csv")] == [
        40,
        40,
    ]
    again.save(tmp_path / "r.html")
    assert "Labelled unsure</b>: note 1" in (tmp_path / "r.html").read_text()


def test_a_task_whose_output_changed_loses_nothing(file, tmp_path):
    write_labels(file, trials_of("PP"), lambda row: "pass")
    assert trials_of("PP", labels=file).labelled == 2
    with pytest.raises(InputError, match="has changed") as refusal:
        trials_of("FF", labels=file, out=tmp_path / "r.jsonl")
    assert refusal.value.results.failed == Results.read(tmp_path / "r.jsonl").failed == 2
    file.write_text("id,label\nc0,pass\n")
    with pytest.raises(InputError, match="doesn't say which output"):
        trials_of("P", labels=file)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ID;Label;Note\r\nc1;Yes;fine\r\n;;\r\n", [None, "pass"]),
        ("id,output,label\nc0, P ,0\n", ["fail", None]),
        ("id,label\nc0,unsure\nc0,pass\n", ["pass", None]),
        ("id,output,label\nc0,F,pass\n", "has changed"),
        ("id,input,output,label\nc0,Question 1?,P,pass\n", "has changed"),
        ("id,label\nc0,pass\nc9,pass\n", "row 3: case 'c9' is not in the run"),
        ("id,label\nc0,pass\nc0,fail\n", "Agree on one"),
        ("id,label\nc0,good\n", "'good' is not a label"),
        ("id,label\nc0,\n", "has no labels"),
        ("input,label\nQuestion 0?,pass\n", "has no id"),
    ],
)
def test_a_table_of_ones_own(file, text, expected):
    file.write_text(text)
    if isinstance(expected, list):
        assert labels_of(run_of("PF").with_labels(file)) == expected
    else:
        with pytest.raises(InputError, match=expected):
            run_of("PF").with_labels(file)


def test_a_bare_id_must_name_one_result(file):
    file.write_text("id,label\nc0,pass\n")
    with pytest.raises(InputError, match="in the run 2 times"):
        trials_of("PF").with_labels(file)


def test_people_may_see_no_difference_where_the_jury_does(file, tmp_path):
    old, new = run_of("F" * 30), run_of("P" * 30)
    files = [
        write_labels(tmp_path / name, run[:25], lambda row: "fail" if row.id > "c2" else "pass")
        for name, run in (("old.csv", old), ("new.csv", new))
    ]
    change = compare(old, new, labels=files)
    assert (change.difference, change.people.difference, change.people.cases) == (1, 0, 25)
    assert "people&#39;s labels on 25 cases don&#39;t confirm that" in change._repr_html_()
    with pytest.raises(InputError, match=r"For old: .* has changed"):
        compare(old, new, labels=files[::-1])


def test_one_runs_labels_never_reach_just_the_unchanged_outputs_of_another(file):
    old, new = run_of("PPF"), run_of("PPP")
    change = compare(old, new, labels=write_labels(file, old, lambda row: "pass"))
    assert (change.old.results.labelled, change.new.results.labelled, change.people) == (3, 0, None)
    file.write_text("id,label\nc2,pass\n")
    with pytest.raises(InputError, match="doesn't say whose outputs"):
        compare(old, new, labels=file)


@pytest.mark.parametrize("source", ["results", "r.jsonl", "bare.jsonl"])
def test_calibration_takes_them_too(file, tmp_path, source):
    results = evaluate(as_told, cases_of("PF" * 15), out=tmp_path / "r.jsonl")
    results.save(tmp_path / "bare.jsonl", cases=False)
    votes = results if source == "results" else tmp_path / source
    write_labels(file, results[:24], lambda row: row.outcome)
    assert calibrate(votes, labels=file).diagnosis.labelled == 24
    write_labels(file, run_of("FP"), lambda row: row.outcome)
    with pytest.raises(InputError, match="has changed"):
        calibrate(votes, labels=file)


def test_the_hashes_that_users_files_hold_never_change(tmp_path):
    (workspace := tmp_path / "tmp").mkdir()
    case = Case(id="a", messages=BOOKING, images=[png()], reference="Booked.", workspace=workspace)
    assert evaluate(lambda case: True, [case])[0].hashes.to_dict() == {
        "has_id": True,
        "input": "h6887ba2c7971bd6f",
        "context": "hf8aa5b264beb1b4e",
        "reference": "h670b15bd88f45641",
        "rubric": None,
        "case": "ha005474cc4d3b16f",
    }
