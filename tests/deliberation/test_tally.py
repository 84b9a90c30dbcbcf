import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jurygraph import InputError, tally


def juror(choice, confidence=80, grade="B", *, was=None, **fields):
    return {
        "initial_choice": was or choice,
        "initial_confidence": confidence,
        "final_choice": choice,
        "final_confidence": confidence,
        "evidence_grade": grade,
        **fields,
    }


def count(*jurors, chasing_flips=1, **fields):
    return tally({"diversity": "high", "jurors": jurors, **fields}, chasing_flips=chasing_flips)


def test_a_score_is_the_sum_of_confidences_whatever_the_case_or_outer_spaces():
    result = count(
        juror(" redis", "80"), juror("REDIS ", "70%"), juror("sql", 40.5), options=["Redis", "SQL"]
    )
    assert (result.winner, result.final_scores) == ("Redis", {"Redis": 150, "SQL": 40.5})


@pytest.mark.parametrize(
    ("second", "margin", "level"), [(67, 0.33, "MEDIUM"), (90, 0.1, "MEDIUM"), (90.1, 0.099, "LOW")]
)
def test_a_margin_is_exact_and_under_a_tenth_is_a_near_tie(second, margin, level):
    result = count(juror("a", 100), juror("b", second))
    assert (result.margin, result.confidence, result.tie_flag) == (margin, level, level == "LOW")


@pytest.mark.parametrize(
    ("jurors", "options", "winner", "why"),
    [
        ([juror("a", 80, "B"), juror("b", 75, "A")], None, "b", "evidence"),
        (
            [juror("a", was="c", flip_reason="Cost."), juror("b", 78), *[juror("c", 1)] * 2],
            None,
            "b",
            "held it",
        ),
        ([juror("a", rubric_score=3), juror("b", 78, rubric_score=4)], None, "b", "rubric"),
        ([juror("a", 78), juror("b", 80)], None, "b", "higher score"),
        ([juror("a"), juror("b")], ["b", "a"], "b", "order"),
        ([juror("B"), juror("a")], None, "a", "order"),
        ([juror("b", 0, "D")], ["a", "b"], "b", "evidence"),
        ([juror("a", 100, "C"), juror("b", 95, "B"), juror("c", 89, "A")], None, "b", "evidence"),
    ],
)
def test_a_near_tie_is_broken_in_order(jurors, options, winner, why):
    result = count(*jurors, options=options)
    assert (result.winner, result.confidence, result.tie_flag) == (winner, "LOW", True)
    assert why in result.notes[0]


@pytest.mark.parametrize(
    ("jurors", "fields", "caps", "level"),
    [
        ([juror("a")] * 3, {}, [], "HIGH"),
        ([juror("a", grade="C"), juror("a", grade="D")], {}, ["assumed_evidence"], "LOW"),
        ([juror("a", grade=None)], {}, ["thin_evidence"], "MEDIUM"),
        ([*[juror("a")] * 4, juror("b")], {}, [], "HIGH"),
        ([*[juror("a")] * 3, juror("b")], {}, ["dissent"], "MEDIUM"),
        ([juror("a", 50)], {}, [], "HIGH"),
        ([juror("a", 49)], {}, ["unsure_supporters"], "MEDIUM"),
        ([juror("a"), juror("a", lost=True)], {}, ["juror_lost"], "MEDIUM"),
        ([juror("a")] * 2, {"absent": 1}, ["juror_lost"], "MEDIUM"),
        ([juror("a")], {"absent": 2}, ["most_lost"], "LOW"),
        ([juror("a")], {"diversity": " Low"}, [], "MEDIUM"),
        ([juror("a", 49)], {"diversity": "low"}, ["unsure_supporters"], "LOW"),
        ([juror("a", grade="D")], {"diversity": "low"}, ["assumed_evidence"], "LOW"),
    ],
)
def test_each_cap_limits_confidence_and_low_diversity_drops_it(jurors, fields, caps, level):
    result = count(*jurors, **fields)
    assert (result.caps, result.confidence) == (caps, level)
    assert len(result.notes) == len(caps) + ("diversity" in fields)


@pytest.mark.parametrize("reason", [None, "", "  ", "none", "N/A", "n/a.", "-", "No reason given"])
def test_unearned_flips_bring_back_the_blind_votes_with_their_own_grades(reason):
    moved = juror("b", grade="A", was="a", initial_grade="D", flip_reason=reason)
    result = count(moved, juror("a", grade="C"), juror("b"))
    assert (result.winner, result.confidence) == ("a", "LOW")
    assert (result.bandwagon_suspect, result.aggregate_source) == (True, "round1_independent")
    assert "assumed_evidence" in result.caps
    assert (result.initial_scores, result.final_scores) == (
        {"a": 160, "b": 80},
        {"a": 80, "b": 160},
    )
    assert result.notes[0].startswith("SUSPECT")


