import json
from pathlib import Path

import pytest
from langchain_core.runnables import ConfigurableField
from markdown_it import MarkdownIt

from jurygraph import Case, InputError, Jury, LLMJudge, Results, compare, evaluate, load
from jurygraph.judges import Contains, Length
from jurygraph.testing import ScriptedModel
from tests.chats import BOOKING
from tests.experiments import as_told, cases_of, run_of, trials_of
from tests.pictures import png
from tests.reports.markup import Page
from tests.reports.runs import ODD, SPELLED, odd_everywhere, saved
from tests.votes import PASS

RELEASED = Path(__file__).parent.parent / "fixtures" / "format-1" / "results.jsonl"


def markdown(compared, tmp_path, **options):
    compared.save(tmp_path / "c.md", **options)
    return (tmp_path / "c.md").read_text()


def test_a_results_file_stands_alone(tmp_path):
    cases = [
        Case(id="talk", messages=BOOKING, images=[png()], label="pass", metadata={"n": [1]}),
        Case(output="", input="\u2028", reference=["a", "b"], context=""),
    ]
    results = evaluate(Length(max=5), cases, out=tmp_path / "r.jsonl")
    again = Results.read(tmp_path / "r.jsonl")
    assert [row.case for row in again] == cases
    assert saved(again, tmp_path / "again.jsonl") == (tmp_path / "r.jsonl").read_text()
    for name in ("bare.jsonl", "bare.csv", "bare.xml"):
        results.save(tmp_path / name, cases=False)
        assert cases[0].output not in (tmp_path / name).read_text()
    assert [row.case for row in Results.read(tmp_path / "bare.jsonl")] == [None, None]
    assert compare(tmp_path / "bare.jsonl", results).cases == 2


def test_a_results_file_names_no_picture_on_the_readers_disk(tmp_path):
    (tmp_path / "private.png").write_bytes(png())
    line = run_of("P")[0].to_line()
    line["case"]["images"] = [str(tmp_path / "private.png")]
    (tmp_path / "r.jsonl").write_text(json.dumps(line))
    with pytest.raises(InputError, match="names no file"):
        Results.read(tmp_path / "r.jsonl")


def test_slices_have_the_runs_figures_and_mean_scores():
    languages = ["de", "de", "en", None]
    cases = cases_of(["P", "PPP", "F", "E"], Language=languages.__getitem__)
    jury = Jury(
        {"told": as_told, "long": lambda case: len(case.output) / 4}, strategy="all_must_pass"
    )
    results = evaluate(jury, cases)
    slices = results.by("language")
    assert {value: (each.total, each.passed) for value, each in slices.items()} == {
        "de": (2, 1),
        "en": (1, 0),
        None: (1, 0),
    }
    assert slices["de"].judges["long"].mean_score == 0.5
    assert slices["de"].judges["told"].mean_score is None
    with pytest.raises(InputError, match="Did you mean 'Language'"):
        results.by("langauge")
    with pytest.raises(InputError, match="don't hold their cases"):
        Results.read(RELEASED).by("language")


def test_cases_are_paired_by_id_whatever_their_order():
    new = evaluate(as_told, cases_of("FPPPF", topic=lambda at: at % 2)[::-1])
    change = compare(run_of("PFFPF"), new)
    assert (change.fixed, change.regressed, change.difference) == (["c2", "c1"], ["c0"], 0.2)
    assert change.judges["as_told"].regressed == ["c0"]
    assert {topic: each.difference for topic, each in change.by("topic").items()} == {0: 0, 1: 0.5}
    assert not any([change.juries_differ, change.changed_cases, change.unjudged, change.people])


@pytest.mark.parametrize(
    "fields", [{}, {"input": lambda _: "Sum it up.", "context": "Document {}".format}]
)
def test_without_ids_they_are_paired_by_input_and_never_by_row(fields, tmp_path):
    run_of("PFF", id=None, **fields).save(tmp_path / "old.jsonl", cases=False)
    new = evaluate(as_told, cases_of("PFP", id=None, **fields)[::-1])
    change = compare(tmp_path / "old.jsonl", new)
    assert (change.cases, change.fixed, change.regressed) == (3, ["1"], [])


def test_a_case_with_trials_counts_once():
    change = compare(trials_of("PPF", "FFF", "PPP"), trials_of("PPP", "FFF", "PEP"))
    assert (change.cases, change.fixed, change.unjudged) == (3, ["c0"], ["c2"])
    assert change.difference == pytest.approx(1 / 9)


