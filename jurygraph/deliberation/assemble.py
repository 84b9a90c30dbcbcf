"""Assemble: the foreman proposes a panel, and code makes it a sound one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, cycle, repeat
from typing import Any, get_args

from jurygraph.core.checks import text
from jurygraph.core.errors import Failure, InputError, unknown
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json
from jurygraph.deliberation.ballots import fold
from jurygraph.deliberation.chamber import SIZES, Chamber, add_usage, spent_on
from jurygraph.deliberation.forms import panel_form
from jurygraph.deliberation.prompts import panel_prompt
from jurygraph.deliberation.record import Frame, Role

Seat = dict[str, str]

_CORE_ROLES = ("proponent", "skeptic", "integrator")
_FIELDS = ("persona", "role", "lens", "concern")


async def assemble(chamber: Chamber, state: Json) -> Json:
    frame = Frame.of(state["frame"])
    seats, usage, caveats = chamber.jurors, Usage(), state["caveats"]
    if not seats:
        personas, lenses = list(chamber.personas), list(chamber.lenses)
        size = chamber.size
        if size is None and (await chamber.models[0].client(chamber.site.run)).is_embedded:
            size = 3  # it is no judge of stakes, and five jurors would take twice as long
        try:
            proposal, usage = await chamber.ask_foreman(
                state,
                panel_prompt(frame, personas, lenses, size),
                panel_form(personas, lenses, size),
            )
        except Failure as failure:
            if failure.kind == "too_long":
                raise chamber.give_up(state, "No panel was chosen", failure) from None
            proposal, usage = {}, spent_on(failure)
            caveats = [*caveats, f"A standard panel sat, as choosing failed: {failure.message}"]
        seats = _mend(chamber, proposal, size or (5 if proposal.get("high_stakes") else 3))
    stresses = cycle(frame.evidence) if len(frame.evidence) > 1 else repeat(None)
    panel = [
        {"seat": number, **seat, "model": chamber.model_at(number).name, "stress": next(stresses)}
        for number, seat in enumerate(seats, 1)
    ]
    chamber.emit(state, "assembled", panel=panel)
    return {"panel": panel, "usage": add_usage(state, usage).to_dict(), "caveats": caveats}


def _mend(chamber: Chamber, proposal: Mapping[str, Any], size: int) -> list[Seat]:
    """Keep each sound pick in its seat. Roles go by seat, so the foreman can't leave one out."""
    personas = _distinct(proposal.get("personas", ()), chamber.personas, size)
    lenses = _distinct(proposal.get("lenses", ()), chamber.lenses, size)
    wanted = chain(proposal.get("concerns", ()), repeat(""))
    roles = chain(_CORE_ROLES, repeat("specialist"))
    seats: list[Seat] = []
    for persona, lens, concern, role in zip(personas, lenses, wanted, roles, strict=False):
        taken = {"", *(fold(seat["concern"]) for seat in seats)}
        own = chamber.personas[persona]
        concern = next(
            each for each in (concern, own, f"{own} ({persona})") if fold(each) not in taken
        )
        seats.append({"role": role, "persona": persona, "lens": lens, "concern": concern})
    return seats


def _distinct(picks: Sequence[str], catalogue: Iterable[str], size: int) -> list[str]:
    free = {fold(name): name for name in catalogue}
    kept = [free.pop(fold(pick), None) for pick in [*picks, *[""] * size][:size]]
    spare = iter(free.values())
    return [name or next(spare) for name in kept]


def read_catalogue(what: str, given: object, needed: int) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must map names to descriptions, not {given!r:.60}.")
    entries = {
        text(f"A name in {what}", name): text(f"{what}[{name!r}]", description)
        for name, description in given.items()
    }
    if (count := len(set(map(fold, entries)))) < needed:
        raise InputError(
            f"{what} has {count} entries, and {needed} jurors need one each. Add some "
            f"({{**jurygraph.deliberation.{what.upper()}, …}} keeps ours), or set a smaller size."
        )
    return entries


def read_jurors(given: object, personas: Mapping[str, str], lenses: Iterable[str]) -> list[Seat]:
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
    return seats


def _read_juror(number: int, juror: object, lenses: list[str]) -> Seat:
    fields = juror if isinstance(juror, Mapping) else {"persona": juror}
    known: dict[str, Sequence[str]] = {"role": get_args(Role), "lens": lenses}
    for key, value in {"persona": None, **fields}.items():
        if key not in _FIELDS:
            raise unknown(f"field of juror {number}:", key, _FIELDS)
        text(f"Juror {number}'s {key}", value)
        if key in known and value not in known[key]:
            raise unknown(f"{key} of juror {number}:", value, known[key])
    return dict(fields)
