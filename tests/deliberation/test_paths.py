"""Each way that a deliberation can go."""

import threading
from typing import ClassVar

import pytest

from jurygraph import Decision, Deliberation, Incomplete, InputError, SetupError
from jurygraph.deliberation import LENSES, PERSONAS
from tests.deliberation.panels import (
    DOWN,
    GIVEN,
    JURORS,
    asked,
    flip,
    panel,
    prompts,
    replier,
    two_models,
)
from tests.servers import Fault


def decide(*script, size=None, **foreman):
    return Deliberation(two_models(*script, **foreman), size=size).decide("Which?", **GIVEN)


def test_a_stable_panel_costs_nine_calls_and_gives_a_whole_decision():
    model = panel("AAB")
    decision = Deliberation(model).decide("Which one should we take?")
    assert (decision.choice, decision.confidence, decision.record.rounds) == ("A", "MEDIUM", 1)
    assert decision.usage.calls == len(model.calls) == 9
    assert (decision.question, decision.next_step) == ("A or B?", "Order it.")
    assert decision.record.frame.asked == "Which one should we take?"
    assert Decision.of(decision.to_dict()) == decision


def test_a_given_frame_and_panel_cost_no_call():
    model = panel()
    decision = Deliberation(model, jurors=JURORS).decide("Which?", **GIVEN)
    assert decision.usage.calls == len(model.calls) == 7
    assert [(each.persona, each.role) for each in decision.record.jurors] == list(
        zip(JURORS, ["proponent", "skeptic", "integrator"], strict=True)
    )


def test_the_jurors_of_a_round_run_at_once():
    together = threading.Barrier(3, timeout=10)

    def meet(prompt):
        together.wait()
        return {"choice": "A"}

    decision = decide([meet] * 3, {seat: [meet] for seat in (1, 2, 3)})
    assert decision.confidence == "HIGH"


def test_an_earned_flip_that_leaves_a_split_brings_a_second_round_and_never_a_third():
    decision = decide("AAB", {1: [flip("B")], 2: [{}, flip("B")], 3: [{}, flip("A")]})
    assert (decision.record.rounds, decision.usage.calls, decision.choice) == (2, 11, "B")
    first = decision.record.jurors[0].responses[0]
    assert first.earned
    assert first.cited in ("Point one of seat2.", "Point one of seat3.")
    assert decision.record.tally.aggregate_source == "final"


@pytest.mark.parametrize(
    ("blind", "later"),
    [
        ("ABB", {2: [flip("A")], 3: [flip("A")]}),  # no longer split
        ("AAABB", {1: [flip("B")]}),  # under a third
        ("AAB", {1: [flip("B")], 3: [flip("A", cites="none")]}),  # one flip unearned
    ],
)
def test_otherwise_one_round_is_all(blind, later):
    assert decide(blind, later, size=len(blind)).record.rounds == 1


@pytest.mark.parametrize(
    ("change", "earned"),
    [
        ({"cites": "Argument 2B"}, True),
        ({"cites": ["9z", "2a"]}, True),
        ({"cites": "“point two of seat3”"}, True),
        ({"cites": "Position 1, 1b: on the cost"}, True),
        ({"cites": "the one on cost (2a)"}, True),
        ({"cites": "I was moved by 2a"}, True),
        ({"cites": 'Another wrote "Point two of seat3", and rightly.'}, True),
        ({"cites": "The benchmark on 1B rows."}, False),
        ({"cites": "1B-row benchmark"}, False),
        ({"cites": "It is a market of $2b."}, False),
        ({"reason": "No reason provided."}, False),
        ({"cites": "3a"}, False),
        ({"cites": "1c"}, False),
        ({"cites": "Position 1"}, False),
        ({"cites": "Point one of seat1."}, False),
        ({"cites": "The benchmark that Position 2 ran."}, False),
        ({"reason": "n/a"}, False),
    ],
)
def test_a_flip_is_earned_by_a_reason_and_an_argument_that_another_really_made(change, earned):
    decision = decide("AAB", {1: [flip("B", **change)]})
    assert decision.record.tally.flips[0].earned is earned
    assert decision.choice == ("B" if earned else "A")


