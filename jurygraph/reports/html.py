"""A data set run as one HTML file.

Cases are rendered here and compressed in packs. The page's script unpacks only the packs that it
shows, so neither the writer nor the browser ever holds every case's markup.
"""

import gzip
import json
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

from jurygraph.analysis.results import JudgedCases
from jurygraph.analysis.topology import shape
from jurygraph.core.case import Case
from jurygraph.core.judgment import Judgment
from jurygraph.core.transcripts import entries
from jurygraph.datasets.results import Result
from jurygraph.judges.agent.judge import AgentJudge
from jurygraph.judges.base import Judge
from jurygraph.judges.llm.checklist import Checklist
from jurygraph.judges.llm.judge import LLMJudge
from jurygraph.judges.llm.pairwise import PairwiseJudge
from jurygraph.reports.rendering import clipped, macros, templates
from jurygraph.reports.rows import Table, jury_name, marks, origin, preview
from jurygraph.reports.text import visible
from jurygraph.voting.comparisons import outcome_of

PAGE = 50
_PACK_CHARACTERS = 2_000_000
# A judge with one of these errors stopped before it had sent anything.
_UNSENT = ("missing_field", "no_workspace", "no_vision", "bad_rubric", "exception")

Messages = tuple[tuple[str, str], ...]
_Prompted = LLMJudge | PairwiseJudge | AgentJudge | Checklist


def write_html(results: JudgedCases, file: TextIO, slices: Table | None = None) -> None:
    """The summary, each judge's figures, the jury's shape, and every case."""
    prompts = _Prompts(results.jury)
    page = templates().get_template("report.html")
    file.writelines(
        page.generate(
            name=jury_name(results),
            results=results,
            origin=origin(results),
            slices=slices,
            shape=results.jury and shape(results.jury),
            openings=prompts.openings,
            packs=_packs(results, prompts),
            page=PAGE,
        )
    )


class _Prompts:
    """What the model judges were sent, split into a fixed opening and each case's own part."""

    def __init__(self, jury: Judge | None) -> None:
        self.openings: dict[Messages, list[str]] = {}
        self._judges = {}
        for path, judge in jury.walk() if jury else ():
            if isinstance(judge, _Prompted):
                opening = _messages(judge, Case(output=""))[:-1]
                self.openings.setdefault(opening, []).append("/".join(path))
                self._judges[path] = judge, opening, list(self.openings).index(opening)

    def sent(self, row: Result) -> dict[Messages, list[tuple[str, int | None]]]:
        """Each distinct prompt, with the seats that got it and the number of each one's opening."""
        found: dict[Messages, list[tuple[str, int | None]]] = {}
        for path, vote in row.verdict.walk():
            if not row.case or path not in self._judges:
                continue
            if vote.error and vote.error.kind in _UNSENT and not vote.usage.calls:
                continue
            if outcome_of(vote) == "tie" and not vote.usage.calls:  # the answers were identical
                continue
            judge, opening, number = self._judges[path]
            messages = _messages(judge, row.case.blind())
            usual = messages[: len(opening)] == opening  # a subclass may vary it by case
            own = messages[len(opening) :] if usual else messages
            found.setdefault(own, []).append(("/".join(path), number if usual else None))
        return found


def _messages(judge: _Prompted, case: Case) -> Messages:
    return tuple((message.type, str(message.text)) for message in judge.prompt(case))


@dataclass
class _Pack:
    """Some cases: the markup of each, the filters that it meets, and the text to search."""

    rows: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    def packed(self) -> str:
        cases = json.dumps(list(zip(self.texts, self.rows, strict=True)))
        return b64encode(gzip.compress(cases.encode(), compresslevel=6, mtime=0)).decode()


def _packs(results: JudgedCases, prompts: _Prompts) -> Iterator[_Pack]:
    seats = {seat: f"seat{number}" for number, seat in enumerate(results.judges)}
    draw = macros("results.html").case
    pack, size = _Pack(), 0
    for row in results:
        marked = marks(row)
        against = [seats["/".join(path)] for path, vote in row.verdict.walk() if path and not vote]
        pack.rows.append(draw(row, marked, preview(row), prompts.sent(row)))
        pack.tags.append(" ".join([row.outcome, *marked, *against]))
        pack.texts.append(visible("\n".join(_texts(row))))
        size += len(pack.rows[-1])
        if len(pack.rows) == PAGE or size > _PACK_CHARACTERS:
            yield pack
            pack, size = _Pack(), 0
    if pack.rows:
        yield pack


def _texts(row: Result) -> Iterator[str]:
    """What people and models wrote. The page's own words and the prompts would match any case."""
    yield from filter(None, (row.id, row.note))
    if case := row.case:
        fields = (case.input, case.context, case.reference, case.output, case.metadata)
        yield from map(clipped, filter(None, fields))
        for entry in entries(case.messages or (), case.images):
            yield clipped(f"{entry.heading} {entry.text}" if entry.kind == "call" else entry.text)
    for _, vote in row.verdict.walk():
        yield from map(clipped, filter(None, _said(vote)))


def _said(vote: Judgment) -> Iterator[object]:
    if not getattr(vote, "individual", None):
        yield from (vote.reasoning, vote.metadata.get("reply"), vote.metadata.get("tool_calls"))
    if vote.error:
        yield f"{vote.error.kind}: {vote.error.message}"
