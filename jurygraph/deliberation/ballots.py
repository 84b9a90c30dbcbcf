"""What the tally counts, read from plain values. Every complaint names the juror and the field."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from fractions import Fraction
from typing import Literal, NamedTuple, cast, get_args

from jurygraph.core.checks import Whole, check
from jurygraph.core.errors import InputError
from jurygraph.core.values import fix_surrogates

Diversity = Literal["high", "medium", "low"]
Grade = Literal["A", "B", "C", "D"]

MAX_BALLOTS = 1000
_NEEDED = ("initial_choice", "initial_confidence", "final_choice", "final_confidence")
_OPTIONAL = (
    *("name", "flip_reason", "flip_quote", "evidence_grade", "initial_grade", "rubric_score"),
    "lost",
)
_FILLERS = {
    *("", "na", "no", "nil", "none", "null", "nothing", "tbd", "todo", "unknown", "idk"),
    *("noreason", "noreasongiven", "nonegiven", "notgiven", "notapplicable", "nocomment"),
    *("noreasonprovided", "noneprovided", "notprovided", "notspecified", "unspecified"),
}


class Vote(NamedTuple):
    choice: str
    confidence: Fraction
    grade: Grade


class Ballot(NamedTuple):
    name: str
    initial: Vote
    final: Vote
    reason: str
    quote: str
    rubric_score: Fraction | None
    lost: bool

    @property
    def flipped(self) -> bool:
        return self.initial.choice != self.final.choice

    @property
    def is_informed(self) -> bool:
        """Whether it was a checked quotation, new to the juror, that moved it."""
        return not is_filler(self.quote)

    @property
    def is_earned(self) -> bool:
        return self.is_informed or not is_filler(self.reason)


class Poll(NamedTuple):
    options: list[str]
    ballots: list[Ballot]
    diversity: Diversity
    absent: int


def fold(choice: str) -> str:
    return choice.strip().casefold()


def is_filler(reason: str) -> bool:
    """Whether a text says nothing: blank, "none", "N/A.", "-" and the like."""
    return re.sub(r"[\W_]", "", reason.casefold()) in _FILLERS


def read_number(field: str, value: object, low: int, high: float) -> Fraction:
    """An exact number, so that neither float noise nor the order of a sum can move a margin."""
    spelled = str(value).strip().removesuffix("%").strip()
    try:
        number = float(spelled)
    except ValueError:
        number = math.nan
    if not (math.isfinite(number) and low <= number <= high):
        limits = f"from {low} to {high}" if math.isfinite(high) else f"from {low} up"
        raise InputError(f"{field} must be a number {limits}, not {value!r:.40}.")
    return Fraction(str(number))


def read_grade(field: str, value: object) -> Grade:
    if (grade := str(value).strip().upper()) not in get_args(Grade):
        raise InputError(f"{field} must be A, B, C or D, not {value!r:.40}.")
    return cast(Grade, grade)


def read_names(field: str, values: object) -> list[str]:
    """A list of texts that aren't blank, no two the same."""
    if not isinstance(values, list | tuple):
        raise InputError(f"{field} must be a list of texts, not {values!r:.60}.")
    names: dict[str, str] = {}
    for value in values:
        name = _read_name(f"Each of the {field}", value)
        if fold(name) in names:
            raise InputError(f"{name!r:.60} is in the {field} twice. Give each once.")
        names[fold(name)] = name
    return list(names.values())


