"""Runs with known outcomes, for the tests of comparisons and labels."""

import csv

from jurygraph import Judgment, evaluate
from tests.votes import STATUS


def as_told(case):
    """The output begins with P, F, A or E."""
    if case.output[0] == "E":
        raise RuntimeError("boom")
    return Judgment(status=STATUS[case.output[0]], reasoning=f"It says {case.output}")


def cases_of(outcomes, labels="", **fields):
    """A case for each letter. Each of `fields` is a function of the case's number, from 0."""
    usual = {"id": "c{}".format, "input": "Question {}?".format}
    return [
        {name: make(at) for name, make in (usual | fields).items() if make}
        | {"output": outcome, "label": STATUS.get(labels[at : at + 1])}
        for at, outcome in enumerate(outcomes)
    ]


def run_of(outcomes, labels="", **fields):
    return evaluate(as_told, cases_of(outcomes, labels, **fields))


def trials_of(*outcomes, **options):
    """A run of a task, with a string of trials for each case."""
    left = {f"Question {at}?": list(trials) for at, trials in enumerate(outcomes)}
    questions = [{"id": f"c{at}", "input": question} for at, question in enumerate(left)]
    options |= {"trials": len(outcomes[0]), "concurrency": 1}
    return evaluate(as_told, questions, task=lambda question: left[question].pop(0), **options)


def write_labels(path, rows, label):
    """As the labelling page saves them. `label` is a function of a result."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "trial", "label", "note", "hash"])
        writer.writerows([row.id, row.trial, label(row), "", row.hashes.case] for row in rows)
    return path
