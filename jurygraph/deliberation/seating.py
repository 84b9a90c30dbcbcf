"""Who sits on a panel: the caller's own jurors, or the foreman's proposal made sound."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, cycle, repeat
from typing import NamedTuple, NotRequired, TypedDict, cast, get_args

from jurygraph.core.checks import NonBlank, check
from jurygraph.core.errors import InputError, unknown
from jurygraph.core.values import Json
from jurygraph.deliberation.ballots import fold
from jurygraph.deliberation.record import Role

SIZES = (3, 4, 5)

_CORE_ROLES = ("proponent", "skeptic", "integrator")
_FIELDS = ("persona", "role", "lens", "concern", "evidence")


class Profile(TypedDict):
    """Who a juror is told that it is."""

    role: str
    persona: str
    lens: str
    concern: str
    evidence: NotRequired[list[str]]


class Proposal(NamedTuple):
    """The foreman's picks, by seat. Any may be missing, repeated or made up."""

    personas: Sequence[str] = ()
    lenses: Sequence[str] = ()
    concerns: Sequence[str] = ()
    high_stakes: bool = False


def seat_proposal(
    proposal: Proposal, personas: Mapping[str, str], lenses: Iterable[str], size: int | None
) -> list[Profile]:
    """Keep each sound pick in its seat. Roles go by seat, so the foreman can't leave one out."""
    if size is None:
        size = max(SIZES) if proposal.high_stakes else min(SIZES)
    picks = zip(
        chain(_CORE_ROLES, repeat("specialist")),
        _distinct(proposal.personas, personas, size),
        _distinct(proposal.lenses, lenses, size),
        chain(proposal.concerns, repeat("")),
        strict=False,
    )
    profiles: list[Profile] = []
    taken = {""}
    for role, persona, lens, proposed in picks:
        usual = personas[persona]
        candidates = (proposed, usual, f"{usual} ({persona})")
        concern = next(each for each in candidates if fold(each) not in taken)
        taken.add(fold(concern))
        profiles.append(Profile(role=role, persona=persona, lens=lens, concern=concern))
    return profiles


def _distinct(picks: Sequence[str], catalogue: Iterable[str], size: int) -> list[str]:
    """A different name for each seat: its pick if that is free, or else the first one left."""
    free = {fold(name): name for name in catalogue}
    kept = {seat: free.pop(fold(pick), None) for seat, pick in enumerate(picks[:size])}
    spare = iter(free.values())
    return [kept.get(seat) or next(spare) for seat in range(size)]


def read_catalogue(what: str, given: object, needed: int) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must map names to descriptions, not {given!r:.60}.")
    entries = dict(given)
    for name, description in entries.items():
        check(f"A name in {what}", name, NonBlank)
        check(f"{what}[{name!r}]", description, NonBlank)
    if (count := len(set(map(fold, entries)))) < needed:
        raise InputError(
            f"{what} has {count} entries, and {needed} jurors need one each. Add some "
            f"({{**jurygraph.deliberation.{what.upper()}, …}} keeps ours), or set a smaller size."
        )
    return entries


def read_jurors(given: object, personas: Mapping[str, str], lenses: Iterable[str]) -> list[Profile]:
    """The caller's jurors as they are. What they leave open is filled in without a call."""
    if not (isinstance(given, list | tuple) and len(given) in SIZES):
        raise InputError(f"jurors must be a list of 3 to 5 jurors, not {given!r:.80}.")
    seats = [_read_juror(number, juror, list(lenses)) for number, juror in enumerate(given, 1)]

    def unused(field: str, names: Iterable[str]) -> list[str]:
        return [name for name in names if all(seat.get(field) != name for seat in seats)]

    roles = chain(unused("role", _CORE_ROLES), repeat("specialist"))
    spare = chain(unused("lens", lenses), cycle(lenses))
    for seat in seats:
        seat["role"] = seat.get("role") or next(roles)
        seat["lens"] = seat.get("lens") or next(spare)
        seat.setdefault("concern", personas.get(seat["persona"], "what matters in your field"))
    return cast(list[Profile], seats)


def private_evidence(jurors: Sequence[Profile], given: Collection[str]) -> list[str]:
    """The pieces that jurors claim. A misspelt name would show its piece to everyone."""
    for number, juror in enumerate(jurors, 1):
        for name in juror.get("evidence", ()):
            if name not in given:
                there = ", ".join(map(repr, given)) or "there is none"
                raise InputError(
                    f"Juror {number} is to see the evidence {name!r:.60}, which is not among the "
                    f"evidence ({there:.300}). Give it, or fix the name."
                )
    return [name for name in given if any(name in each.get("evidence", ()) for each in jurors)]


def _read_juror(number: int, juror: object, lenses: list[str]) -> Json:
    fields = dict(juror) if isinstance(juror, Mapping) else {"persona": juror}
    claimed = fields.pop("evidence", None) or []
    names = [claimed] if isinstance(claimed, str) else claimed
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise InputError(
            f"Juror {number}'s evidence must be a list of names, not {claimed!r:.60}. "
            "Pass the texts with the question, as evidence={name: text}."
        )
    known: dict[str, Sequence[str]] = {"role": get_args(Role), "lens": lenses}
    for key, value in {"persona": None, **fields}.items():
        if key not in _FIELDS:
            raise unknown(f"field of juror {number}:", key, _FIELDS)
        check(f"Juror {number}'s {key}", value, NonBlank)
        if key in known and value not in known[key]:
            raise unknown(f"{key} of juror {number}:", value, known[key])
    return fields | {"evidence": list(dict.fromkeys(names))} if names else fields
