"""`jurygraph calibrate`."""

from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from jurygraph.cli import common
from jurygraph.cli.common import JsonOption
from jurygraph.cli.findings import Labels


def calibrate(
    votes: Annotated[str, Argument(help="A run's results, or a table: id, label, each judge.")],
    max_error: Annotated[
        float | None,
        Option(metavar="RATE", help="Decide only where the error is certified to be under this."),
    ] = None,
    max_false_pass: Annotated[
        float | None,
        Option(metavar="RATE", help="Certify that at most this share of bad cases is passed."),
    ] = None,
    confidence: Annotated[float, Option(metavar="RATE", help="Of the certificate.")] = 0.9,
    budget: Annotated[
        float | None,
        Option(metavar="CALLS", help="Mean calls a case: 3, or no limit with a certificate."),
    ] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="JUDGE=DOLLARS", help="A judge's cost for a case.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Fit an intercept for each of its values, if that helps."),
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Save the policy, as JSON.")] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    as_json: JsonOption = False,
    labels: Labels = None,
) -> None:
    """Measure judges against labels, and fit a policy for their jury. It calls no model."""
    costs = dict(map(_priced, cost)) if cost else None
    from jurygraph import calibration
    from jurygraph.datasets.writing import check_writable

    if out:
        check_writable(out, inputs=(votes, report, *(labels or [])))
    if report:
        check_writable(report, inputs=(votes, *(labels or [])))
    policy = calibration.calibrate(
        votes,
        max_error,
        max_false_pass=max_false_pass,
        confidence=confidence,
        budget=budget,
        costs=costs,
        labels=labels,
        by=by,
    )
    if report:
        policy.report(report)
    if out and policy.judges:
        policy.save(out)
    if as_json:
        common.print_json({"diagnosis": policy.diagnosis.to_dict(), "policy": policy.to_dict()})
    else:
        print(policy)
    if policy.judges:
        common.say(f"Saved the policy to {out}." if out else "To keep the policy, add --out FILE.")
    elif out or max_error is not None or max_false_pass is not None:
        common.say(f"There is no policy, so {out} was not written." if out else "Not certified.")
        raise Exit(common.GATE_FAILED)


def _priced(option: str) -> tuple[str, float]:
    judge, _, price = option.rpartition("=")
    try:
        return judge, float(price)
    except ValueError:
        raise BadParameter(f"--cost is like gpt=0.002, not {option!r:.40}.") from None
