"""Verdict: the tally has picked the winner, and a model only puts it into words."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from langchain_core.messages import BaseMessage

from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.judgment import Usage, spent_on
from jurygraph.core.values import Json, digest
from jurygraph.deliberation.forms import WORDING_FORM, Wording
from jurygraph.deliberation.positions import masker, position_of
from jurygraph.deliberation.prompts import wording_prompt
from jurygraph.deliberation.record import Decision, Frame, Juror, Record, Response
from jurygraph.deliberation.rules import votes_of
from jurygraph.deliberation.state import State
from jurygraph.deliberation.step import Step
from jurygraph.deliberation.tally import Tally, tally


async def count(state: State, step: Step) -> State:
    counted = tally(_votes(state), chasing_flips=step.setup.chasing_flips).to_dict()
    step.emit("tallied", tally=counted)
    return {"tally": counted}


async def verdict(state: State, step: Step) -> State:
    frame, jurors = Frame.of(state["frame"]), [Juror.of(each) for each in state["jurors"]]
    record = Record(
        frame=frame,
        jurors=jurors,
        rounds=state["rounds"],
        votes=_votes(state),
        chasing_flips=step.setup.chasing_flips,
        tally=Tally.of(state["tally"]),
    )
    voters = _strongest_first(record)
    opinions = [juror.opinion for juror in voters if juror.opinion]
    doubts = [opinion.better_question for opinion in opinions if opinion.better_question]
    is_pivot = 2 * len(doubts) > len(jurors)
    better_question = doubts[0] if is_pivot else None
    caveats = [*_caveats(record, len(doubts), is_pivot=is_pivot), *state["caveats"]]

    wording = _in_jurors_words(record, voters, better_question)
    try:
        messages = _prompt(record, voters, better_question)
        written, usage, _ = await step.ask_foreman(messages, WORDING_FORM)
        wording |= written
    except (Failure, SetupError) as error:  # not even a spent quota is worth a finished vote
        usage = spent_on(error)
        caveats.append(f"This is in the jurors' own words, as writing it up failed: {error}")

    decision = Decision(
        question=frame.question,
        choice=record.tally.winner,
        confidence="PIVOT" if is_pivot else record.tally.confidence,
        **wording,
        better_question=better_question,
        caveats=caveats,
        usage=sum((juror.usage for juror in jurors), Usage.of(state["usage"]) + usage),
        record=record,
    )
    step.emit("decided", choice=decision.choice, confidence=decision.confidence)
    return {"decision": decision.to_dict()}


def _votes(state: State) -> Json:
    jurors = [Juror.of(each) for each in state["jurors"]]
    return votes_of(Frame.of(state["frame"]), jurors, [Juror.of(each) for each in state["panel"]])


def _strongest_first(record: Record) -> list[Juror]:
    """Those who voted, by the grade and confidence of the vote that was counted, not by seat."""

    def strength(juror: Juror) -> tuple[str, float, str]:
        stance = juror.stances[0 if record.tally.bandwagon_suspect else -1]
        return stance.grade, -stance.confidence, digest(stance.to_dict())

    return sorted((juror for juror in record.jurors if juror.opinion), key=strength)


def _caveats(record: Record, doubters: int, *, is_pivot: bool) -> list[str]:
    caveats = []
    if doubters:
        said = f"{doubters} of {len(record.jurors)} jurors called the question mis-framed"
        caveats.append(f"{said}, so this is only the least bad option." if is_pivot else f"{said}.")
    if record.frame.reading:
        caveats.append(f"The question was ambiguous, and was read as: {record.frame.reading}")
    caveats += record.tally.notes
    for juror in record.jurors:
        quotes = [quote for stance in juror.stances for quote in stance.quotes]
        caveats += [
            f"{juror.name.capitalize()} quoted words that are in none of its sources, so its grade "
            f'fell to D: "{quote.text}"'
            for quote in dict.fromkeys(quotes)
            if quote.source is None
        ]
        if juror.error:
            did = "kept its earlier vote after an error" if juror.opinion else "gave no opinion"
            who = f"{juror.name.capitalize()} ({juror.model})"
            caveats.append(f"{who} {did}: {juror.error.message}")
    return caveats


def _held_for(winner: str, voters: Sequence[Juror]) -> list[Response]:
    """The last responses of those who kept to the winner. They say what speaks against it."""
    last = [juror.responses[-1] for juror in voters if juror.responses]
    return [each for each in last if each.choice == winner and each.earned is None]


def _prompt(
    record: Record, voters: Sequence[Juror], better_question: str | None
) -> list[BaseMessage]:
    winner, mask = record.tally.winner, masker(record.frame, record.jurors)
    if better_question:
        ruling = f"Least bad choice: {winner}\nBetter question: {mask(better_question)}"
    else:
        ruling = f"Choice: {winner}\nConfidence: {record.tally.confidence}"
    positions = [position_of(each, mask, blind=record.tally.bandwagon_suspect) for each in voters]
    objections = []
    if all(position.choice == winner for position in positions):  # so no position has the dissent
        objections = list(dict.fromkeys(mask(each.steelman) for each in _held_for(winner, voters)))
    return wording_prompt(record.frame, ruling, [each.show() for each in positions], objections)


def _in_jurors_words(
    record: Record, voters: Sequence[Juror], better_question: str | None
) -> Wording:
    """The decision without a model."""
    winner = record.tally.winner
    positions = [position_of(each, blind=record.tally.bandwagon_suspect) for each in voters]
    supporting = [position for position in positions if position.choice == winner]
    held = _held_for(winner, voters)

    # Each supporter's first argument comes before anyone's second.
    in_turn = chain.from_iterable(zip_longest(*(position.arguments for position in supporting)))
    against = [position.arguments[0] for position in positions if position.choice != winner]
    against += [response.steelman for response in held]
    # The least convinced supporter is the likeliest to have named a real risk.
    assumed = [each for position in reversed(supporting) for each in position.assumptions]
    test = None
    if held:
        test = f"Look for what would change a supporter's mind: {held[-1].would_change}"
    next_step = f"Act on the decision: {winner}"
    if better_question:
        next_step = f"Put the better question first: {better_question}"
    return Wording(
        reasons=list(dict.fromkeys(filter(None, in_turn)))[:5],
        dissent=against[0] if against else None,
        riskiest_assumption=assumed[0] if assumed else None,
        test=test,
        next_step=next_step,
    )
