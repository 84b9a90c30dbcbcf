"""A user's subclass of `Judge` works everywhere, or is refused with the cause and the fix."""

import asyncio
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel

from jurygraph import AgentJudge, Cascade, InputError, Judge, Jury, LLMJudge, Stage, evaluate
from jurygraph.analysis.topology import shape
from jurygraph.judges import PairwiseJudge, Regex
from jurygraph.testing import ScriptedModel
from tests.votes import CASE

PASS = {"reasoning": "…", "verdict": "pass"}


class Own(Judge):
    def __init__(self, **attributes):
        super().__init__()
        for name, value in attributes.items():
            setattr(self, name, value)

    def assess(self, case):
        return True


def assert_works(judge, tmp_path):
    jury = Cascade([Stage(judge, stop_on="sure"), lambda case: False])
    assert judge.vote(CASE).passed
    assert jury.vote(CASE, store=tmp_path / "runs.db").passed
    assert evaluate(jury, [CASE], store=tmp_path / "runs.db").pass_rate == 1
    assert shape(jury)["calls"] == {"fewest": 0, "most": 0}


@pytest.mark.parametrize(
    "attributes",
    [
        {"name": "mine", "models": ["a", "b"], "calls": 0, "function": "sum", "scored": []},
        {"name": None, "calls": [], "_model": 1, "_rule": "x", "_cautions": ["a"], "prompt": "p"},
        {"calls": ("a", "b"), "call_range": 3, "model_cautions": 1, "deadline": 5},
    ],
)
def test_a_subclass_may_use_common_names_for_its_own_ends(attributes, tmp_path):
    assert_works(Own(**attributes), tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seats", 4),
        ("seats", {"aisle": 2}),
        ("deadline", date(2030, 1, 1)),
        ("volatile", []),
        ("given_name", 7),
        ("called_models", ["a"]),
        ("settings", {"limit": 3}),
        ("settings", lambda: ["limit"]),
        ("fingerprint", "abc"),
        ("walk", lambda node: node),
        ("walk", lambda: ["app.py"]),
        ("assess", lambda output, reference: True),
    ],
)
def test_a_name_that_the_base_class_needs_is_refused_with_the_fix(name, value):
    for use in (lambda judge: Jury([judge]), lambda judge: evaluate(judge, [CASE])):
        with pytest.raises(InputError, match=rf"Own\.{name} is .* rename it"):
            use(Own(**{name: value}))


def test_is_sure_is_needed_only_by_a_stage_that_stops_on_it():
    assert Cascade([Own(is_sure=True), Own()]).vote(CASE).passed
    with pytest.raises(InputError, match=r"Own\.is_sure is .* rename it"):
        Cascade([Stage(Own(is_sure=True), stop_on="sure"), Own()])


def test_a_lone_vote_needs_only_the_names_that_it_uses():
    assert Own(seats=4, settings={}).vote(CASE).passed
    with pytest.raises(InputError, match="its timeout"):
        asyncio.run(Own(deadline="Friday").avote(CASE))


class NoInit(Judge):
    def __init__(self):
        self.limit = 3

    def assess(self, case):
        return True


class NamedFirst(NoInit):
    def __init__(self):
        self.name = "mine"
        Judge.__init__(self)


@dataclass
class Fields(Judge):
    name: str
    limit: int

    def assess(self, case):
        return True


@dataclass(frozen=True)
class Frozen(Judge):
    name: str

    def __post_init__(self):
        super().__init__(timeout=5)

    def assess(self, case):
        return True


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (NoInit, "no_init"),
        (NamedFirst, "mine"),
        (lambda: Fields("mine", 3), "mine"),
        (lambda: Frozen("mine"), "mine"),
    ],
)
def test_a_dataclass_or_a_constructor_of_its_own_works(make, name, tmp_path):
    assert make().name == name
    assert_works(make(), tmp_path)


def test_subclasses_keep_their_released_fingerprints():
    @dataclass
    class Named(Judge):
        name: str = "mine"
        limit: int = 3

    judges = [NoInit(), Named(), Own(calls=0, deadline=5, volatile=False, scored=False)]
    assert [judge.fingerprint() for judge in judges] == [
        "f45c465f87a4",
        "b0629e0ada9c",
        "23a5dcf05987",
    ]


@pytest.mark.parametrize("bases", [(Judge, BaseModel), (BaseModel, Judge)])
def test_a_pydantic_model_is_refused_with_the_fix(bases):
    with pytest.raises(InputError, match="Make it a dataclass"):

        class Both(*bases):
            limit: int = 3


@pytest.mark.parametrize("base", [LLMJudge, PairwiseJudge, AgentJudge])
def test_a_model_judges_subclass_keeps_its_model_and_its_count_of_calls(base):
    class Mine(base):
        def __init__(self, model):
            super().__init__("It is polite.", model=model)
            self._model = self._metadata = self._scale = self._timeout = "mine"
            self.calls = 0

    mine, theirs = Mine(ScriptedModel(PASS)), base("It is polite.", model=ScriptedModel(PASS))
    case = {"output": "Thanks.", "reference": "No."}
    assert mine.vote(case).usage.calls == theirs.vote(case).usage.calls > 0
    assert mine.fingerprint() == theirs.fingerprint()
    assert shape(Jury([mine]))["calls"] == shape(Jury([theirs]))["calls"]


def test_a_skipped_constructor_of_a_built_in_judge_is_named():
    class Skips(LLMJudge):
        def __init__(self):
            pass

    class AlsoSkips(Regex):
        def __init__(self):
            pass

    with pytest.raises(InputError, match=r"never ran LLMJudge's constructor\. Call super"):
        Jury([Skips()])
    assert "never ran Regex's constructor" in AlsoSkips().vote(CASE).error.message


def test_a_name_that_the_judge_sets_itself_is_one_of_its_settings(tmp_path):
    @dataclass
    class Mentions(Judge):
        name: str

        def assess(self, case):
            return self.name in case.output

    kept = {"store": tmp_path / "runs.db", "run_id": "r"}
    assert Jury({"city": Mentions("Paris")}).vote(CASE, **kept).passed
    with pytest.raises(InputError, match="other settings"):
        Jury({"city": Mentions("Rome")}).vote(CASE, **kept)


class Names(Judge):
    def assess(self, case):
        return self.name in case.output


def test_so_is_a_name_that_it_passes_to_the_base_class(tmp_path):
    kept = {"store": tmp_path / "runs.db", "run_id": "r"}
    assert Jury({"city": Names(name="Paris")}).vote(CASE, **kept).passed
    with pytest.raises(InputError, match="other settings"):
        Jury({"city": Names(name="Rome")}).vote(CASE, **kept)


def test_a_named_subclass_keeps_the_fingerprint_that_format_1_recorded():
    assert Names(name="Paris").fingerprint().partition("-")[0] == "c796aa7f4958"
