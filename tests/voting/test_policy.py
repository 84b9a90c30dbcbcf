import json
import pickle
import subprocess
import sys

import pytest

from jurygraph import Cascade, InputError, Jury, Policy, Stage, calibrate, evaluate, load
from tests.recorded import SKILLS, Reader, as_case, fitted, readers, simulate
from tests.votes import Fixed, run

CLEAR = dict.fromkeys(SKILLS, "pass") | {"liar": "fail"}


def vote(policy, **changes):
    return Jury(readers(), strategy=policy).vote(as_case(CLEAR | changes))


@pytest.mark.parametrize("max_error", [None, 0.08])
def test_a_jury_does_what_replay_says_and_calls_no_other_judge(max_error, way):
    rows, judges = simulate(8, seed=2), readers(reversed(SKILLS))
    rows[0]["ace"], rows[1]["ace"] = "error", "abstain"
    jury = Jury(judges, strategy=fitted(max_error))
    live = [run(way, jury, "vote", as_case(row)) for row in rows]
    for verdict, replayed in zip(live, fitted(max_error).replay(rows), strict=True):
        assert (verdict.status, verdict.score) == (replayed.status, replayed.score)
        assert set(verdict.skipped) == set(replayed.skipped)
    for name, judge in judges.items():
        assert len(judge.seen) == sum(name not in verdict.skipped for verdict in live)
    assert any(verdict.skipped for verdict in live)


def test_an_ancestor_reads_the_probability_without_more_judges_being_called():
    judges, alone = readers(), vote(fitted())
    outer = Jury([Jury(judges, strategy=fitted())], strategy="weighted_average")
    assert outer.vote(as_case(CLEAR)).score == alone.score
    assert [name for name, judge in judges.items() if not judge.seen] == alone.skipped != []


def test_a_cascade_passes_on_only_what_the_policy_abstains_from():
    rows, policy, person = simulate(10, seed=3), fitted(0.08), Fixed("P")
    gate = Cascade([Stage(Jury(readers(), strategy=policy), stop_on="sure"), person])
    evaluate(gate, map(as_case, rows))
    doubts = [v.metadata["id"] for v in policy.replay(rows) if v.status == "abstain"]
    assert sorted(case.id for case in person.seen) == doubts
    assert 0 < len(doubts) < len(rows)


@pytest.mark.parametrize("missing", ["error", "abstain"])
def test_others_stand_in_for_a_judge_that_errs_or_abstains(missing):
    verdict = vote(fitted(), ace=missing)
    assert (verdict.status, verdict.degraded) == ("pass", missing == "error")
    assert len(verdict.individual) > len(vote(fitted()).individual)


def test_an_outage_is_an_error_rather_than_a_guess_from_the_base_rate():
    down = dict.fromkeys(SKILLS, "error")
    for votes in (down, down | {"coin": "pass"}):
        verdict = vote(fitted(), **votes)
        assert (verdict.status, verdict.score, verdict.error.kind) == ("error", None, "exception")
    assert vote(fitted(), **dict.fromkeys(SKILLS, "abstain")).status == "abstain"


@pytest.mark.parametrize(
    "option", [{"weights": {"ace": 2}}, {"quorum": 2}, {"veto": "ace"}, {"on_error": "pass"}]
)
def test_options_that_a_policy_replaces_are_refused(option):
    with pytest.raises(InputError, match=f"takes no {next(iter(option))}"):
        Jury(readers(), strategy=fitted(), **option)


def test_a_jury_with_other_judges_is_refused():
    with pytest.raises(InputError, match="needs 'ace'"):
        Jury(readers(list(SKILLS)[1:]), strategy=fitted())
    with pytest.raises(InputError, match="fitted without 'new'"):
        Jury(readers([*SKILLS, "new"]), strategy=fitted())


