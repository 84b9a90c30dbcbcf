"""What the classifier is asked, and what its answers come to. A function stands in for it."""

from concurrent.futures import Future

import pytest

from jurygraph import Cascade, Case, InputError, Stage
from jurygraph.judges import Entailment
from tests.pictures import png
from tests.votes import Fixed, run

CONTEXT = "We open at nine. We close at five."


class Classifier:
    """It believes any claim, but for the words in `doubts`."""

    def __init__(self):
        self.pairs, self.doubts = [], {"moon": 0.01, "perhaps": 0.6, "endless": None}

    def score(self, pairs):
        self.pairs += pairs
        chances = [Future() for _ in pairs]
        for (_, claim), chance in zip(pairs, chances, strict=True):
            chance.set_result(next((s for w, s in self.doubts.items() if w in claim), 0.99))
        return chances

    @property
    def claims(self):
        return [claim for _, claim in self.pairs]


@pytest.fixture(autouse=True)
def model(monkeypatch):
    stand_in = Classifier()
    monkeypatch.setattr("jurygraph.models.local.classifier.load", lambda name: stand_in)
    return stand_in


def vote(output, context=CONTEXT, **fields):
    return Entailment().vote(Case(output=output, context=context, **fields))


def test_the_least_supported_sentence_gives_the_score_and_is_named(way):
    case = Case(
        context=CONTEXT, output="We open at nine. We deliver to the moon. We close at five."
    )
    judgment = run(way, Entailment(), "vote", case)
    assert (judgment.status, judgment.score, judgment.usage.calls) == ("fail", 0.01, 0)
    assert judgment.metadata == {"sentence": "We deliver to the moon."}
    assert '"We deliver to the moon."' in judgment.reasoning


@pytest.mark.parametrize(
    ("word", "status", "asked"), [("nine", "pass", 0), ("moon", "fail", 0), ("perhaps", "fail", 1)]
)
def test_only_cases_between_the_thresholds_reach_the_model_behind_it(word, status, asked):
    behind = Fixed("F")
    clear = Stage(Entailment(threshold=0.95, fail_below=0.05), stop_on="sure")
    verdict = Cascade([clear, behind]).vote(Case(context=CONTEXT, output=f"We open at {word}."))
    assert (verdict.status, len(behind.seen)) == (status, asked)


