"""Verdict: the tally has picked the winner, and a model only puts it into words."""

from collections.abc import Sequence
from itertools import zip_longest

from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.judgment import Usage
from jurygraph.core.values import Json, digest
from jurygraph.deliberation.chamber import Chamber, add_usage, spent_on
from jurygraph.deliberation.forms import WORDING_FORM
from jurygraph.deliberation.positions import Position, masker, position_of
from jurygraph.deliberation.prompts import wording_prompt
from jurygraph.deliberation.record import Decision, Frame, Juror, Record
from jurygraph.deliberation.rules import votes_of
from jurygraph.deliberation.tally import Tally, tally


async def count(chamber: Chamber, state: Json) -> Json:
    votes = votes_of(Frame.of(state["frame"]), [Juror.of(each) for each in state["jurors"]])
    counted = tally(votes, chasing_flips=chamber.chasing_flips).to_dict()
    chamber.emit(state, "tallied", tally=counted)
    return {"tally": counted}


async def verdict(chamber: Chamber, state: Json) -> Json:
    frame, jurors = Frame.of(state["frame"]), [Juror.of(each) for each in state["jurors"]]
    record = Record(
        frame=frame,
        jurors=jurors,
        rounds=state["rounds"],
        votes=votes_of(frame, jurors),
        chasing_flips=chamber.chasing_flips,
        tally=Tally.of(state["tally"]),
    )
    opinions = [juror.opinion for juror in _strongest(record) if juror.opinion]
    doubts = [opinion.better_question for opinion in opinions if opinion.better_question]
    pivot = 2 * len(doubts) > len(jurors)
    better = doubts[0] if pivot else None
    words, usage, trouble = await _word(chamber, state, record, better)

    caveats = [*record.tally.notes, *_losses(jurors), *state["caveats"], *trouble]
    if frame.reading:
        caveats.insert(0, f"The question was ambiguous, and was read as: {frame.reading}")
    if doubts:
        said = f"{len(doubts)} of {len(jurors)} jurors called the question mis-framed"
        caveats.insert(0, f"{said}, so this is only the least bad option." if pivot else f"{said}.")
    decision = Decision(
        question=frame.question,
        choice=record.tally.winner,
        confidence="PIVOT" if pivot else record.tally.confidence,
        **words,
        better_question=better,
        caveats=caveats,
        usage=sum((juror.usage for juror in jurors), add_usage(state, usage)),
        record=record,
    )
    chamber.emit(state, "decided", choice=decision.choice, confidence=decision.confidence)
    return {"decision": decision.to_dict()}


def _strongest(record: Record) -> list[Juror]:
    """Those who voted, by the grade and confidence of the vote that was counted, not by seat."""

    def strength(juror: Juror) -> tuple[str, float, str]:
        stance = juror.stances[0 if record.tally.bandwagon_suspect else -1]
        return stance.grade, -stance.confidence, digest(stance.to_dict())

    return sorted((juror for juror in record.jurors if juror.opinion), key=strength)


async def _word(
    chamber: Chamber, state: Json, record: Record, better_question: str | None
) -> tuple[Json, Usage, list[str]]:
    """The decision's wording, what that cost, and a caveat if the model failed at it."""
    winner, voters = record.tally.winner, _strongest(record)
    mask = masker(record.frame, record.jurors)
    blind = record.tally.bandwagon_suspect
    positions = [position_of(each, blind=blind) for each in voters]
    loyal = [
        response
        for juror in voters
        for response in juror.responses[-1:]
        if response.choice == winner and response.earned is None
    ]
    objections = list(dict.fromkeys(response.steelman for response in loyal))
    triggers = [response.would_change for response in loyal]
    words = _from_opinions(winner, positions, objections, triggers)

    ruling = f"Choice: {winner}\nConfidence: {record.tally.confidence}"
    if better_question:
        ruling = f"Least bad choice: {winner}\nBetter question: {mask(better_question)}"
        words["next_step"] = f"Put the better question first: {better_question}"
    unanimous = all(position.choice == winner for position in positions)
    shown = [position_of(each, mask, blind=blind).show() for each in voters]
    against = list(dict.fromkeys(map(mask, objections))) if unanimous else []
    messages = wording_prompt(record.frame, ruling, shown, against)
    try:
        worded, usage = await chamber.ask_foreman(state, messages, WORDING_FORM)
    except (Failure, SetupError) as error:  # not even a spent quota is worth a finished vote
        usage = spent_on(error) if isinstance(error, Failure) else Usage()
        return words, usage, [f"This is in the jurors' own words, as writing it up failed: {error}"]
    return words | {key: value for key, value in worded.items() if value}, usage, []


def _from_opinions(
    winner: str, positions: Sequence[Position], objections: Sequence[str], triggers: Sequence[str]
) -> Json:
    """The decision without a model. `positions` come strongest first."""
    ours = [position for position in positions if position.choice == winner]
    theirs = [position.arguments[0] for position in positions if position.choice != winner]
    in_turn = (each for rank in zip_longest(*(each.arguments for each in ours)) for each in rank)
    # The least convinced supporter is the likeliest to have named a real risk.
    assumed = [assumption for position in reversed(ours) for assumption in position.assumptions]
    return {
        "reasons": list(dict.fromkeys(filter(None, in_turn)))[:5],
        "dissent": next(iter([*theirs, *objections]), None),
        "riskiest_assumption": assumed[0] if assumed else None,
        "test": f"Look for what would change a supporter's mind: {triggers[-1]}"
        if triggers
        else None,
        "next_step": f"Act on the decision: {winner}",
    }


def _losses(jurors: Sequence[Juror]) -> list[str]:
    return [
        f"{juror.name.capitalize()} ({juror.model}) "
        f"{'kept its earlier vote after an error' if juror.opinion else 'gave no opinion'}: "
        f"{juror.error.message}"
        for juror in jurors
        if juror.error
    ]