def test_a_judge_that_changed_since_the_fit_is_refused_live_and_in_replay():
    seats = {name: judge.fingerprint() for name, judge in readers().items()}
    policy, changed = Policy.of(fitted().to_dict() | {"seats": seats}), {"ace": Reader("good")}
    assert vote(policy).passed
    with pytest.raises(InputError, match="'ace' changed since the policy was fitted"):
        Jury(readers() | changed, strategy=policy)
    with pytest.raises(InputError, match="'ace' changed"):
        policy.replay([Jury(readers() | changed).vote(as_case(CLEAR))])


def test_another_policy_makes_another_jury():
    juries = [Jury(readers(), strategy=fitted(max_error)) for max_error in (None, None, 0.08)]
    assert len({jury.fingerprint() for jury in juries}) == 2


def test_a_policy_that_was_never_fitted_is_neither_seated_nor_saved(tmp_path):
    policy = calibrate(simulate(10))
    with pytest.raises(InputError, match="Label more cases"):
        Jury(readers(), strategy=policy)
    with pytest.raises(InputError, match="Label more cases"):
        policy.save(tmp_path / "policy.json")


def test_replay_needs_no_labels_and_never_guesses_a_vote_that_was_not_recorded():
    full, partial = fitted().replay([CLEAR, CLEAR | {"ace": "skipped"}])
    assert full.passed
    assert (partial.status, partial.error.kind) == ("error", "not_recorded")


@pytest.fixture
def saved(tmp_path):
    fitted(0.08).save(tmp_path / "policy.json")
    return tmp_path / "policy.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_policy_comes_back_the_same(saved, encoding):
    saved.write_text(saved.read_text(), encoding=encoding)
    assert Policy.load(saved) == fitted(0.08) == pickle.loads(pickle.dumps(fitted(0.08)))


def test_a_saved_policy_runs_and_shows_itself_without_numpy(saved):
    script = f"""
import sys
sys.modules.update(numpy=None, scipy=None, sklearn=None)
import jurygraph
policy = jurygraph.Policy.load({str(saved)!r})
jury = jurygraph.Jury({{n: lambda case, n=n: n != "liar" for n in policy.seats}}, strategy=policy)
print(jury.vote({{"output": ""}}).status, policy.replay([{CLEAR}])[0].status, policy)
jurygraph.calibrate([])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("pass pass Certified at 90%")
    assert "The extra 'calibrate' is needed" in done.stderr


def test_a_jury_file_names_a_policy_beside_it(saved):
    judges = [{"type": "length", "name": name, "max": 5 - 4 * (name == "liar")} for name in SKILLS]
    strategy = {"type": "policy", "path": "policy.json"}
    file = saved.with_name("jury.json")
    file.write_text(json.dumps({"type": "jury", "strategy": strategy, "judges": judges}))
    assert load(file).vote({"output": "abc"}).score == vote(fitted(0.08)).score


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: p.update(format=2, more=1), "policy.json has format 2.*reads format 1"),
        (lambda p: p.pop("format"), "is not a policy"),
        (lambda p: p.update(min_probability=0.5), "edited after it was certified"),
        (lambda p: p["certificate"].update(max_error=0.01), "edited after it was certified"),
        (lambda p: p["certificate"].update(confidence=0.99), "edited after it was certified"),
        (lambda p: p["judges"][0].update(weight=9), "edited after it was certified"),
        (lambda p: p["judges"][0].update(weight=float("nan")), "judges.0.weight"),
        (lambda p: p["judges"][0].update(covariance=[0]), "not positive definite"),
        (lambda p: p["judges"].pop(0), "needs 1 covariances"),
        (lambda p: p["seats"].clear(), "must be in seats"),
    ],
)
def test_a_damaged_or_newer_policy_is_refused(saved, edit, message):
    fields = json.loads(saved.read_text())
    edit(fields)
    saved.write_text(json.dumps(fields))
    with pytest.raises(InputError, match=message):
        Policy.load(saved)


@pytest.mark.parametrize("text", ["", "id,label", "[" * 100_000, " " * 1_000_001], ids=len)
def test_a_file_that_is_no_policy_is_refused(saved, text):
    saved.write_text(text)
    with pytest.raises(InputError, match="is not a policy"):
        Policy.load(saved)