def test_half_of_the_flips_may_be_unearned():
    flips = [juror("b", was="a", flip_reason=reason) for reason in ("Cost.", "")]
    result = count(*flips, juror("b"))
    assert (result.winner, result.bandwagon_suspect) == ("b", False)
    assert [each.earned for each in result.flips] == [True, False]


def test_flips_that_all_chase_the_majority_are_suspect_from_chasing_flips_up():
    jurors = [juror("a"), juror("a"), juror("a", was="b", flip_reason="Cost.")]
    assert count(*jurors).bandwagon_suspect
    assert count(*jurors, chasing_flips=2).confidence == "HIGH"


@pytest.mark.parametrize(("confidence", "suspect"), [(79, True), (80, False), (81, False)])
def test_a_level_blind_round_has_a_majority_only_by_score(confidence, suspect):
    result = count(juror("a"), juror("a", confidence, was="b", flip_reason="Cost."))
    assert result.bandwagon_suspect is suspect


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[
            ("final_confidence", each)
            for each in (101, -1, "high", True, float("nan"), "1e999", [])
        ],
        ("initial_confidence", None),
        ("initial_choice", "c"),
        ("final_choice", " "),
        ("final_choice", ["a"]),
        ("evidence_grade", "E"),
        ("initial_grade", 4),
        ("rubric_score", "good"),
        ("flip_reason", 3),
        ("lost", "no"),
    ],
)
def test_a_bad_field_is_named_with_its_juror(field, value):
    with pytest.raises(InputError, match=rf"^Juror 2 \(Kim\): {field} "):
        count(juror("a"), {**juror("a", name="Kim"), field: value}, options=["a", "b"])


@pytest.mark.parametrize("field", ["final_grade", "grade", "Evidence Grade"])
def test_a_grade_under_another_name_is_not_counted_as_a_c(field):
    fields = {**juror("a"), field: "A"}
    del fields["evidence_grade"]
    with pytest.raises(InputError, match=rf"Juror 1: '{field}'.*Did you mean evidence_grade"):
        count(fields)


def test_votes_may_carry_chasing_flips_and_the_argument_overrides_it():
    jurors = [juror("a"), juror("a"), juror("a", was="b", flip_reason="Cost.")]
    votes = {"diversity": "high", "jurors": jurors, "chasing_flips": 2}
    assert not tally(votes).bandwagon_suspect
    assert tally(votes, chasing_flips=1).bandwagon_suspect
    with pytest.raises(InputError, match="chasing_flips must be"):
        tally({**votes, "chasing_flips": 0})


def test_notes_may_stay_in_a_file_but_a_misspelt_field_is_refused():
    assert count(juror("a", persona="cook", notes="…")).winner == "a"
    with pytest.raises(InputError, match=r"Juror 1: 'initial_grad'.*Did you mean initial_grade"):
        count(juror("a", initial_grad="A"))


@pytest.mark.parametrize(
    ("votes", "message"),
    [
        ([], "Expected an object"),
        ({"diversity": "low", "jurors": []}, "jurors must be a list"),
        ({"diversity": "low", "jurors": ["a"]}, "Juror 1: expected an object"),
        ({"jurors": [juror("a")]}, "diversity .* is missing"),
        ({"diversity": "low", "jurors": [juror("a")], "options": ["a", "A"]}, "twice"),
        ({"diversity": "low", "jurors": [juror("a")] * 1001}, "1 to 1000"),
    ],
)
def test_bad_input_says_what_is_wrong(votes, message):
    with pytest.raises(InputError, match=message):
        tally(votes)


choices = st.sampled_from(["a", "A ", "b", "B", "c"])
confidences = st.sampled_from([0, 0.1, 0.2, 0.3, 45, 50, "80", "80%", 100]) | st.floats(0, 100)
grades = st.sampled_from([*"ABCD", None])
jurors = st.fixed_dictionaries(
    {
        "initial_choice": choices,
        "initial_confidence": confidences,
        "final_choice": choices,
        "final_confidence": confidences,
        "evidence_grade": grades,
        "initial_grade": grades,
        "flip_reason": st.sampled_from(["", "n/a", "Cost."]),
        "rubric_score": st.sampled_from([None, 1, 3.5, 5]),
    }
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(jurors, min_size=1, max_size=7), st.sampled_from([None, ["c", "b", "a"]]), st.data()
)
def test_there_is_always_one_supported_winner_whatever_the_order(panel, options, data):
    result = count(*panel, options=options)
    shuffled = count(*data.draw(st.permutations(panel)), options=options)
    assert result.model_dump(exclude={"flips"}) == shuffled.model_dump(exclude={"flips"})
    counted = "initial_choice" if result.bandwagon_suspect else "final_choice"
    assert result.winner.lower() in {each[counted].strip().lower() for each in panel}
    scores = result.initial_scores if result.bandwagon_suspect else result.final_scores
    assert scores[result.winner] >= 0.8999 * max(scores.values())
    assert result.confidence == "LOW" or not (result.tie_flag or result.bandwagon_suspect)
