"""Whether a run may pass a build, and why."""

from collections.abc import Sequence
from typing import NamedTuple

from jurygraph.analysis.figures import RunFigures

WORDS = {True: "passed", False: "failed", None: "undecided"}


class Gate(NamedTuple):
    """`is_met` is None while it could go either way, and `doubt` then says why."""

    is_met: bool | None
    facts: str
    doubt: str

    def __str__(self) -> str:
        doubt = f", as {self.doubt}" if self.is_met is None else ""
        return f"Gate {WORDS[self.is_met]}{doubt}: {self.facts}."


def all_met(gates: Sequence[Gate]) -> bool | None:
    outcomes = {gate.is_met for gate in gates}
    return False if False in outcomes else None if None in outcomes else True


def pass_rate_gate(results: RunFigures, rate: float) -> Gate:
    return Gate(
        results.meets(rate),
        f"{results.passed:,} of {results.total:,} passed; {rate * 100:g}% must",
        "the cases without a pass or fail could tip it",
    )


def corrected_gate(results: RunFigures, rate: float) -> Gate:
    must = f"{rate * 100:g}% must"
    if (found := results.corrected_range) is None:
        return Gate(None, f"by people's labels, {must} pass", "there are too few labels")
    facts = f"by people's labels, {found[0]:.1%} to {found[1]:.1%} pass; {must}"
    doubt = f"more labels{', or the unsure ones,' if results.unsure else ''} could tip it"
    return Gate(results.meets(rate, corrected=True), facts, doubt)
