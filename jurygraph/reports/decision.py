"""A decision and its tally, for the terminal and as a Markdown record.

Each part is described once, as labelled rows, and the two forms only lay those out.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from jurygraph.deliberation.record import Decision, Frame, Juror, Stance
from jurygraph.deliberation.tally import Tally
from jurygraph.reports.text import count, in_markdown, usage_line, visible

Cell = str | Sequence[str] | None
Rows = Mapping[str, Cell]

_STYLES = {"HIGH": "green", "MEDIUM": "cyan", "LOW": "yellow", "PIVOT": "magenta"}


def decision_view(decision: Decision, *, verbose: bool = False) -> RenderableType:
    """The verdict block, and with `verbose` first the frame, each juror's path and the tally."""
    parts: list[RenderableType] = []
    for title, rows in _record_parts(decision) if verbose else ():
        parts += [Text(_line(title), "bold"), _grid(rows), ""]
    head = _headline("Decision", decision.choice, decision.confidence)
    return Group(*parts, head, _grid(_verdict_rows(decision)))


def tally_view(tally: Tally) -> RenderableType:
    head = _headline("Winner", tally.winner, tally.confidence)
    return Group(head, _grid({**_tally_rows(tally), "Notes": tally.notes}))


def frame_view(frame: Frame) -> RenderableType:
    return _grid(_frame_rows(frame))


def panel_view(panel: Sequence[Mapping[str, Any]]) -> RenderableType:
    jurors = map(Juror.of, panel)
    return _grid({each.name.capitalize(): f"{_who(each)}: {each.concern}" for each in jurors})


def markdown(decision: Decision) -> str:
    """The whole record, to keep beside the code that it is about."""
    verdict = {"Decision": decision.choice, "Confidence": decision.confidence}
    lines = [f"# {in_markdown(decision.question)}", "", *_items(verdict | _verdict_rows(decision))]
    for title, rows in _record_parts(decision):
        lines += ["", f"## {in_markdown(title)}", "", *_items(rows)]
    return "\n".join([*lines, "", f"{usage_line(decision.usage)}.", ""])


def before(frame: Frame) -> str | None:
    """What was decided, if this is a reconsideration."""
    if (earlier := frame.earlier) is None:
        return None
    news = f". New since: {', '.join(earlier.added)}" if earlier.added else ""
    return f"{earlier.choice} [{earlier.confidence}]{news}"


def lookups(juror: Juror) -> list[str]:
    return [
        f"{each.tool} {json.dumps(each.arguments, ensure_ascii=False)}"
        + ("" if each.ok else " (failed)")
        for each in juror.lookups
    ]


def quotes(stance: Stance) -> list[str]:
    return [f'"{each.text}" ({each.source or "invented"})' for each in stance.quotes]


def _record_parts(decision: Decision) -> Iterator[tuple[str, Rows]]:
    record = decision.record
    yield "Frame", _frame_rows(record.frame)
    for juror in record.jurors:
        yield f"{juror.name.capitalize()}: {_who(juror)}", dict(_path(juror))
    yield f"Tally after {count(record.rounds, 'round')}", _tally_rows(record.tally)


def _verdict_rows(decision: Decision) -> dict[str, Cell]:
    return {
        "Before": before(decision.record.frame),
        "Ask instead": decision.better_question,
        "Reasons": decision.reasons,
        "Dissent": decision.dissent,
        "Riskiest": decision.riskiest_assumption,
        "Test": decision.test,
        "Next step": decision.next_step,
        "Caveats": decision.caveats,
    }


def _frame_rows(frame: Frame) -> Rows:
    return {
        "Asked": None if frame.asked == frame.question else frame.asked,
        "Question": frame.question,
        "Clarified": frame.clarification,
        "Read as": frame.reading,
        "Options": [
            f"{each} (leading)" if each == frame.leading else each for each in frame.options
        ],
        "Rubric": "; ".join(frame.rubric),
        "Evidence": ", ".join(frame.shared_evidence) or "none",
        "Private": ", ".join(frame.private) or None,
    }


def _who(juror: Juror) -> str:
    return f"{juror.role}, {juror.persona}, {juror.lens} ({juror.model})"


def _vote(stance: Stance) -> str:
    scores = " ".join(f"{score:g}" for score in stance.scores)
    return (
        f"{stance.choice} (confidence {stance.confidence:g}, grade {stance.grade}, scores {scores})"
    )


def _path(juror: Juror) -> Iterator[tuple[str, Cell]]:
    yield "Concern", juror.concern
    yield "Also saw", juror.evidence
    yield "Looked at", lookups(juror)
    if opinion := juror.opinion:
        yield "Blind vote", _vote(opinion)
        yield "Arguments", opinion.arguments
        yield "Quotes", quotes(opinion)
        yield "Assumes", opinion.assumptions
        yield "Would ask", opinion.better_question
    for number, response in enumerate(juror.responses, 1):
        move = {None: "holds", True: "earned flip to", False: "unearned flip to"}[response.earned]
        lines = [
            f"{move} {_vote(response)}",
            f"Steelman: {response.steelman}",
            f"Rebuttal: {response.rebuttal}",
            f"Would change for: {response.would_change}",
            *(f"Quotes: {each}" for each in quotes(response)),
        ]
        if response.earned is not None:
            nothing = f"no real argument ({response.cites or 'none'})"
            lines += [f"Reason: {response.reason or 'none'}", f"Cites: {response.cited or nothing}"]
        if response.new_quote:
            lines.append(f"New to it: {response.new_quote}")
        yield f"Round {number}", lines
    if juror.error:
        yield "Lost", f"{juror.error.kind}: {juror.error.message}"


def _tally_rows(tally: Tally) -> Rows:
    counted = "the blind votes" if tally.bandwagon_suspect else "the final votes"
    counted += f", margin {tally.margin:.3f}"
    if tally.tie_flag:
        counted += ", a near tie"
    return {
        "Scores": [
            f"{option}: {score:g} blind, {tally.final_scores[option]:g} final"
            for option, score in tally.initial_scores.items()
        ],
        "Counted": counted,
        "Flips": [
            f"{flip.juror}: {flip.initial_choice} to {flip.final_choice}, "
            + (f"earned: {flip.reason}" if flip.earned else "unearned")
            for flip in tally.flips
        ]
        or "none",
        "Caps": ", ".join(tally.caps) or "none",
        "Diversity": tally.diversity,
    }


def _line(text: str) -> str:
    return visible(" ".join(text.split()))


def _headline(label: str, choice: str, confidence: str) -> Text:
    return Text.assemble(
        (f"{label}: {_line(choice)}", "bold"), "  ", (f"[{confidence}]", _STYLES[confidence])
    )


def _grid(rows: Rows) -> Table:
    grid = Table.grid(Column(width=11), Column(overflow="fold"), padding=(0, 1))
    for label, value in rows.items():
        if isinstance(value, str):
            grid.add_row(Text(label, "dim"), Text(_line(value)))
        elif value:
            items = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
            for number, item in enumerate(value, 1):
                items.add_row(f"{number}." if label == "Reasons" else "-", Text(_line(item)))
            grid.add_row(Text(label, "dim"), items)
    return grid


def _items(rows: Rows) -> Iterator[str]:
    for label, value in rows.items():
        if isinstance(value, str):
            yield f"- **{label}:** {in_markdown(value)}"
        elif value:
            yield f"- **{label}:**"
            for number, item in enumerate(value, 1):
                yield f"  {f'{number}.' if label == 'Reasons' else '-'} {in_markdown(item)}"
