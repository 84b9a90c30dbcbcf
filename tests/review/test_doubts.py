import pytest
from langchain.agents import create_agent

from jurygraph import Cascade, InputError, Jury, Policy, Review, Stage
from jurygraph.review import ReviewMiddleware, ToolGuard
from jurygraph.testing import ScriptedModel
from tests.review.test_guard import refunds

LIMIT = {"max_false_pass": 0.05}


def agrees(case):
    return True


def breaks(case):
    raise RuntimeError("down")


def doubting(limits=LIMIT, **fields):
    """Its judge's pass makes a case 73% likely to be good, which isn't enough."""
    judge = {"name": "a", "reads": "vote", "weight": 2, "cost": 1, "mean": 0.5}
    policy = {
        "judges": [judge | {"covariance": [0.25]}],
        "bias": -1,
        "seats": {"a": None},
        "min_probability": 0.9,
        "certificate": {"certified": False, "confidence": 0.9, "tested": 0} | limits,
    }
    return Jury({"a": agrees}, strategy=Policy.of(policy | fields), name="policy")


def sliced(**fields):
    return doubting(by="topic", intercepts={"news": 3.0}, **fields)


PANELS = {
    "alone": (doubting, False),
    "in a list": (lambda: [doubting(), agrees], False),
    "in a consensus": (lambda: Jury([doubting(), agrees], strategy="consensus", quorum=1), False),
    "in a majority": (lambda: Jury([doubting(), agrees], quorum=1), False),
    "outvoted": (lambda: Jury({"p": doubting(), "b": agrees, "c": agrees}), True),
    "last stage": (lambda: Cascade([agrees, doubting()]), False),
    "a gate": (lambda: Cascade([doubting(), agrees]), False),
    "a later ruling": (lambda: Cascade([Stage(doubting(), stop_on="sure"), agrees]), True),
    "a later error": (lambda: Cascade([Stage(doubting(), stop_on="sure"), breaks]), False),
    "a gate between": (lambda: Cascade([Stage(doubting(), stop_on="sure"), agrees, breaks]), False),
}


@pytest.mark.parametrize("name", PANELS)
def test_a_doubtful_pass_gets_through_a_review_or_a_guard_only_on_another_ruling(name):
    panel, gets_through = PANELS[name]
    reviewed = Review(lambda messages: "Draft.", judges=panel(), on_reject="No.").run("Hello.")
    assert reviewed.answer == ("Draft." if gets_through else "No.")

    middleware = ReviewMiddleware(judges=panel(), on_reject="No.")
    agent = create_agent(ScriptedModel("Draft."), middleware=[middleware])
    assert agent.invoke({"messages": "Hello."})["messages"][-1].text == reviewed.answer

    paid = []

    def refund(amount: int) -> None:
        """Pay money back."""
        paid.append(amount)

    guard = ToolGuard({"refund": panel()})
    agent = create_agent(ScriptedModel(refunds(5), "Done."), [refund], middleware=[guard])
    agent.invoke({"messages": "Refund me."})
    assert paid == ([5] if gets_through else [])


def test_the_abstention_of_a_policy_with_only_max_error_is_still_an_approval():
    review = Review(lambda messages: "Draft.", judges=doubting({"max_error": 0.1}), on_reject="No.")
    assert review.run("Hello.").answer == "Draft."


@pytest.mark.parametrize(("topic", "outcome"), [("news", "approved"), ("sport", "rejected")])
def test_a_slice_that_the_certificate_does_not_cover_is_rejected(topic, outcome):
    review = Review(
        lambda messages: "Draft.", judges=sliced(), case=lambda _: {"metadata": {"topic": topic}}
    )
    assert review.run("Hello.").outcome == outcome


def test_a_policy_with_slices_is_refused_where_no_case_can_have_one():
    with pytest.raises(InputError, match=r"needs the metadata\.topic"):
        Review(lambda messages: "Draft.", judges=[agrees, sliced(certificate=None)])
    with pytest.raises(InputError, match=r"needs the metadata\.topic"):
        ReviewMiddleware(judges=sliced())
    with pytest.raises(InputError, match="slices by 'topic'"):
        ToolGuard({"refund": sliced()})
    assert ToolGuard({"refund": doubting(by="tool", intercepts={"refund": 1.0})}).guarded_tools
