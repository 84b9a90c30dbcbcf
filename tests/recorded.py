"""Simulated votes of judges who err together, and judges that vote as a row says."""

import csv
import random
from functools import cache
from unittest import mock

import numpy as np

from jurygraph import Case, Judge, Judgment, Usage, calibrate

SKILLS = {"ace": 1.1, "good": 0.8, "fair": 0.7, "coin": 0.0, "liar": -0.5}


def simulate(cases, seed=0, skills=SKILLS, shared=0.3):
    draw, rows = random.Random(seed), []
    for number in range(cases):
        label, cause = draw.random() < 0.5, draw.gauss(0, shared**0.5)
        row = {"id": f"case-{number}", "label": "pass" if label else "fail"}
        for judge, skill in skills.items():
            impression = (skill if label else -skill) + cause + draw.gauss(0, (1 - shared) ** 0.5)
            row[judge] = "pass" if impression > 0 else "fail"
        rows.append(row)
    return rows


ROWS = simulate(600)


def fitted(max_error=None):
    """The policy for `ROWS`. A fit takes a while, so the tests share these."""
    return _fitted(max_error)


@cache
def _fitted(max_error):
    return calibrate(ROWS, max_error)


def quickly(votes, max_error=None, **options):
    """`calibrate` under its loosest prior alone, not eight, for rules that hold for any weights."""
    priors = {"_OWN_VARIANCES": [5.0], "_COMMON_VARIANCES": [0.5]}
    with mock.patch.multiple("jurygraph.calibration.weights", **priors):
        return calibrate(votes, max_error, **options)


def kept_out(rows):
    """The rows that test a certificate."""
    return [rows[at] for at in np.random.default_rng(0).permutation(len(rows))[len(rows) // 3 :]]


def write(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def accuracy(verdicts):
    """Among the replayed verdicts that decided."""
    decided = [verdict for verdict in verdicts if verdict.status in ("pass", "fail")]
    return sum(verdict.status == verdict.metadata["label"] for verdict in decided) / len(decided)


def calls(verdicts):
    return sum(len(verdict.individual) for verdict in verdicts) / len(verdicts)


class Reader(Judge):
    """Votes as its column of the case's metadata says. `seen` holds the cases it was asked."""

    def __init__(self, column, price=0.0):
        super().__init__(name=column)
        self.column, self.price, self.seen = column, price, []

    async def assess(self, case):
        self.seen.append(case)
        if (said := case.metadata[self.column]) == "error":
            raise RuntimeError("down")
        return Judgment(status=said, usage=Usage(calls=1, cost=self.price))


def readers(names=SKILLS):
    return {name: Reader(name) for name in names}


def as_case(row):
    votes = {key: value for key, value in row.items() if key not in ("id", "label")}
    return Case(output="…", id=row.get("id"), label=row.get("label"), metadata=votes)