@pytest.mark.parametrize(
    "options", [{"threshold": 0}, {"threshold": 95}, {"fail_below": 0.6}, {"model": " "}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Entailment(**options)


def test_each_option_changes_the_fingerprint():
    options = [{}, {"threshold": 0.6}, {"fail_below": 0.1}, {"model": "some/other"}]
    assert len({Entailment(**each).fingerprint() for each in options}) == 4


@pytest.mark.parametrize("output", ["", " …", "👍", "Hi Sam! Thanks.", "Sorry, I don't know."])
def test_an_output_without_a_claim_is_neither_passed_nor_failed(model, output):
    assert (vote(output).status, model.pairs) == ("abstain", [])


DOUBTFUL = [
    "Did you know that parking is free?",
    "Parking is free " * 4,
    " ".join(f"Word{number}" for number in range(81)),
    "停车是免费的 而且 很方便。",
    "The list is endless.",
]


@pytest.mark.parametrize("sentence", DOUBTFUL, ids=lambda text: text[:12])
def test_what_cannot_be_checked_stops_a_pass_but_not_a_fail(sentence):
    unsure = vote(f"We open at nine.\n{sentence}")
    assert (unsure.status, unsure.score) == ("abstain", None)
    assert sentence[:12] in unsure.reasoning
    assert vote(f"We deliver to the moon.\n{sentence}").status == "fail"


@pytest.mark.parametrize("answer", ["Yes.", "$8", "In Paris.", "No, it is not open."])
@pytest.mark.parametrize("question", [None, "Well? " * 60], ids=["none", "long"])
def test_a_bare_answer_without_its_question_does_not_pass(answer, question):
    assert vote(answer, input=question).status == "abstain"


@pytest.mark.parametrize(
    "answer",
    ["Yes.", "$8", "The price is $8.", "No, we are open on all days of the week.",
     "You can send it back to us on any day."],
)  # fmt: skip
def test_an_answer_that_leans_on_its_question_is_checked_with_it(model, answer):
    vote(f"Hello! {answer}", input="How much?")
    assert model.claims[0] == f'The answer to "How much?" is: {answer}'
    # What the input says is no evidence: one check at least does without it.
    assert any(passage == CONTEXT and answer in claim for passage, claim in model.pairs)


@pytest.mark.parametrize(
    ("question", "is_given"),
    [("How do I return my hat?", True), ("It's free, right?", False), ("Why is it free?", False)],
)
def test_only_a_question_that_cannot_state_the_answer_is_added_to_the_context(
    model, question, is_given
):
    vote("You can return it for free.", input=question)
    assert any(question in passage for passage, _ in model.pairs) == is_given


@pytest.mark.parametrize(
    ("output", "claims"),
    [
        ("Dr. Lee of the U.S. Navy paid $1.50. Then we all left the old shop.",
         ["Dr. Lee of the U.S. Navy paid $1.50.", "Then we all left the old shop."]),
        ("We open\nat nine.", ["We open at nine."]),
        ("The Pro plan is new. It costs $5.",
         ["The Pro plan is new.", "The Pro plan is new. It costs $5.", "It costs $5."]),
        ("We don't ship to:\n1. the Canary Islands\n2. Saint Kitts\n\n"
         "Our shop in the old town is new.",
         ["We don't ship to: the Canary Islands", "We don't ship to: Saint Kitts",
          "Our shop in the old town is new."]),
        ("## Pro plan\nStorage is **free**.", ["Pro plan: Storage is free."]),
        ("We open at nine.\n# Parking is free",
         ["We open at nine.", "We open at nine. Parking is free", "Parking is free"]),
        ("We open at nine. [1] Our shop in town closes at five.[2][3]",
         ["We open at nine.", "Our shop in town closes at five."]),
        ("Thanks, parking is free.", ["Thanks, parking is free."]),
        ("Hi Sam, we open at nine.\n\nBest regards,\nAlex", ["we open at nine."]),
        ("Here is what I found:\n- We open at nine.\nFeel free to ask!", ["We open at nine."]),
        ("Sure! We open at nine.", ["We open at nine."]),
        ("The result is 2**3 or ab**12.", ["The result is 2**3 or ab**12."]),
        ("We open at 9 a.m. Monday to Dec. 24.", ["We open at 9 a.m. Monday to Dec. 24."]),
        ("No-shows are charged $20.", ["No-shows are charged $20."]),
        ("Basic costs $10 a month, Pro costs $20 a month, and Max costs $30 a month.",
         ["Basic costs $10 a month, Pro costs $20 a month, and Max costs $30 a month."]),
        ("Our rating:\n★★★★☆", ["Our rating: 4 stars"]),
        ("Parking is free:\nThanks!", ["Parking is free:"]),
    ],
)  # fmt: skip
def test_all_that_an_output_says_is_checked(model, output, claims):
    vote(output)
    assert model.claims == claims


@pytest.mark.parametrize(
    ("output", "claim"),
    [
        ("1. **Basic**\n   - Costs $9\n2. **Pro**\n   - Costs $5", "Pro: Costs $5"),
        ("1. Basic\n- Costs $9\n2. Pro\n- Costs $5", "Pro: Costs $5"),
        ("## Basic\nWe like it. The limit is 5 GB.", "Basic: The limit is 5 GB."),
        ("## Basic\n**Price**\n$9\n\n**Storage**\n5 GB", "Basic: Storage: 5 GB"),
        ("Not covered:\n\nFloods at home\nTheft from a car", "Not covered: Theft from a car"),
        ("Basic:\n  limits:\n    Seats: 3\nPro:\n  Price: 20", "Pro: Price: 20"),
        ("Basic includes:\n\n**Support**\n- By phone", "Basic includes: Support: By phone"),
        ("Basic plan\n- Costs $8\nPro plan\n- Costs $9", "Pro plan: Costs $9"),
        ("Change in sales:\n- 5% in May", "Change in sales: - 5% in May"),
        ("Pro is new. The price of the plan is $8.", "Pro is new. The price of the plan is $8."),
        ("Basic has 5 GB. The price is $30.", "Basic has 5 GB. The price is $30."),
        ("Pro is new. It has:\n- Wifi\n- A pool", "Pro is new. It has: A pool"),
    ],
)
def test_a_claim_keeps_its_subject(model, output, claim):
    vote(output)
    assert claim in model.claims


@pytest.mark.parametrize(
    ("output", "question", "claim"),
    [("Sure! Our returns desk is open all week.", "Can I return it?", "Sure!"),
     ("40. The seats are all listed in the booking.", "How many?", "40.")],
)  # fmt: skip
def test_what_may_be_the_answer_is_not_taken_for_decoration(model, output, question, claim):
    vote(output, input=question)
    assert model.claims[0] == f'The answer to "{question}" is: {claim}'


def test_a_long_input_does_not_let_a_leaning_answer_pass():
    assert vote("It costs $30 a month in all regions.", input="Well? " * 60).status == "abstain"


def test_a_number_in_brackets_is_a_citation_only_where_sources_are_numbered():
    assert vote("The function returns the list [7].").status == "abstain"
    assert vote("We open at nine [1, 2].", f"[1] {CONTEXT}").status == "pass"


def test_a_long_context_is_searched_to_its_end(model):
    filler = " ".join(f"Rule {number} concerns staff." for number in range(5000))
    vote("Parking is free on Sundays.", f"{filler} Parking costs $2 on Sundays.")
    [(evidence, _)] = model.pairs
    assert evidence.endswith("Parking costs $2 on Sundays.")
    assert len(evidence) < 1200


@pytest.mark.parametrize(
    ("other", "kept"),
    [
        ("Pro is for larger teams of all kinds. It costs $50.", "all kinds. It costs $50."),
        ("Pro:\nSeats: 9\nCosts $50", "Pro: Seats: 9 Costs $50"),
        (f"## Pro\n{'Teams of all sizes like this one. ' * 20}One month of service here costs $50.",
         "Pro: One month"),
        ("Pro plan\nOne month of the service costs $50.", "Pro plan: One month"),
        ("basic:\n  price: 8\npro:\n  costs:\n    month: 50", "pro: costs: month: 50"),
        ("Basic lacks:\nSupport:\n- Costs $50 a month", "Basic lacks: Support: Costs $50"),
        ("Costs $50 a month:\n❌", "Costs $50 a month: no"),
    ],
)  # fmt: skip
def test_evidence_stays_with_what_it_is_about(model, other, kept):
    filler = " ".join(f"Basic rule {number} concerns all of our staff." for number in range(60))
    vote("Basic costs $50 a month.", f"{filler}\n\n{other}")
    assert kept in model.pairs[0][0]


def test_a_short_context_is_read_whole_and_in_order(model):
    vote("Smoking is allowed.", "Not allowed:\n\nDogs in any room.\n\nSmoking on the terrace.")
    assert model.pairs[0][0] == "Not allowed: Dogs in any room. Smoking on the terrace."


def test_no_context_is_an_error_and_an_empty_one_supports_nothing(model):
    assert vote("We open at nine.", None).error.kind == "missing_field"
    assert (vote("We open at nine.", []).status, model.pairs) == ("fail", [])


def test_it_does_not_rule_on_pictures():
    assert vote("The chart goes up.", images=[png()]).status == "abstain"


def test_an_output_past_the_limit_is_refused_unread(model):
    assert vote("We open at nine. " * 201).error.kind == "too_long"
    assert vote("word " * 10_001).error.kind == "too_long"
    assert model.pairs == []