def test_every_form_says_what_was_unjudged_or_differs(tmp_path):
    old = run_of("PPPPF")
    cases = cases_of("PEAP") + cases_of("P", id=lambda _: "extra")
    cases[3]["input"] = "An easier one?"
    change = compare(old, evaluate(Jury([as_told, Length(max=9)], strategy="all_must_pass"), cases))
    expected = {"only_old": ["c4"], "only_new": ["extra"], "changed_cases": ["c3"]}
    expected |= {"unjudged": ["c1", "c2"], "changed_judges": ["length"], "cases": 2}
    assert expected.items() <= json.loads(json.dumps(change.summary())).items()
    page = Page(saved(change, tmp_path / "c.html")).text
    for text in (markdown(change, tmp_path), page, Page(change._repr_html_()).text):
        assert "on the 2 of 4 cases that both judged" in text
        assert "2 cases without a pass or fail in a run or a trial (c1, c2)" in text
        assert "differ, in length" in text
        assert "1 case only in old (c4)" in text
        assert "1 case with another input, reference or rubric (c3)" in text


def test_another_strategy_is_another_jury():
    judges, cases = [Contains("P"), Contains("Q"), Length(max=5)], cases_of("P")
    change = compare(
        *(evaluate(Jury(judges, strategy=rule), cases) for rule in ("all_must_pass", "majority"))
    )
    assert (change.juries_differ, change.changed_judges, change.meets(0)) == (True, [], None)


def test_a_comment_in_a_judge_makes_no_other_jury(tmp_path):
    runs = []
    for name, comment in (("one", ""), ("two", "  # why")):
        (folder := tmp_path / name).mkdir()
        (folder / "noted.py").write_text(f"def fine(case):\n    return True{comment}\n")
        (folder / "jury.yaml").write_text("type: python\nfunction: noted:fine\n")
        runs.append(evaluate(load(folder / "jury.yaml"), cases_of("P")))
    assert compare(*runs).meets(0) is True


@pytest.mark.parametrize(
    ("old", "new", "drop", "expected"),
    [
        ("PPPPPPPPPP", "PPPPPPPFFF", 0.3, True),
        ("PPPPPPPPPP", "PPPPPPPFFF", 0.29, False),
        ("PPPPPPPPFF", "PPPPPPPPEE", 0, True),
        ("PPPPPPPPPP", "PPPPPPPPEA", 0.1, None),
        ("PPPPPPPPPP", "PPPPPPFFEE", 0.1, False),
        ("EEEEEEEEPP", "FFFFFFFFPP", 0.1, None),
        ("PPPPPPPPPP", "PP", 0.1, None),
        ("PP", "PFPPPPPPPP", 0.1, False),
        ("PP", "EE", 0.1, None),
    ],
)
def test_no_unjudged_missing_or_added_case_hides_a_drop(old, new, drop, expected):
    assert compare(run_of(old), run_of(new)).meets(drop) is expected


def test_other_questions_under_the_same_ids_pass_no_gate():
    assert compare(run_of("PPPP"), run_of("PPPP", input="Easy {}".format)).meets(0.5) is None


@pytest.mark.parametrize(
    ("change", "expected"), [({"must": "o"}, None), ({"context": "B"}, None), ({"topic": 2}, True)]
)
def test_an_easier_rubric_is_another_case(change, expected):
    def run(**fields):
        case = {"id": "q", "input": "no", "must": "no", "context": "A", "topic": 1} | fields
        return evaluate(lambda case: case.metadata["must"] in case.output, [case], task=str)

    assert compare(run(), run(**change)).meets(0) is expected


def as_released(results, path):
    lines = ({key: row.to_line()[key] for key in ("id", "label", "verdict")} for row in results)
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def test_a_released_baseline_passes_no_gate_on_what_it_cannot_show(tmp_path):
    numbered = as_released(run_of("PP", id=None), tmp_path / "old.jsonl")
    assert [compare(numbered, run_of(new, id=None)).meets(0) for new in ("PP", "PF")] == [
        None,
        False,
    ]
    model = ScriptedModel(PASS).configurable_alternatives(ConfigurableField("llm"))
    results = evaluate(LLMJudge("It is right.", model=model), cases_of("P"))
    assert compare(as_released(results, tmp_path / "old.jsonl"), results).meets(0) is None


def test_an_interrupted_run_is_refused(tmp_path):
    unreached = {"id": "#2", "verdict": {"status": "error"}}
    lines = [run_of("P")[0].to_line(), unreached]
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with pytest.raises(InputError, match="was interrupted"):
        compare(tmp_path / "r.jsonl", run_of("PP"))


