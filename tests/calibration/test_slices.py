import json
import random
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from jurygraph import Case, InputError, Judgment, Jury, Policy, evaluate
from tests.recorded import accuracy, as_case, quickly, readers, simulate, write
from tests.votes import run

JUDGES = ["a", "b"]


def sliced(cases, seed=0):
    """Topic 1 mostly passes and topic 2 mostly fails, which two weak judges can't see."""
    draw, rows = random.Random(seed), []
    for number in range(cases):
        topic = 1 + number % 2
        label = draw.random() < (0.9 if topic == 1 else 0.1)
        said = {judge: "pass" if label == (draw.random() < 0.7) else "fail" for judge in JUDGES}
        rows.append({"label": "pass" if label else "fail", "topic": topic, **said})
    return rows


@cache
def fitted(**limits):
    return quickly(sliced(300), by="topic", **limits)


def vote(policy, **metadata):
    case = Case(output="…", metadata={"a": "pass", "b": "pass"} | metadata)
    return Jury(readers(JUDGES), strategy=policy).vote(case)


def test_slices_that_differ_get_intercepts_that_help_on_new_cases():
    policy = fitted()
    assert policy.intercepts["1"] > 1 > -1 > policy.intercepts["2"]
    assert accuracy(policy.replay(sliced(500, seed=1))) > 0.85
    assert "supports an intercept for each topic" in " ".join(policy.diagnosis.advice)


def test_slices_that_are_alike_get_none_and_the_advice_says_so():
    plain = simulate(200)
    rows = [row | {"topic": f"topic {number % 4}"} for number, row in enumerate(plain)]
    policy = quickly(rows, by="topic")
    assert policy.id == quickly(plain).id
    assert "doesn't support an intercept for each topic" in " ".join(policy.diagnosis.advice)
    assert policy.replay(rows) == policy.replay(plain)


@pytest.mark.parametrize("limits", [{}, {"max_error": 0.1}, {"max_false_pass": 0.15}])
def test_a_jury_does_what_replay_says(limits, way):
    rows, policy = sliced(6, seed=2), fitted(**limits)
    rows[0]["topic"], rows[1]["topic"] = 3, None
    jury = Jury(readers(JUDGES), strategy=policy)
    for row, replayed in zip(rows, policy.replay(rows), strict=True):
        live = run(way, jury, "vote", as_case(row))
        assert (live.status, live.score) == (replayed.status, replayed.score)
        assert (live.skipped, live.metadata["slice"]) == (
            replayed.skipped,
            replayed.metadata["slice"],
        )


def test_a_verdict_shows_its_slice():
    verdict, intercept = vote(fitted(), topic=2), fitted().intercepts["2"]
    assert verdict.metadata["slice"] == {"by": "topic", "value": "2", "intercept": intercept}
    assert "topic '2'" in verdict.reasoning


@pytest.mark.parametrize("given", [{"topic": "1"}, {"topic": 1.0}, {"Topic": " 1.0 "}])
def test_a_slice_is_the_same_however_a_file_spells_it(given):
    assert vote(fitted(), **given).score == vote(fitted(), topic=1).score


@pytest.mark.parametrize("given", [{}, {"topic": ""}, {"topic": "new"}])
def test_an_unknown_slice_gets_no_intercept_and_no_certified_decision(given):
    verdict = vote(fitted(), **given)
    assert verdict.metadata["slice"]["intercept"] is None
    assert vote(fitted(), topic=2).score < verdict.score < vote(fitted(), topic=1).score
    for limits in ({"max_error": 0.1}, {"max_false_pass": 0.15}):
        assert vote(fitted(**limits), topic=1).passed
        verdict = vote(fitted(**limits), **given)
        assert (verdict.status, verdict.skipped) == ("abstain", JUDGES)
        assert "not certified" in verdict.reasoning