def test_a_bandwagon_falls_back_to_the_blind_vote_and_is_worded_from_it():
    models = two_models("AAB", {3: [flip("A")]})
    decision = Deliberation(models).decide("Which?", **GIVEN)
    assert (decision.choice, decision.confidence) == ("A", "LOW")
    assert "blind votes were counted" in decision.caveats[0]
    assert "Choice: B" in prompts("verdict", *models)[0][1]
    spared = Deliberation(two_models("AAB", {3: [flip("A")]}), chasing_flips=2)
    assert spared.decide("Which?", **GIVEN).confidence == "HIGH"


def test_a_near_tie_goes_to_the_better_evidence():
    unsure = [{"confidence": 41, "grade": "C"}]
    decision = decide("AAB", {1: unsure, 2: unsure})
    assert (decision.choice, decision.confidence, decision.record.tally.tie_flag) == (
        "B",
        "LOW",
        True,
    )


@pytest.mark.parametrize(
    ("last", "cap", "level"),
    [
        ({"grade": "D"}, "assumed_evidence", "LOW"),
        ({"grade": "c"}, "thin_evidence", "MEDIUM"),
        ({"confidence": "40%"}, "unsure_supporters", "MEDIUM"),
    ],
)
def test_caps_follow_the_last_round(last, cap, level):
    decision = decide("AAA", {seat: [last] for seat in (1, 2, 3)})
    assert (decision.record.tally.caps, decision.confidence) == ([cap], level)


@pytest.mark.parametrize(
    ("blind", "jurors", "diversity"),
    [
        ("AAA", None, "low"),
        ("AAAAB", None, "low"),
        ("AAB", None, "medium"),
        ("AAB", ["cook"] * 3, "low"),
    ],
)
def test_one_model_is_little_diversity(blind, jurors, diversity):
    decision = Deliberation(panel(blind), size=len(blind), jurors=jurors).decide("Which?", **GIVEN)
    assert decision.record.tally.diversity == diversity
    assert any("independence was low" in each for each in decision.caveats) == (diversity == "low")


@pytest.mark.parametrize(("doubters", "confidence"), [(1, "HIGH"), (2, "PIVOT")])
def test_a_question_that_most_call_misframed_is_a_pivot_with_a_choice(doubters, confidence):
    doubt = {"choice": "B", "misframed": True, "better_question": "Do we need either?"}
    decision = decide([doubt] * doubters + ["B"] * (3 - doubters))
    assert (decision.choice, decision.confidence) == ("B", confidence)
    assert decision.better_question == ("Do we need either?" if doubters == 2 else None)


@pytest.mark.parametrize("better", ["", "N/A", "which?"])
def test_calling_the_question_misframed_takes_a_better_one(better):
    doubt = {"choice": "B", "misframed": True, "better_question": better}
    assert decide([doubt] * 3).confidence == "HIGH"


def test_a_juror_lost_in_the_blind_round_is_reported_and_not_asked_again():
    models = two_models(["A", "A", DOWN])
    decision = Deliberation(models).decide("Which?", **GIVEN)
    assert (decision.confidence, decision.record.tally.caps) == ("MEDIUM", ["juror_lost"])
    assert "gave no opinion" in decision.caveats[-1]
    assert "the line went dead" in decision.caveats[-1]
    assert ("deliberate", 3) not in asked(*models)


def test_a_juror_lost_in_deliberation_keeps_its_blind_vote():
    decision = decide("AAB", {3: [DOWN]})
    assert decision.record.tally.final_scores == {"A": 160, "B": 80}
    assert "juror_lost" in decision.record.tally.caps


def test_one_opinion_is_enough_for_a_decision_at_low():
    decision = decide([DOWN, "B", "what?!"])
    assert (decision.choice, decision.confidence, decision.record.rounds) == ("B", "LOW", 0)
    assert decision.usage.calls == 5  # the two unreadable replies were paid for


def test_no_opinion_at_all_is_an_error_with_the_cause():
    with pytest.raises(Incomplete, match=r"Every juror was lost.*the line went dead"):
        decide([DOWN] * 3)


