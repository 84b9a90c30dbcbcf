"""The files that release 0.2 wrote open whole, and its hashes stay as they are."""

import json
from pathlib import Path

import pytest

from jurygraph import InputError, Policy, Results, compare, evaluate
from tests.release_0_2 import hashes, jobs, policies
from tests.release_0_2.__main__ import main


def read(name):
    return json.loads(Path(name).read_bytes())


def lines(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


@pytest.mark.parametrize("name", ["results.jsonl", "labelled.jsonl", "no-cases.jsonl"])
def test_results_lose_nothing_when_they_are_read_and_saved(name):
    Results.read(name).save("again.jsonl")
    assert jobs.lost(lines(name), lines("again.jsonl")) == []


def test_results_have_their_trials_cases_and_pictures():
    results = Results.read("results.jsonl")
    assert [(row.id, row.trial, row.outcome) for row in results] == [
        ("plain", 1, "fail"),
        ("plain", 2, "fail"),
        ("picture", 1, "pass"),
        ("picture", 2, "pass"),
    ]
    assert jobs.PICTURE in [image.data for image in results[3].case.images]
    assert "In Oslo ☀" in results[3].case.transcript
    assert results.by("retriever")["v2"].total == 2


@pytest.mark.parametrize("name", ["results.jsonl", "no-cases.jsonl"])
def test_results_are_still_a_baseline_for_the_same_jury_and_cases(name, models):
    new = evaluate(jobs.panel(models), jobs.QUESTIONS, task=jobs.app, trials=2)
    change = compare(name, new)
    assert (change.cases, change.changed_cases, change.juries_differ) == (2, [], False)
    assert change.meets(0) is True


def test_labels_still_fit_the_outputs_that_they_are_about(models):
    new = evaluate(jobs.panel(models), jobs.QUESTIONS, task=jobs.app, trials=2)
    for results in (new.with_labels("labels.csv"), Results.read("labelled.jsonl")):
        assert [row.label for row in results] == ["fail", None, "pass", None]
        assert (results[0].note, results.unsure) == ("Wrong city.", 1)


@pytest.mark.parametrize("name", policies.OPTIONS)
def test_a_policy_opens_whole_knows_its_judges_and_rules_as_it_did(name):
    policy = Policy.load(f"policies/{name}.json")
    policy.save("again.json")
    assert jobs.lost(read(f"policies/{name}.json"), read("again.json")) == []
    assert list(policy.required) == ["short"]
    assert policy.by == policies.OPTIONS[name].get("by")
    assert policies.rulings(policy) == read("rulings.json")[name]


@pytest.mark.parametrize("name", ["false-pass", "both-limits"])
def test_a_certificate_of_false_passes_is_still_sealed(name):
    path = Path("policies", f"{name}.json")
    certificate = Policy.load(path).certificate
    assert certificate.certified
    assert certificate.max_false_pass == policies.OPTIONS[name]["max_false_pass"]
    path.write_text(json.dumps(read(path) | {"min_pass_probability": 0.51}))
    with pytest.raises(InputError, match="certif"):
        Policy.load(path)


@pytest.mark.parametrize("kind", [hashes.fingerprints, hashes.stored_keys])
def test_hashes_are_the_released_ones(kind):
    assert kind() == read("hashes.json")[kind.__name__]


def test_fixtures_are_never_written_over():
    before = Path("store.db").read_bytes()
    with pytest.raises(SystemExit, match="exists"):
        main(Path.cwd())
    assert Path("store.db").read_bytes() == before