def test_a_certificate_counts_no_case_outside_its_slices_as_decided():
    rows = [row | {"topic": None} if n % 5 == 0 else row for n, row in enumerate(sliced(300))]
    policy = quickly(rows, 0.3, by="topic")
    assert policy.by
    assert policy.measured.coverage == 0.8
    assert policy.certificate.decided < 0.9 * policy.certificate.tested
    assert "60 of the labelled cases" in " ".join(policy.diagnosis.advice)


def test_every_source_of_votes_gives_the_same_intercepts(tmp_path):
    rows = sliced(40)
    results = evaluate(Jury(readers(JUDGES)), map(as_case, rows))
    results.save(tmp_path / "results.jsonl")
    flat = pd.DataFrame(row.flat() for row in results).assign(topic=[r["topic"] for r in rows])
    table = write(tmp_path / "votes.csv", rows)
    policy = quickly(rows, by="topic")
    scores = [verdict.score for verdict in policy.replay(rows)]
    assert policy.intercepts.keys() == {"1", "2"}
    for source in (results, tmp_path / "results.jsonl", flat, table, pd.DataFrame(rows)):
        assert quickly(source, by="metadata.Topic").intercepts == policy.intercepts
        assert [verdict.score for verdict in policy.replay(source)] == scores


@pytest.mark.parametrize("name", ["results.jsonl", "results.csv"])
def test_results_without_their_cases_cannot_be_sliced(name, tmp_path):
    evaluate(Jury(readers(JUDGES)), map(as_case, sliced(2))).save(tmp_path / name, cases=False)
    for use in (fitted().replay, lambda path: quickly(path, by="topic")):
        with pytest.raises(InputError, match="don't hold their cases' metadata"):
            use(tmp_path / name)


def test_a_replay_of_a_table_without_the_column_warns(caplog):
    fitted().replay([{"a": "pass", "b": "pass"}])
    assert "No row has a 'topic'" in caplog.text


def test_a_misspelt_column_is_named_and_not_the_one_that_was_meant():
    with pytest.raises(InputError, match=r"column for by.*'topci'. Did you mean 'topic'"):
        quickly([row | {"topic": "news"} for row in sliced(30)], by="topci")


def test_slicing_by_a_judges_column_warns():
    assert (
        "'a' reads as votes"
        in quickly(simulate(10, skills={"a": 1, "b": 1}), by="a").diagnosis.advice[0]
    )
    assert "reads as votes" not in " ".join(fitted().diagnosis.advice)


def test_a_judge_named_slice_is_not_dropped_for_a_bad_cell():
    rows = simulate(10, skills={"slice": 1, "b": 1})
    rows[7]["slice"] = "pas"
    with pytest.raises(InputError, match="Row 8: 'pas' under 'slice' is not a vote"):
        quickly(rows)


def test_the_advice_gives_the_true_reason_for_having_no_intercepts():
    rare = [row | {"topic": f"topic {number}"} for number, row in enumerate(sliced(30))]
    assert "No topic has 5 labels" in " ".join(quickly(rare, by="topic").diagnosis.advice)
    uneven = simulate(300, skills={"ace": 1.0, "fair": 0.75, "other": 0.75}, shared=0.6)
    led = [row | {"topic": f"topic {number % 2}"} for number, row in enumerate(uneven)]
    assert "vote of ace alone did best" in " ".join(quickly(led, by="topic").diagnosis.advice)


@pytest.mark.parametrize(
    ("saved", "live", "same"),
    [
        ("0.50", 0.5, True),
        ("1.00", 1, True),
        ("100", "1E2", True),
        ("hard", "Hard", True),
        ("Hard", "hard", True),
        ("10", 1, False),
        ("1" * 40, "1" * 39 + "2", False),
    ],
)
def test_a_slice_matches_whatever_its_case_or_number_format(saved, live, same):
    policy = Policy.of(fitted().to_dict() | {"intercepts": {saved: -2.0}})
    assert vote(policy, topic=live).metadata["slice"]["intercept"] == (-2 if same else None)


