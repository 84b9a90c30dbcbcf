"""Evidence for one juror alone, and checked quotations."""

import pytest

from jurygraph import Case, Decision, Deliberation, InputError, Paused, SetupError, Store, tally
from jurygraph.reports.decision import markdown
from tests.deliberation.panels import GIVEN, JURORS, citing, flip, panel, phase_of, prompts

FACT = "A lost 7% of the writes"
EVIDENCE = {"notes": "A is free to run.", "logs": f"In the load test, {FACT}. Host: kestrel."}
HOLDER = [*JURORS[:2], {"persona": "on-call lead", "evidence": ["logs"]}]
KNOWS = {"choice": "B", "grade": "A", "quotes": [FACT]}


def decide(model, jurors=HOLDER, evidence=EVIDENCE, **options):
    return Deliberation(model, jurors=jurors, **options).decide(
        "Which?", evidence=evidence, **GIVEN
    )


def test_no_prompt_but_its_holders_has_private_evidence_after_a_question_back_or_a_resume(tmp_path):
    turns = iter([SetupError("no quota"), {"choice": "A"}])
    vague = {"ambiguous": True, "ask": "For what?", "reading": "For the app."}
    model = panel(["A", lambda prompt: next(turns), "A"], frame=vague)
    jury, kept = Deliberation(model, jurors=HOLDER), {"store": tmp_path / "db"}
    with pytest.raises(Paused) as paused:
        jury.decide("Which?", evidence=EVIDENCE, run_id="r", **kept)
    with pytest.raises(SetupError):
        jury.resume("r", {paused.value.questions[0].id: "Tests."}, **kept)
    decision = jury.resume("r", **kept)
    assert decision.record.jurors[2].evidence == decision.record.frame.private == ["logs"]
    for call in model.calls:
        text = "\n".join(message.text for message in call)
        assert ("kestrel" in text) == ("logs" in text) == (phase_of(text)[1] == 3)
        assert EVIDENCE["notes"] in text


@pytest.mark.parametrize("blind", ["AA", "AB"])
def test_a_fact_that_one_juror_alone_holds_turns_the_decision_and_is_not_suspect(blind):
    model = panel([*blind, KNOWS], {1: [citing(FACT, "B")], 2: [citing(FACT, "B")]})
    decision = decide(model)
    counted = decision.record.tally
    assert (decision.choice, decision.confidence, counted.bandwagon_suspect) == ("B", "HIGH", False)
    assert decision.record.jurors[0].responses[0].new_quote == FACT
    assert tally(decision.record.votes) == counted
    seen = dict(prompts("deliberate", model))[1]
    assert f"c. From logs: {FACT}" in seen
    assert "kestrel" not in seen
    assert Decision.of(decision.to_dict()) == decision


def test_quoting_what_another_juror_found_earns_a_flip_with_no_label():
    quoting = {"choice": "B", "reason": "", "quotes": ["lost 7% of the writes"]}
    decision = decide(panel(["A", "B", KNOWS], {1: [quoting]}))
    assert decision.record.jurors[0].responses[0].quotes[0].source == "logs"
    assert [each.earned for each in decision.record.tally.flips] == [True]
    assert not decision.record.tally.bandwagon_suspect


@pytest.mark.parametrize(
    ("jurors", "response"),
    [
        (JURORS, citing(FACT, "B")),  # it had that evidence all along
        (HOLDER, citing("Point one", "B")),
        (HOLDER, {"choice": "B", "reason": "They agree.", "steelman": f'They say "{FACT}".'}),
        (HOLDER, {"choice": "B", "reason": "They agree.", "quotes": ["writes"]}),
        (HOLDER, {"choice": "B", "reason": "They agree.", "quotes": ["Host: kestrel is down"]}),
    ],
)
def test_joining_the_majority_for_anything_but_news_is_still_suspect(jurors, response):
    decision = decide(panel(["A", "B", KNOWS], {1: [response]}), jurors)
    assert decision.record.tally.bandwagon_suspect


