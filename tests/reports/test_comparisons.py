"""Wins, losses and ties, wherever a run's figures are given."""

import json

import pytest
from rich.console import Console

from jurygraph import Cascade, Jury, PairwiseJudge, Results, Stage, compare, evaluate
from jurygraph.judges import Length
from jurygraph.reports.terminal import results_view
from jurygraph.testing import ScriptedModel
from tests.votes import Fixed, prefers

CASES = [
    {"output": "Paris", "reference": "Lyon", "set": "a"},
    {"output": "Paris!", "reference": "Nice", "set": "a"},
    {"output": "Lyon", "reference": "Paris", "set": "a"},
    {"output": "Nice", "reference": "Lyon", "set": "b"},
    {"output": "Metz", "reference": "Metz", "set": "b"},
    {"output": "Marseille", "set": "b"},
]
LINE = "2 wins, 1 loss, 2 ties, 1 not compared. Win rate 60.0%, with ties as half."


def judge(graded=True, answer="Paris"):
    model = ScriptedModel(prefers(answer, "clearly" if graded else ""))
    return PairwiseJudge(model=model, graded=graded)


def counts(figures):
    return figures.wins, figures.losses, figures.ties


def printed(results):
    console = Console(width=200)
    with console.capture() as captured:
        console.print(results_view(results, "set", results.by("set")))
    return captured.get()


@pytest.mark.parametrize(
    "jury",
    [
        judge,
        lambda: judge(graded=False),
        lambda: Cascade([Length(max=6), judge()]),
        lambda: Jury.second_opinion(
            models=[ScriptedModel(prefers("Paris", "slightly"), model_name=n) for n in "ab"],
            pairwise=True,
        ),
    ],
)
def test_a_pairwise_run_reports_wins_losses_and_ties_also_from_its_file(jury, tmp_path):
    evaluate(jury(), CASES, out=tmp_path / "results.jsonl").save(tmp_path / "report.html")
    results = Results.read(tmp_path / "results.jsonl")
    assert [results.summary()[key] for key in ("wins", "losses", "ties")] == [2, 1, 2]
    assert [counts(each) for each in results.by("set").values()] == [(2, 1, 0), (0, 0, 2)]
    assert "2 wins, 1 loss, 2 ties" in repr(results)
    assert f"Against the reference: {LINE}" in printed(results)
    assert LINE in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "jury",
    [
        lambda: Jury([Length(min=6), judge()], strategy="all_must_pass"),
        lambda: Jury([Length(min=6), judge()], veto=["pairwise"]),
        lambda: Cascade([judge(), Length(min=6)]),
        lambda: Cascade([Stage(judge(), stop_on="sure"), Length(min=6)]),
    ],
)
def test_what_else_a_jury_checks_changes_no_comparison(jury):
    assert counts(evaluate(jury(), CASES[:5])) == (2, 1, 2)


def test_a_tie_counts_in_the_mean_score_and_leaves_no_gate_open():
    results = evaluate(judge(), CASES[:5])
    assert (results.mean_score, results.meets(0.4), results.meets(0.5)) == (0.6, True, False)


def test_an_even_split_is_a_tie_and_errors_are_none():
    assert counts(evaluate(Jury([judge(), judge(answer="Lyon")]), CASES[:1])) == (0, 0, 1)
    broken = PairwiseJudge(model=ScriptedModel("?"))
    assert counts(evaluate(Jury([judge(), broken], on_error="abstain"), CASES[:1])) == (0, 0, 0)


def test_results_from_before_outcomes_were_recorded_are_counted_too(tmp_path):
    evaluate(judge(graded=False), CASES[:4], out=(file := tmp_path / "results.jsonl"))
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    for row in rows:
        del row["verdict"]["individual"][0]["metadata"]["comparison"]
    file.write_text("\n".join(map(json.dumps, rows)))
    assert counts(Results.read(file)) == (2, 1, 1)


def test_a_tie_beside_seats_without_a_ruling_leaves_the_gate_open():
    tying, broken = judge(answer="Metz"), PairwiseJudge(model=ScriptedModel("?"))
    short = Jury([tying, broken, broken], on_error="abstain")
    for jury in (short, Cascade([short]), Jury([short, short, tying])):
        results = evaluate(jury, CASES[:1])
        assert (counts(results), results.meets(0.5)) == ((0, 0, 0), None)
    assert evaluate(Jury([tying, Fixed("A"), Fixed("A")]), CASES[:1]).meets(0.5) is None
    settled = evaluate(Jury([tying, tying, broken]), CASES[:1])
    assert (counts(settled), settled.meets(0.5)) == ((0, 0, 1), False)


@pytest.mark.parametrize("graded", [False, True])
def test_between_runs_a_tie_counts_as_not_passed(graded, tmp_path):
    jury = Jury([judge(graded)])

    def run(wins):
        outputs = ["Paris"] * wins + ["Nice"] * (4 - wins)
        cases = [{"id": at, "output": each, "reference": "Lyon"} for at, each in enumerate(outputs)]
        return evaluate(jury, cases)

    old, new = run(3), run(1)
    assert compare(old, old).meets(0) is True
    change = compare(old, new)
    assert (change.meets(0.49), change.meets(0.5)) == (False, True)
    assert (change.old_rate, change.new_rate, change.unjudged) == (0.75, 0.25, [])
    assert change.regressed == change.judges["pairwise"].regressed == ["1", "2"]
    assert list(compare(old, new, run(0)).pass_rates.values()) == [0.75, 0.25, 0]
    change.save(tmp_path / "change.md")
    assert "pass → tie" in (tmp_path / "change.md").read_text()