def test_a_jury_logs_an_unknown_slice_once(caplog):
    jury = Jury(readers(JUDGES), strategy=fitted())
    for topic in (1, "new", "new"):
        jury.vote(as_case({"a": "pass", "b": "pass", "topic": topic}))
    assert caplog.text.count("outside its slices") == caplog.text.count("topic 'new'") == 1


@pytest.mark.parametrize("limits", [{"max_error": 0.1}, {"max_false_pass": 0.15}])
def test_a_sliced_policy_is_another_judge_without_its_certificate(limits):
    bare = Policy.of(fitted(**limits).to_dict() | {"certificate": None})
    juries = [Jury(readers(JUDGES), strategy=policy) for policy in (bare, fitted(**limits))]
    assert juries[0].fingerprint() != juries[1].fingerprint()


@pytest.mark.parametrize("by", ["topics", "label"])
def test_a_column_that_holds_no_slices_is_refused_with_those_that_might(by):
    with pytest.raises(InputError, match=r"No case has a value.*a and b"):
        quickly(simulate(30, skills={"a": 1, "b": 1}), by=by)


def test_without_by_a_slice_column_is_left_out_unless_it_holds_votes():
    rows = simulate(24)
    named = [row | {"slice": "news" if number else "1"} for number, row in enumerate(rows)]
    policy = quickly(named)
    assert policy == quickly(rows)
    assert "by='slice' (--by) would use it" in " ".join(policy.diagnosis.advice)
    assert "slice" in quickly([row | {"slice": row["ace"]} for row in rows]).seats
    with pytest.raises(InputError, match="name it with by="):
        quickly([row | {"topic": "news"} for row in rows])


@pytest.mark.parametrize(
    "edit",
    [
        lambda p: p["intercepts"].update({"2": 5.0}),
        lambda p: p["intercepts"].update(new=0.0),
        lambda p: p.update(by="language"),
        lambda p: [each.update(name="b" if each["name"] == "a" else "a") for each in p["judges"]],
        lambda p: p.update(by=None, intercepts={}),
        lambda p: p.update(min_pass_probability=None),
        lambda p: p["certificate"].update(max_false_pass=0.01),
    ],
)
def test_the_seal_covers_slices_and_the_limit_on_false_passes(edit, tmp_path):
    policy, path = fitted(max_false_pass=0.15), tmp_path / "policy.json"
    policy.save(path)
    assert Policy.load(path) == policy
    edit(fields := json.loads(path.read_text()))
    with pytest.raises(InputError, match="edited after it was certified"):
        Policy.of(fields)


def test_reports_list_the_intercepts_and_keep_a_slices_name_as_text():
    policy = Policy.of(fitted().to_dict() | {"intercepts": {"<i>news": 1.5}})
    assert "<i>news +1.50" in " ".join(str(policy).split())
    assert "<td>&lt;i&gt;news</td><td>+1.50</td>" in policy._repr_html_()


def test_rules_that_were_not_told_the_case_pass_nothing_under_a_certificate():
    policy = fitted(max_error=0.1)
    rules = Jury(readers(JUDGES), strategy=policy).voting_procedure
    votes = {judge: Judgment(judge=judge, status="pass") for judge in JUDGES}
    assert rules.verdict("", votes).status == "abstain"
    assert {each.verdict("", votes).passed for each in rules.variants()} == {True, False}


def test_a_plan_knows_that_a_certified_policy_decides_its_own_slices(cli):
    fitted(max_error=0.2).save("policy.json")
    model = {"type": "llm", "criteria": "It is right."}
    jury = {"type": "jury", "judges": dict.fromkeys(JUDGES, model), "stop_on": "sure"}
    jury["strategy"] = {"type": "policy", "path": "policy.json"}
    costly = {"type": "repeat", "times": 9, "judge": model}
    Path("jury.json").write_text(json.dumps({"type": "cascade", "stages": [jury, costly]}))
    calls = json.loads(cli("plan", "jury.json", "--model", "ollama:m", "--json")[1])["calls"]
    assert calls["fewest"] <= len(JUDGES)
