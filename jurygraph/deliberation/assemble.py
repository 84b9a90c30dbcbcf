"""Assemble: the foreman proposes a panel, and code makes it a sound one."""

from collections.abc import Mapping, Sequence
from itertools import cycle, repeat

from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Usage, spent_on
from jurygraph.deliberation.forms import panel_form
from jurygraph.deliberation.prompts import panel_prompt
from jurygraph.deliberation.record import Frame
from jurygraph.deliberation.seating import SIZES, Proposal, seat_proposal
from jurygraph.deliberation.state import State
from jurygraph.deliberation.step import Step


async def assemble(state: State, step: Step) -> State:
    setup, frame = step.setup, Frame.of(state["frame"])
    spent, caveats = Usage.of(state["usage"]), state["caveats"]
    # A reconsidered decision has brought its jurors along.
    profiles: Sequence[Mapping[str, object]] = setup.jurors or state["panel"]
    if not profiles:
        personas, lenses, size = list(setup.personas), list(setup.lenses), await _size(step)
        try:
            proposal, usage, _ = await step.ask_foreman(
                panel_prompt(frame, personas, lenses, size), panel_form(personas, lenses, size)
            )
        except Failure as failure:
            if failure.kind == "too_long":
                raise step.give_up("No panel was chosen", failure, spent_before=spent) from None
            proposal, usage = Proposal(), spent_on(failure)
            caveats = [*caveats, f"A standard panel sat, as choosing failed: {failure.message}"]
        spent += usage
        profiles = seat_proposal(proposal, setup.personas, lenses, size)

    if all(profile["role"] != "skeptic" for profile in profiles):
        caveats = [*caveats, "The panel had no skeptic, so nobody was told to look for faults."]
    shared = frame.shared_evidence
    stresses = cycle(shared) if len(shared) > 1 else repeat(None)
    panel = []
    for seat, profile in enumerate(profiles, 1):
        stress = None if profile.get("evidence") else next(stresses)
        panel.append(
            {"seat": seat, **profile, "model": setup.model_at(seat).name, "stress": stress}
        )
    step.emit("assembled", panel=panel)
    return {"panel": panel, "usage": spent.to_dict(), "caveats": caveats}


async def _size(step: Step) -> int | None:
    """None leaves it to the foreman."""
    if step.setup.size is not None:
        return step.setup.size
    foreman = await step.setup.models[0].client(step.site.run)
    # The embedded model is no judge of stakes, and five jurors would take it twice as long.
    return min(SIZES) if foreman.is_embedded else None