def read_poll(given: object) -> Poll:
    if not isinstance(given, Mapping):
        raise InputError(f"Expected an object with diversity and jurors, not {given!r:.60}.")
    _refuse_typos(given, ("diversity", "options", "jurors", "absent", "chasing_flips"))
    jurors = given.get("jurors")
    if not (isinstance(jurors, list | tuple) and 0 < len(jurors) <= MAX_BALLOTS):
        raise InputError(f"jurors must be a list of 1 to {MAX_BALLOTS} jurors, not {jurors!r:.60}.")
    listed = read_names("options", given.get("options") or [])
    options = {fold(option): option for option in listed}
    ballots = []
    for number, juror in enumerate(jurors, 1):
        fields = juror if isinstance(juror, Mapping) else {}
        name = fix_surrogates(str(fields.get("name") or fields.get("id") or "").strip())
        try:
            ballots.append(_read_ballot(juror, name or f"juror {number}", options))
        except InputError as error:
            who = f"Juror {number} ({name:.40})" if name else f"Juror {number}"
            raise InputError(f"{who}: {error}") from None
    if (diversity := fold(str(given.get("diversity")))) not in get_args(Diversity):
        found = f"not {given['diversity']!r:.40}" if "diversity" in given else "and is missing"
        raise InputError(f"diversity must be high, medium or low, {found}.")
    options = options or _options_in(
        vote.choice for ballot in ballots for vote in (ballot.initial, ballot.final)
    )

    def spelled(vote: Vote) -> Vote:
        return vote._replace(choice=options[fold(vote.choice)])

    return Poll(
        list(options.values()),
        [
            each._replace(initial=spelled(each.initial), final=spelled(each.final))
            for each in ballots
        ],
        cast(Diversity, diversity),
        check("absent", given.get("absent") or 0, Whole),
    )


def _read_ballot(juror: object, name: str, options: Mapping[str, str]) -> Ballot:
    if not isinstance(juror, Mapping):
        raise InputError(f"expected an object with {', '.join(_NEEDED)}, not {juror!r:.60}.")
    _refuse_typos(juror, _NEEDED + _OPTIONAL)
    fields = {key: value for key, value in juror.items() if value is not None and value != ""}
    if missing := [field for field in _NEEDED if field not in fields]:
        raise InputError(f"{', '.join(missing)} {'are' if len(missing) > 1 else 'is'} missing.")

    def vote(when: str, grade: Grade) -> Vote:
        choice = _read_name(f"{when}_choice", fields[f"{when}_choice"])
        if options and fold(choice) not in options:
            known = ", ".join(options.values())
            raise InputError(f"{when}_choice {choice!r:.60} is not an option ({known:.300}).")
        field = f"{when}_confidence"
        return Vote(choice, read_number(field, fields[field], 0, 100), grade)

    grade = read_grade("evidence_grade", fields.get("evidence_grade", "C"))
    texts = {field: fields.get(field, "") for field in ("flip_reason", "flip_quote")}
    for field, text in texts.items():
        if not isinstance(text, str):
            raise InputError(f"{field} must be a text, not {text!r:.40}.")
    lost = fields.get("lost", False)
    if not isinstance(lost, bool):
        raise InputError(f"lost must be true or false, not {lost!r:.40}.")
    score = fields.get("rubric_score")
    return Ballot(
        name,
        vote("initial", read_grade("initial_grade", fields.get("initial_grade", grade))),
        vote("final", grade),
        fix_surrogates(texts["flip_reason"].strip()),
        fix_surrogates(texts["flip_quote"].strip()),
        None if score is None else read_number("rubric_score", score, 0, math.inf),
        lost,
    )


def _read_name(field: str, value: object) -> str:
    if (
        isinstance(value, bool)
        or not isinstance(value, str | int | float)
        or not str(value).strip()
    ):
        raise InputError(f"{field} must be a text that isn't blank, not {value!r:.40}.")
    return fix_surrogates(str(value).strip())


def _options_in(choices: Iterable[str]) -> dict[str, str]:
    """Alphabetical, each under one spelling that doesn't depend on the jurors' order."""
    options: dict[str, str] = {}
    for choice in sorted(choices, key=lambda choice: (fold(choice), choice)):
        options.setdefault(fold(choice), choice)
    return options


def _refuse_typos(fields: Mapping[object, object], known: Collection[str]) -> None:
    """Notes of the user's own may stay in a file, but a misspelt grade must not count as a C."""
    absent = [field for field in known if field not in fields]
    for key in fields:
        meant = re.sub(r"^(final[\W_]?)?grade$", "evidence_grade", str(key).lower())
        if key not in known and (near := get_close_matches(meant, absent, 1, 0.85)):
            raise InputError(f"{key!r:.40} is not a field. Did you mean {near[0]}?")
