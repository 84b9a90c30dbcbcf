"""A policy and its diagnosis, in the terminal, in a notebook and as a page."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len

from jurygraph.analysis.diagnosis import Diagnosis, Estimate, Scorecard
from jurygraph.datasets.writing import PathLike, replacing
from jurygraph.reports import charts
from jurygraph.reports.rendering import render
from jurygraph.reports.text import count, money, one_line
from jurygraph.voting.policy import Certificate, FittedPolicy

_FIGURES = ["judge", "answered", "accuracy", "balanced", "false pass", "false fail", "kappa"]
_KEY = (
    "Percentages, with 95% intervals, of the labelled cases that a judge answered. A false pass is "
    "counted among the cases labelled fail, and a false fail among those labelled pass."
)


def as_text(policy: FittedPolicy, found: Diagnosis | None) -> str:
    """The report for a terminal."""
    blocks = []
    if found:
        blocks.append(_wrapped([_headline(found)]))
        if found.labelled:
            blocks += [_aligned([_FIGURES, *map(_figures, _cards(found))]), _wrapped([_KEY])]
        blocks += [_wrapped(list(_agreement(found))), _wrapped(found.advice, "- ")]
    blocks.append(_wrapped(list(_about(policy, found))))
    if policy.judges:
        blocks.append(_aligned(_members(policy)))
    if policy.by:
        blocks.append(_aligned(_intercepts(policy)))
    return "\n\n".join(filter(None, blocks))


def as_html(policy: FittedPolicy, found: Diagnosis | None, frame: str = "fragment.html") -> str:
    """The report with its pictures, for a notebook unless `frame` is the whole page."""
    values: dict[str, Any] = {
        "frame": frame,
        "policy": policy,
        "found": found,
        "about": list(_about(policy, found)),
        "members": _members(policy),
        "intercepts": _intercepts(policy),
    }
    if found:
        values |= {
            "headline": _headline(found),
            "agreement": list(_agreement(found)),
            "figures": [_FIGURES, *map(_figures, _cards(found))],
            "key": _KEY,
            "cards": [card for card in _cards(found) if card.accuracy],
            "heat": charts.heat_map(found),
            **_curves(policy, found),
        }
        ends = [end for card in values["cards"] for end in (card.accuracy.low, card.accuracy.high)]
        values["scale"] = charts.axis(ends or [0, 1], 220, 640)
    return render("calibration.html", **values)


def write_page(path: PathLike, policy: FittedPolicy, found: Diagnosis | None) -> None:
    with replacing(path) as file:
        file.write(as_html(policy, found, "page.html"))


def _curves(policy: FittedPolicy, found: Diagnosis) -> dict[str, Any]:
    if not found.by_coverage:
        return {"by_coverage": None, "by_calls": None}
    measured, certificate = policy.measured, policy.certificate
    risk = spend = None
    if measured and measured.accuracy is not None:
        risk = measured.coverage, 1 - measured.accuracy
        spend = None if certificate else (measured.calls, measured.coverage * measured.accuracy)
    limit = certificate.max_error if certificate else None
    return {
        "by_coverage": charts.curve(found.by_coverage, risk, limit, shares=True),
        "by_calls": charts.curve(found.by_calls, spend, found.best_single, shares=False),
    }


def _headline(found: Diagnosis) -> str:
    judges, cases = count(len(found.judges), "judge"), count(found.cases, "case")
    return f"{judges} on {cases}, {found.labelled:,} with a label."


def _cards(found: Diagnosis) -> list[Scorecard]:
    judges = sorted(found.judges, key=lambda card: -card.accuracy.value if card.accuracy else 1)
    return [*judges, found.jury, found.baseline]


def _figures(card: Scorecard) -> list[str]:
    rates = card.accuracy, card.balanced_accuracy, card.false_pass, card.false_fail
    return [card.name, f"{card.answered:,}", *map(_percentage, rates), _kappa(card.kappa)]


def _percentage(rate: Estimate | None) -> str:
    if rate is None:
        return "-"
    return f"{rate.value * 100:.1f} ({rate.low * 100:.0f}-{rate.high * 100:.0f})"


def _kappa(kappa: Estimate | None) -> str:
    if kappa is None:
        return "-"
    return f"{kappa.value:z.2f} ({kappa.low:z.2f} to {kappa.high:z.2f})"


def _agreement(found: Diagnosis) -> Iterator[str]:
    if found.alpha is not None:
        yield f"Krippendorff's alpha: {found.alpha:z.2f} (1 is full agreement, 0 is chance)."
    if found.effective_judges is not None:
        yield f"Effective number of judges: {found.effective_judges:.1f} of {found.compared}."
    for bloc in found.blocs:
        yield f"A bloc that errs together: {', '.join(bloc)}."
    if found.worth_labelling:
        ids = ", ".join(one_line(case, 60) for case in found.worth_labelling)
        yield f"Most worth labelling, as they split the judges most: {ids}."
        yield "Those tell judges apart soonest. For a certified error rate, label a random sample."


def _about(policy: FittedPolicy, found: Diagnosis | None) -> Iterator[str]:
    if not policy.judges:
        yield policy.note
        return
    if (proof := policy.certificate) and proof.certified:
        yield from _certified(proof)
    if (measured := policy.measured) and measured.accuracy_interval:
        low, high = measured.accuracy_interval
        spent = {
            "calls": "",
            "tokens": f" ({measured.cost:,.0f} tokens)",
            "dollars": f" ({money(measured.cost)})",
        }
        yield (
            f"In cross-validation on {measured.cases:,} cases, the policy asks "
            f"{measured.calls:.1f} judges a case"
            f"{spent[policy.cost_unit]}, decides {measured.coverage:.0%} of the cases and is right "
            f"on {measured.accuracy:.1%} of those ({low:.0%} to {high:.0%}). Its probabilities "
            f"promised {measured.stated or 0:.1%}."
        )
        if measured.false_pass is not None and measured.false_fail is not None:
            yield (
                f"It passes {measured.false_pass:.1%} of the cases labelled fail, and fails "
                f"{measured.false_fail:.1%} of those labelled pass."
            )
        if found and found.best_single is not None:
            yield (
                "The best single judge, chosen anew for each fold without seeing it, is right on "
                f"{found.best_single:.1%} of all the cases."
            )
    if policy.required:
        yield f"It passes no case unless these, asked first, do: {', '.join(policy.required)}."
    course = "It asks in this order, and stops when another judge isn't worth the cost."
    if policy.min_probability > 0.5:
        course += f" It abstains unless it is {policy.min_probability:.1%} sure."
    if (to_pass := policy.min_pass_probability or 0) > policy.min_probability:
        course += (
            f" It abstains rather than pass a case that is under {to_pass:.1%} likely to be one."
        )
    yield f"{course} A weight is what a pass, rather than a fail, adds to the log-odds."
    if policy.by:
        other = "makes it abstain" if policy.certificate else "adds nothing"
        yield f"A case's {policy.by} adds its intercept to them. A missing or unlisted one {other}."


def _certified(proof: Certificate) -> Iterator[str]:
    claims = []
    if proof.max_error:
        claims.append(f"is wrong on at most {proof.max_error * 100:g}% of those it decides")
    if proof.max_false_pass:
        claims.append(f"passes at most {proof.max_false_pass * 100:g}% of those that should fail")
    yield (
        f"Certified at {proof.confidence * 100:g}% confidence: on cases like those labelled, "
        f"the policy {', and '.join(claims)}. Of "
        f"{proof.tested:,} cases kept out of the fit, it decided {proof.decided:,} "
        f"({proof.decided / max(proof.tested, 1):.0%}) with {count(proof.errors, 'error')}."
    )
    if proof.max_false_pass:
        yield f"It passed {proof.false_passes} of the {proof.labelled_fail} labelled fail."


def _members(policy: FittedPolicy) -> list[list[str]]:
    """Every seat that it may ask, in that order."""
    rows = {seat: [seat, "vote", "must pass", "-"] for seat in policy.required}
    for member in policy.judges:
        weight = f"{member.weight:+z.2f}"
        if member.name in policy.required:
            weight = f"must pass, {weight}"
        elif policy.lone_judge and not member.weight:
            weight = "stands in"
        rows[member.name] = [member.name, member.reads, weight, f"{member.cost:,.5g}"]
    return [["judge", "reads its", "weight", f"{policy.cost_unit} if asked"], *rows.values()]


def _intercepts(policy: FittedPolicy) -> list[list[str]]:
    rows = [[name, f"{added:+z.2f}"] for name, added in policy.intercepts.items()]
    return [[policy.by, "intercept"], *rows] if policy.by else []


def _wrapped(lines: Sequence[str], bullet: str = "") -> str:
    hanging = textwrap.TextWrapper(100, bullet, " " * len(bullet), break_on_hyphens=False)
    return "\n".join(hanging.fill(one_line(line, 3000)) for line in lines)


def _aligned(rows: list[list[str]]) -> str:
    names = [one_line(row[0], 40) for row in rows]
    room = max(map(cell_len, names))
    widths = [max(map(len, column)) + 2 for column in zip(*(row[1:] for row in rows), strict=True)]
    return "\n".join(
        name + " " * (room - cell_len(name)) + "".join(map(str.rjust, row[1:], widths))
        for name, row in zip(names, rows, strict=True)
    )
