"""What recorded votes show about the judges, each alone and all together."""

from collections.abc import Sequence

import numpy as np

from jurygraph.analysis.diagnosis import Diagnosis
from jurygraph.calibration import statistics
from jurygraph.calibration.statistics import scorecard
from jurygraph.calibration.table import Floats, Table, as_number
from jurygraph.datasets.votes import Record

_MOST_TO_LABEL = 20


def diagnose(table: Table, records: Sequence[Record]) -> Diagnosis:
    labels, votes = table.labels, table.votes
    common = float(np.sum(labels == 1) > np.sum(labels == 0))
    errors = statistics.correlations(np.abs(votes - labels[:, None]))
    of_errors = any(r is not None for row in errors for r in row)
    matrix = errors if of_errors else statistics.correlations(votes)
    split = np.where(np.isnan(labels), disagreement(votes), 0)
    splitting = np.argsort(-split, kind="stable")[: min(_MOST_TO_LABEL, np.count_nonzero(split))]
    recorded = all(record.verdict is not None for record in records)
    return Diagnosis(
        cases=len(table),
        labelled=int(np.isfinite(labels).sum()),
        judges=[scorecard(*judge, labels) for judge in zip(table.names, votes.T, strict=True)],
        jury=scorecard(
            "the jury" if recorded else "the majority", jury_votes(table, records), labels
        ),
        baseline=scorecard(
            "always pass" if common else "always fail", np.full(len(table), common), labels
        ),
        alpha=statistics.krippendorff_alpha(votes),
        correlations=matrix,
        correlations_of="errors" if of_errors else "votes",
        compared=statistics.comparable(matrix),
        effective_judges=statistics.effective_judges(errors),
        blocs=[[table.names[index] for index in bloc] for bloc in statistics.blocs(errors)],
        worth_labelling=[records[index].id for index in splitting],
    )


def jury_votes(table: Table, records: Sequence[Record]) -> Floats:
    """The recorded verdicts, or else the majority of those who voted, in which a tie fails."""
    verdicts = [record.verdict for record in records if record.verdict is not None]
    if len(verdicts) == len(records):
        return np.array([as_number(verdict.status) for verdict in verdicts])
    passes, fails = np.sum(table.votes == 1, axis=1), np.sum(table.votes == 0, axis=1)
    return np.where(passes + fails > 0, passes > fails, np.nan)


def disagreement(votes: Floats) -> Floats:
    """For each case, how many pairs of judges disagree."""
    pairs: Floats = np.sum(votes == 1, axis=1) * np.sum(votes == 0, axis=1).astype(float)
    return pairs