@pytest.mark.parametrize("early_stop", [False, True])
def test_a_baseline_that_does_not_name_its_rules_is_counted_again(tmp_path, early_stop):
    def run(strategy):
        judges = [Contains("Q"), Contains("P"), Length(max=5)]
        jury = Jury(judges, strategy=strategy, early_stop=early_stop)
        return evaluate(jury, cases_of(["PQ", "P"]), out=tmp_path / "new.jsonl")

    old = as_released(run("all_must_pass"), tmp_path / "old.jsonl")
    assert compare(old, run("all_must_pass")).meets(0) is True
    assert compare(old, run("majority")).juries_differ
    assert compare(old, tmp_path / "new.jsonl").meets(0) is None


def test_the_finding_owns_up_to_crashes(tmp_path):
    def task(question):
        return "P" if question == "Question 0?" else None

    change = compare(run_of("PPP"), evaluate(as_told, cases_of("PPP"), task=task))
    assert "its task gave no output 2 times" in markdown(change, tmp_path).splitlines()[0]


def test_a_ranking_is_sliced_by_one_run_alone():
    runs = [run_of("PP"), run_of("PF", route=lambda _: "a"), run_of("FF", route=lambda _: "b")]
    assert compare(*runs).by("route") == {"a": {"run 1": 1, "run 2": 0.5, "run 3": 0}}


def test_a_released_file_compares_and_a_changed_seat_shows():
    released = Results.read(RELEASED)
    assert compare(RELEASED, released).difference == 0
    new = evaluate(as_told, [{"id": row.id, "output": "P"} for row in released])
    assert compare(RELEASED, new).juries_differ


def test_several_runs_are_ranked_with_their_ties(tmp_path):
    outcomes = ["P" * 10 + "F" * 30, "P" * 36 + "FFFE", "P" * 34 + "F" * 6]
    ranking = compare(*(run_of(each, topic=lambda at: at // 20) for each in outcomes))
    assert (ranking.order, ranking.cases) == (["run 2", "run 3", "run 1"], 39)
    assert ranking.ties == {"run 2": ["run 3"], "run 3": ["run 2"], "run 1": []}
    assert ranking.p_values["run 2", "run 1"] == pytest.approx(3 * 2 / 2**26)
    assert ranking.by("topic")[0] == {"run 2": 1, "run 3": 1, "run 1": 0.5}
    text = markdown(ranking, tmp_path, by="topic")
    assert "run 2 leads, but can't be told apart from run 3" in text
    assert "1 case that not every run judged (c39)" in text
    assert json.loads(json.dumps(ranking.summary()))["order"] == ranking.order


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"id": lambda _: "same"}, "new: the id 'same' is repeated"),
        ({"id": "other{}".format}, "no case in common, by id"),
        ({"id": None, "input": lambda _: "Why?"}, "cases 1 and 2 have the same input"),
        ({"id": None, "input": None}, "neither an id nor an input"),
    ],
)
def test_what_cannot_be_paired_is_refused(fields, words):
    with pytest.raises(InputError, match=words):
        compare(run_of("PF"), run_of("PF", **fields))


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"output": "P"}', "this is not a result"), ("", "has no results"), ("{", "not valid JSON")],
)
def test_a_wrong_file_is_refused(tmp_path, text, words):
    (tmp_path / "r.jsonl").write_text(text)
    with pytest.raises(InputError, match=words):
        compare(run_of("P"), tmp_path / "r.jsonl")


def test_users_text_stays_text(tmp_path):
    new = odd_everywhere()
    old = evaluate(Jury({ODD: lambda case: True}), [new[0].case])
    change = compare(old, new)
    change.save(tmp_path / "c.html", by=ODD)
    page = Page((tmp_path / "c.html").read_text())
    assert SPELLED in page.text
    assert not {"img", "script"} & set(page.tags)

    name = "a|b\n# `@all` @all #12 [x](http://e.example) <b>"
    change = compare(
        run_of("P", id=lambda _: name), run_of("F", id=lambda _: name, k=lambda _: name)
    )
    tokens = MarkdownIt().enable("table").parse(markdown(change, tmp_path, by="k"))
    parts = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for each in parts for child in each} <= {
        "text",
        "code_inline",
        "text_special",
    }
    assert ["".join(c.content for c in each) for each in parts].count(" ".join(name.split())) == 2
    assert not [c for each in parts for c in each if c.type == "text" and "@all" in c.content]