@pytest.mark.parametrize(
    "bad",
    [
        {"choice": "it depends"},
        {"choice": None},
        {"confidence": 120},
        {"confidence": 0.8},
        {"grade": "A+"},
        {"scores": [4]},
        {"scores": [4, 6]},
        {"arguments": ["Only one."]},
    ],
)
def test_an_opinion_that_cannot_be_counted_is_asked_for_again(bad):
    replies = iter([{"choice": "A", **bad}, {"choice": " b."}])
    models = two_models(["A", lambda prompt: next(replies), "A"])
    decision = Deliberation(models).decide("Which?", **GIVEN)
    assert decision.record.jurors[1].opinion.choice == "B"
    assert f'"{next(iter(bad))}"' in models[1].calls[1][-1].text


def test_the_model_that_words_the_verdict_cannot_change_it():
    assert decide("BBB", verdict={"choice": "A", "confidence": "LOW"}).choice == "B"


@pytest.mark.parametrize("fault", [DOWN, "No.", SetupError("no quota")])
def test_if_wording_fails_the_decision_is_built_from_the_opinions(fault):
    decision = decide("AAB", {2: [{"confidence": 60}]}, verdict=fault)
    assert decision.reasons[:2] == ["Point one of seat1.", "Point one of seat2."]
    assert (len(decision.reasons), decision.dissent) == (5, "Point one of seat3.")
    assert decision.riskiest_assumption == "Hunch of seat2."
    assert "Trigger of seat2." in decision.test
    assert "jurors' own words" in decision.caveats[-1]


def test_the_jurors_own_words_reach_the_user_unmasked_and_without_fillers():
    said = {"choice": "B", "arguments": ["It needs no specialist.", "It is cheap."]}
    later = {1: [flip("B", reason="n/a")], 2: [flip("B")]}
    reasons = decide(["A", "A", said], later, verdict=DOWN).reasons
    assert "It needs no specialist." in reasons
    assert "n/a" not in reasons


@pytest.mark.parametrize(
    ("options", "said", "leading"), [([], "", "accept"), (["No", "Yes"], "No", "reject")]
)
def test_a_claim_gets_accept_and_reject(options, said, leading):
    model = panel([{"choice": "reject"}] * 3, frame={"options": options, "leading": said})
    frame = Deliberation(model).decide("The plan is sound.").record.frame
    assert (frame.options, frame.leading) == (["accept", "reject"], leading)


def test_options_that_are_not_texts_are_never_taken_for_a_claim():
    frames = iter([{"options": [{"name": "three"}, {"name": "five"}]}, {"options": [3, 5]}])
    model = panel([{"choice": 5}] * 3, frame=lambda prompt: next(frames))
    decision = Deliberation(model).decide("How many replicas?")
    assert (decision.record.frame.options, decision.choice) == (["3", "5"], "5")


def test_a_rubric_of_one_criterion_said_twice_is_filled_up():
    frame = Deliberation(panel(frame={"rubric": ["Cost", "cost"]})).decide("Which?").record.frame
    assert frame.rubric == ["Cost", "benefit", "risk"]


def test_given_options_stand_whatever_the_foreman_says():
    model = panel(frame={"options": ["X", "Y"], "leading": "b"})
    frame = Deliberation(model).decide("Which?", options=["A", "B"]).record.frame
    assert (frame.options, frame.leading, frame.rubric) == (["A", "B"], "B", ["cost", "speed"])


def test_a_failed_foreman_is_replaced_by_the_next_model_or_else_by_defaults():
    relieved = Deliberation([panel(frame=DOWN), panel(name="other")]).decide("Which?")
    assert (relieved.question, relieved.caveats) == ("A or B?", [])
    alone = Deliberation(panel(frame=DOWN, panel=DOWN))
    decision = alone.decide("Which?", options=["A", "B"])
    assert [each[:14] for each in decision.caveats[-2:]] == ["A general rubr", "A standard pan"]
    with pytest.raises(Incomplete, match="wasn't framed"):
        alone.decide("Which?")