@pytest.mark.parametrize(
    "invents",
    [
        {"quotes": ["B lost none of the writes"]},
        {"quotes": [{"text": "B lost none of the writes", "source": "logs"}]},
        {"quotes": [], "assumptions": ['The logs say "B lost none of the writes".']},
        {
            "arguments": [
                "Checked quotation 1c. From logs: B lost none of the writes",
                "It is safe.",
            ]
        },
        {"arguments": ['The test says "B lost none of the writes".', "It is safe."]},
        {
            "arguments": [
                "It's in the test: 'B lost none of the writes', it's clear.",
                "It is safe.",
            ]
        },
        {"arguments": ["The test says “B lost none of the writes”.", "It is safe."]},
    ],
)
def test_an_invented_quotation_gets_a_d_for_good_is_named_and_moves_nobody(invents):
    moved = [citing("of seat3" if "quotes" in invents else "It is safe", "B")]
    model = panel(["A", "A", {"choice": "B", "grade": "A", **invents}], {1: moved, 2: moved})
    decision = decide(model, JURORS)
    assert [stance.grade for stance in decision.record.jurors[2].stances] == ["D", "D"]
    (caveat,) = [each for each in decision.caveats if "none of its sources" in each]
    assert caveat.startswith("Juror 3")
    assert "B lost none of the writes" in caveat
    assert [each.earned for each in decision.record.tally.flips] == [False, False]
    assert (decision.choice, decision.confidence) == ("A", "LOW")
    assert "(invented)" in markdown(decision).replace("\\", "")
    assert "(invented)" in decision._repr_html_()


def test_a_quotation_that_is_invented_in_deliberation_is_caught_too():
    decision = decide(panel("AAB", {3: [{"rebuttal": 'It says "B is twice as fast".'}]}))
    assert [stance.grade for stance in decision.record.jurors[2].stances] == ["B", "D"]


TEXT = """\
The **old** cluster lost 17% of its writes,
and the margin was -3.5 points. It isn\u2019t unsafe.
// retries stop
// after max_pool_size >= 20
数据库在测试中丢失了写入
It is _not_ <b>cheap</b> -- see [the bill](https://example.com/bill) for Z\\u00fcrich.
"""


@pytest.mark.parametrize(
    ("quote", "is_there"),
    [
        ("the old cluster lost 17% of its writes and the margin", True),
        ("\u22123.5 points. It isn't unsafe!", True),
        ("The old cluster … of its writes", True),
        ("retries stop after max_pool_size >= 20", True),
        ("测试中丢失了", True),
        ("It is not cheap \u2014 see the bill for Zürich", True),
        ("[t]he old cluster . . . writes", True),
        ('"lost 17% of its writes" (piece 1)', True),
        ("[piece 1] lost 17% of its writes", True),
        ('evidence_1: "lost 17% of its writes"', True),
        ("notes.md:1: lost 17% of its writes", True),
        ("line 1: lost 17% of its writes", True),
        ("The new one: lost 17% of its writes", False),
        ("the margin … lost 17%", False),
        ("7% of its writes", False),
        ("the margin was 3.5 points", False),
        ("5 points", False),
        ("points. It is", False),
        ("safe", False),
        ("pool_size >= 20", False),
        ("max_pool_size <= 20", False),
        ("max_pool_size >= 2", False),
        ("The old cluster … lost nothing", False),
        ("测试中没有丢失", False),
    ],
)
def test_the_words_must_be_there_however_they_are_spaced(quote, is_there):
    decision = decide(panel([{"choice": "A", "quotes": [quote]}, "A", "A"]), JURORS, TEXT, rounds=0)
    opinion = decision.record.jurors[0].opinion
    assert opinion.quotes
    assert all(each.source == "piece 1" for each in opinion.quotes) == is_there
    assert opinion.grade == ("B" if is_there else "D")


def test_to_repeat_the_question_an_argument_or_a_name_is_no_invention():
    asked = "Should we move the orders this year?"
    said = {
        "choice": "A",
        "arguments": [f'"{asked}" Yes.', 'The "quick fix" of the users\' ideas.'],
    }
    model = panel([said, "A", "A"], {1: [{"steelman": 'One says "Point one of seat2".'}]})
    decision = Deliberation(model, jurors=JURORS).decide(asked, evidence=EVIDENCE, **GIVEN)
    assert [(each.grade, each.quotes) for each in decision.record.jurors[0].stances] == [
        ("B", [])
    ] * 2


def test_a_juror_cannot_quote_evidence_that_it_was_not_given():
    decision = decide(panel([KNOWS, "A", "A"]), rounds=0)
    assert decision.record.jurors[0].opinion.quotes[0].source is None


def test_a_plain_judge_is_not_asked_to_quote_and_may_suggest_words():
    said = {"choice": "fail", "arguments": ['It should say "we are very sorry".', "It is curt."]}
    model = panel([said] * 3)
    judgment = Deliberation(model, jurors=JURORS).as_judge("It is kind.").vote({"output": "No."})
    assert judgment.metadata["decision"]["record"]["jurors"][0]["opinion"]["grade"] == "B"
    assert not any("quot" in call[1].text for call in model.calls)


