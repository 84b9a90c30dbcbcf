"""Wins, losses and ties, wherever a run's figures are given."""

import json

import pytest
from rich.console import Console

from jurygraph import Cascade, Jury, PairwiseJudge, Results, evaluate
from jurygraph.judges import Length
from jurygraph.reports.terminal import results_view
from jurygraph.testing import ScriptedModel
from tests.votes import prefers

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


def test_a_jury_that_also_checks_other_things_reports_its_pairwise_seat():
    results = evaluate(Jury([Length(min=5), judge()], strategy="all_must_pass"), CASES)
    assert (counts(results), results.win_rate) == ((0, 0, 0), None)
    assert f"Against the reference, by pairwise: {LINE}" in printed(results)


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
