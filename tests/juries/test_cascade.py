import pytest

from jurygraph import Cascade, InputError, Jury, Stage
from tests.votes import CASE, STATUS, Fixed, run, scripted, seats


@pytest.mark.parametrize("vote", "FAE")
def test_a_gate_that_does_not_pass_costs_no_model_call(vote, way):
    judge, model = scripted()
    gate = Jury(seats(f"P {vote}"), strategy="all_must_pass")
    verdict = run(way, Cascade({"gate": gate, "panel": Jury([judge])}), "vote", CASE)
    assert (verdict.status, verdict.decided_by) == (STATUS[vote], "gate")
    assert (verdict.skipped, model.calls) == (["panel"], [])


@pytest.mark.parametrize(("stop_on", "ends"), [("fail", "FAE"), ("pass", "P"), ("sure", "PF")])
def test_each_stop_rule_ends_the_run_on_its_own_votes(stop_on, ends):
    def ended(vote):
        return Cascade([Stage(Fixed(vote), stop_on=stop_on), Fixed("P")]).vote(CASE).skipped

    assert "".join(filter(ended, "PFAE")) == ends


@pytest.mark.parametrize("early_stop", [False, True])
@pytest.mark.parametrize("votes", ["P P P", "F F F", "P P F", "P P A", "P P E"])
def test_a_jury_is_sure_only_when_every_seat_agrees(votes, early_stop):
    panel = Jury(seats(votes), early_stop=early_stop)
    verdict = Cascade({"panel": Stage(panel, stop_on="sure"), "judge": Fixed("F")}).vote(CASE)
    assert verdict.decided_by == ("panel" if votes in ("P P P", "F F F") else "judge")


def test_a_sure_stage_stops_early_once_there_is_doubt():
    panel = Jury(seats("P F P P P P P"), early_stop=True)
    verdict = Cascade([Stage(panel, stop_on="sure"), Fixed("F")]).vote(CASE)
    assert verdict.individual[0].skipped == ["f", "g"]


def test_an_error_that_was_passed_over_leaves_the_verdict_degraded():
    verdict = Cascade([Stage(Fixed("E"), stop_on="sure"), Fixed(".8")]).vote(CASE)
    assert (verdict.status, verdict.score, verdict.degraded) == ("pass", 0.8, True)


def test_an_unknown_stop_rule_is_refused():
    with pytest.raises(InputError, match="fail, pass, sure"):
        Stage(Fixed("P"), stop_on="error")