@pytest.mark.parametrize(
    ("proposal", "size"),
    [
        ({"personas": ["Statistician"] * 9, "lenses": ["x"] * 9, "concerns": ["cost"] * 9}, 3),
        ({"personas": list(PERSONAS), "high_stakes": True}, 5),
        ({"personas": 7, "lenses": None, "concerns": {"a": 1}, "high_stakes": "true"}, 5),
    ],
)
def test_the_foremans_panel_is_mended_in_code(proposal, size):
    jurors = decide("AAAAA", panel=proposal).record.jurors
    assert [each.role for each in jurors] == [
        *["proponent", "skeptic", "integrator", "specialist", "specialist"][:size]
    ]
    assert len({each.persona for each in jurors} & PERSONAS.keys()) == size
    assert len({each.lens for each in jurors} & LENSES.keys()) == size
    assert len({each.concern for each in jurors}) == size
    assert [each.model for each in jurors[:3]] == ["acme:owl-9", "zed/yak-2", "acme:owl-9"]


def test_catalogues_can_be_replaced_and_extended():
    model = panel(panel={"personas": ["baker"], "lenses": ["inversion"]})
    personas = dict.fromkeys(["cook", "baker", "waiter"], "taste")
    lenses = {**LENSES, "inversion": "Ask how to fail on purpose."}
    decision = Deliberation(model, size=3, personas=personas, lenses=lenses).decide("Which?")
    assert [each.persona for each in decision.record.jurors] == ["baker", "cook", "waiter"]
    assert "fail on purpose" in dict(prompts("blind", model))[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 7}, "size must be 3, 4 or 5"),
        ({"models": []}, "1 to 5 models"),
        ({"models": ["a:b"] * 4, "size": 3}, "3 jurors take 1 to 3 models"),
        ({"jurors": ["cook"] * 6}, "3 to 5 jurors"),
        ({"jurors": JURORS, "size": 5}, "Leave size out"),
        ({"jurors": [*JURORS, {"persona": "cook", "lens": "redteam"}]}, "juror 4.*'red-team'"),
        ({"jurors": [*JURORS, {"role": "skeptic"}]}, "Juror 4's persona"),
        ({"personas": {"cook": "taste"}}, "5 jurors need one each"),
        ({"chasing_flips": 0}, "chasing_flips"),
    ],
)
def test_a_bad_set_up_is_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        Deliberation(**{"models": panel(), **options})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"question": " "}, "isn't blank"),
        ({"options": ["A"]}, "2 to 12"),
        ({"options": "AB"}, "list of texts"),
        ({"options": ["A", "a "]}, "twice"),
        ({"evidence": [b"bytes"]}, "must be a string"),
        ({"evidence": {1: "One.", "1": "Another."}}, "same name"),
        ({"evidence": "x" * 4_000_001}, "too long"),
    ],
)
def test_a_bad_question_is_refused_before_any_call(given, message):
    model = panel()
    with pytest.raises(InputError, match=message):
        Deliberation(model).decide(**{"question": "Which?", **given})
    assert not model.calls


TOO_LONG = RuntimeError("This exceeds the context length.")


@pytest.mark.parametrize(
    "script", [{"frame": TOO_LONG}, {"panel": TOO_LONG}, {"blind": ["A", TOO_LONG, "A"]}]
)
def test_evidence_too_long_for_any_of_the_models_is_an_error_and_is_never_cut(script):
    with pytest.raises(InputError, match=r"too long for .* nothing was cut"):
        Deliberation(two_models(**script)).decide("Which?", options=["A", "B"], evidence="…")


def test_a_hosted_model_gets_strict_schemas_without_bounds(server):
    reply = replier()
    server.script(lambda request: reply(request.body["messages"][1]["content"]))
    assert Deliberation(server.chat("openai")).decide("Which?").choice == "A"
    schemas = [str(request.body["response_format"]) for request in server.requests]
    assert len(schemas) == 9
    assert not any(word in each for each in schemas for word in ("'max", "'min"))


def test_the_embedded_model_seats_three_whatever_it_thinks_of_the_stakes():
    model = panel("AAAAA", panel={"high_stakes": True})

    class Embedded(type(model)):
        is_embedded: ClassVar[bool] = True

        def prepare(self):
            """There is nothing to download."""

    assert len(Deliberation(Embedded(model.replies)).decide("Which?").record.jurors) == 3


def test_a_bad_key_stops_the_run_and_names_who_met_it(server):
    server.script(Fault(401))
    with pytest.raises(SetupError, match=r"Juror 2: .* refused the API key"):
        Deliberation([panel(), server.chat("openai")]).decide("Which?")
