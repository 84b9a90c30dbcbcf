"""Jurors' positions as others get to see them: with nothing that says whose they are."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from string import ascii_lowercase
from typing import NamedTuple

from jurygraph.deliberation.ballots import is_filler
from jurygraph.deliberation.record import Frame, Juror, Quote

Mask = Callable[[str], str]

_ROLES = ("proponent", "skeptic", "sceptic", "integrator", "specialist")
_ARTICLE = r"\s+(?:(?:an?|the|your)\s+)?[*\"]*"
_MYSELF = rf"\b(?:as|I am|I['\u2019]m|being|my role (?:as|is|of)){_ARTICLE}"
_MY_VIEW = r"(?:['\u2019]s?)?\s+(?:perspective|point of view|standpoint|viewpoint)"
_COMPARISON = r"\b(?:such|same|as\s+\w+)\s+as\b"
_MASK = "[juror]"


class Position(NamedTuple):
    choice: str
    arguments: list[str]
    assumptions: list[str]
    quotes: list[Quote]

    @property
    def without_quotes(self) -> tuple[str, list[str], list[str]]:
        return self.choice, self.arguments, self.assumptions

    @property
    def invented(self) -> list[str]:
        return [quote.text for quote in self.quotes if quote.source is None]

    @property
    def checked(self) -> list[Quote]:
        return [quote for quote in self.quotes if quote.source is not None]

    @property
    def points(self) -> list[str]:
        return [*self.arguments, *(quote.text for quote in self.checked)]

    def labelled(self, number: int) -> dict[str, str]:
        """Its points as `1a`, `1b` and so on."""
        pairs = zip(ascii_lowercase, self.points, strict=False)
        return {f"{number}{letter}": point for letter, point in pairs}

    def show(self, number: int | None = None) -> str:
        """A juror's own words never start a line, so they can't pose as a checked quotation."""
        labels = repeat("-") if number is None else (f"{number}{each}." for each in ascii_lowercase)
        lines = [f"{next(labels, '-')} {text}" for text in self.arguments]
        for quote in self.checked:
            source = " ".join(str(quote.source).split())
            lines.append(f"Checked quotation {next(labels, '-')} From {source}: {quote.text}")
        lines += [f"Invented, as no source has these words: {text}" for text in self.invented]
        lines += [f"Assumes: {text}" for text in self.assumptions]
        return "\n".join([f"Choice: {self.choice}", *lines])


def position_of(juror: Juror, mask: Mask = str, *, blind: bool = False) -> Position:
    """Where a juror stands now, or with `blind` at first. Confidence is left out: it anchors."""
    assert juror.opinion is not None
    choice, arguments = juror.opinion.choice, list(juror.opinion.arguments)
    assumptions, quotes = juror.opinion.assumptions, juror.opinion.quotes
    for response in [] if blind else juror.responses:
        if response.choice == choice:
            arguments.append(response.rebuttal)
        else:  # what it argued before was for another option
            choice, assumptions, quotes = response.choice, [], []
            arguments = [response.steelman if is_filler(response.reason) else response.reason]
        quotes = [*quotes, *response.quotes]
    # A checked quotation is its source's words, and is shown as it is.
    quotes = [
        each if each.source is not None else Quote(text=mask(each.text))
        for each in dict.fromkeys(quotes)
    ]
    arguments = list(dict.fromkeys(arguments))
    return Position(choice, list(map(mask, arguments)), list(map(mask, assumptions)), quotes)


def masker(frame: Frame, jurors: Sequence[Juror]) -> Mask:
    """What strips the panel's roles, personas and models from a text.

    A question may be about one of them ("Do we hire a statistician?"). Such a name is left where
    it is the subject, and stripped where a juror says it of itself.
    """
    names = {*_ROLES, *(each for juror in jurors for each in (juror.name, juror.persona))}
    # Each juror saw its own numbering, so its "Position 2" would point the others astray.
    names |= {f"position {juror.seat}" for juror in jurors}
    families = set()
    stand_ins = (response.model for juror in jurors for response in juror.responses)
    for whole in {*(juror.model for juror in jurors), *filter(None, stand_ins)}:
        provider, _, model = whole.partition(":")
        short = (model or provider).rpartition("/")[2]
        names.add(whole)
        if model or "/" in provider:
            names |= {model, short}
        families |= {provider, *re.findall(r"^[^\W\d]{3,}", short)}
    parts = [frame.asked, frame.question, *frame.options, *frame.rubric, *frame.evidence.values()]
    matter = words_of(" ".join([*parts, frame.clarification or ""]))
    private = [
        name
        for name in names
        if words_of(name) not in matter and words_of(f"{name}s") not in matter
    ]
    anywhere = re.compile(_any_of(private), re.IGNORECASE)
    name = _any_of(names | families)
    claims = f"({_MYSELF}){name}|(?<=my ){name}(?= role)|{name}(?={_MY_VIEW})"
    of_itself = re.compile(f"{claims}|({_COMPARISON})", re.IGNORECASE)

    def unclaimed(hit: re.Match[str]) -> str:
        return hit[2] or f"{hit[1] or ''}{_MASK}"  # "as cheap as Acme" claims nothing

    return lambda text: anywhere.sub(_MASK, of_itself.sub(unclaimed, text))


def words_of(text: str) -> str:
    """The words alone, each between spaces, so that `in` finds whole words in any spelling."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _any_of(names: Iterable[str]) -> str:
    longest_first = sorted((name for name in names if name.strip()), key=len, reverse=True)
    spellings = [r"[\s_-]+".join(map(re.escape, name.split())) for name in longest_first]
    return rf"(?<![^\W_])(?:{'|'.join(spellings) or '(?!)'})s?(?![^\W_])"
