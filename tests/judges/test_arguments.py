"""Arguments are checked as they are given, and never converted into something acceptable."""

from decimal import Decimal

import pytest
from pydantic import BaseModel, ValidationError

from jurygraph import InputError, Judge
from jurygraph.core.checks import Whole, checked
from jurygraph.judges import Command, Contains, Equals, HumanJudge, Length, NumericMatch, Tests


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Contains(negate="false"), "negate must be True or False, not 'false'"),
        (lambda: Contains(negate=1), "negate must be True or False, not 1"),
        (lambda: Length(max=True), "max must be a whole number from 0 up, not True"),
        (lambda: Length(max=2.0), "max must be a whole number"),
        (lambda: Length(max=2, unit="word"), "Did you mean 'words'"),
        (lambda: Judge(timeout=True), "timeout must be a positive, finite number, not True"),
        (lambda: Judge(timeout="5"), "timeout must be"),
        (lambda: Judge(timeout=Decimal(5)), "timeout must be"),
        (lambda: Command("ls", timeout=None), "timeout must be"),
        (lambda: NumericMatch(True), "expected must be a finite number"),
        (lambda: Equals(42), "expected must be a string, not 42. Quote it"),
        (lambda: HumanJudge(b"Good?"), "question must be a string"),
        (lambda: Tests("pytst"), "Unknown tool 'pytst'"),
    ],
)
def test_an_error_names_the_argument_and_its_value(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_an_accepted_value_is_kept_as_it_was_given():
    assert repr(NumericMatch(1).settings()["expected"]) == "1"
    assert HumanJudge(" Good? ").settings()["question"] == " Good? "


def test_an_unknown_argument_is_pythons_own_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'mx'"):
        Length(mx=3)


def test_a_validation_error_from_inside_is_not_blamed_on_an_argument():
    class Order(BaseModel):
        count: int

    @checked
    def order(count: Whole):
        Order(count="many")

    with pytest.raises(ValidationError):
        order(1)