def test_a_judges_juror_can_have_a_field_of_the_case_to_itself():
    model = panel(["pass", "pass", "pass"])
    jurors = [*JURORS[:2], {"persona": "examiner", "evidence": "reference"}]
    judge = Deliberation(model, jurors=jurors).as_judge("It is true.")
    assert judge.vote(Case(output="Paris.", reference="Lutetia")).passed
    assert [seat for seat, prompt in prompts("blind", model) if "Lutetia" in prompt] == [3]
    assert judge.vote(Case(output="Paris.")).error.kind == "missing_field"
    with pytest.raises(InputError, match="'logs'"):
        Deliberation(model, jurors=HOLDER).as_judge("It is true.")


def test_a_misspelt_claim_is_refused_before_any_call_or_record(tmp_path):
    model = panel()
    jury = Deliberation(model, jurors=HOLDER)
    with pytest.raises(InputError, match=r"Juror 3 .*'logs'.*\('log'\)"):
        jury.decide("Which?", evidence={"log": "Secret."}, store=tmp_path / "db")
    with pytest.raises(InputError, match="Juror 3"):
        jury.compile().invoke({"question": "Which?"})
    with pytest.raises(InputError, match="list of names"):
        Deliberation(model, jurors=[*JURORS, {"persona": "cook", "evidence": {"logs": "Text."}}])
    with Store(tmp_path / "db") as store:
        assert (model.calls, store.runs()) == ([], [])


def test_a_panel_with_no_skeptic_gets_a_caveat():
    agreeable = [{"persona": each, "role": "proponent"} for each in JURORS]
    assert any("no skeptic" in each for each in decide(panel(), agreeable).caveats)
    assert not any("no skeptic" in each for each in decide(panel(), JURORS).caveats)


def test_one_informed_flip_does_not_excuse_another_that_only_follows():
    later = {1: [citing(FACT, "B")], 2: [flip("B", cites="Point one of seat4.")]}
    decision = decide(panel(["A", "A", KNOWS, "B", "B"], later), [*HOLDER, "diver", "editor"])
    assert decision.record.tally.bandwagon_suspect


@pytest.mark.parametrize(
    ("quote", "shown"),
    [
        ("A … lost none", "A lost 7%. B lost none"),
        ("SAFE to deploy", "not safe to deploy"),
        ("compliant with the law", "non-compliant with the law"),
        ("It is error", "It is error-free"),
        ("api_key=abcdefgh12345678", "api_key=***"),
    ],
)
def test_the_others_are_shown_the_sources_own_words_and_no_secret(quote, shown):
    text = "A lost 7%. B lost none, is not safe to deploy, and non-compliant with the law. "
    text += "It is error-free. api_key=abcdefgh12345678"
    model = panel(["A", "A", {"choice": "B", "quotes": [quote]}])
    decide(model, evidence={"logs": text})
    assert f"From logs: {shown}\n" in dict(prompts("deliberate", model))[1]


@pytest.mark.parametrize(
    "argument",
    [
        'The "we can always migrate later" plan is costly.',
        'Nothing in the notes says "B is twice as fast".',
        'We should run "make load test now" first.',
        'A 27" screen is as good as a 32" one.',
        "Since the '90s it has run our customers' systems.",
    ],
)
def test_quotation_marks_that_claim_no_source_are_no_invention(argument):
    decision = decide(panel([{"choice": "A", "arguments": [argument, "Fine."]}, "A", "A"]))
    assert decision.record.jurors[0].opinion.grade == "B"


def test_a_quotation_of_the_side_that_a_juror_leaves_excuses_no_bandwagon():
    caves = {"choice": "A", "reason": f"Although {FACT}, I go along.", "quotes": [FACT]}
    model = panel(["A", "B", KNOWS, "A", "A"], {2: [caves]})
    assert decide(model, [*HOLDER, "diver", "editor"]).record.tally.bandwagon_suspect


def test_a_judges_pictures_are_not_quoted_from_nor_shown_in_a_private_conversation():
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    talk = [{"role": "user", "content": [picture]}, {"role": "assistant", "content": "A sign."}]
    model = panel([{"choice": "pass", "quotes": ["Keep off the grass"]}] * 3)

    def vote(field):
        jurors = [*JURORS[:2], {"persona": "examiner", "evidence": field}]
        judge = Deliberation(model, jurors=jurors).as_judge("True.", sees=["messages", "reference"])
        return judge.vote(Case(messages=talk, reference="A sign."))

    assert "invented" not in vote("reference").reasoning
    assert vote("conversation").error.kind == "no_vision"
