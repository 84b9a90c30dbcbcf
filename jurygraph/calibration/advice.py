"""The diagnosis in plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import mannwhitneyu

from jurygraph.analysis.diagnosis import Diagnosis
from jurygraph.calibration.diagnosis import disagreement, jury_votes
from jurygraph.calibration.statistics import BLOC_CORRELATION, correlations, differ
from jurygraph.calibration.table import Table
from jurygraph.datasets.votes import Record

_FEW_LABELS, _FEW_OF_A_CLASS, _FEW_TO_JUDGE = 100, 20, 10
_TWINS, _TWINS_OVERLAP = 0.85, 0.9


def advise(found: Diagnosis, table: Table, records: Sequence[Record]) -> Iterator[str]:
    yield from _on_labels(found, table, records)
    if found.labelled >= _FEW_TO_JUDGE and len(found.judges) > 1:
        yield from _on_jury(found, table, records)
    yield from _on_judges(found, table)
    yield from _on_twins(found, table)
    if found.effective_judges and found.effective_judges < 0.8 * found.compared:
        yield (
            f"These judges err together: {found.compared} of them are worth about "
            f"{found.effective_judges:.1f} independent ones."
        )


def listed(names: Sequence[str]) -> str:
    *rest, last = [*names[:8], f"{len(names) - 8} more"] if len(names) > 9 else names
    return f"{', '.join(rest)} and {last}" if rest else last


def _on_labels(found: Diagnosis, table: Table, records: Sequence[Record]) -> Iterator[str]:
    labelled = np.isfinite(table.labels)
    passes, fails = int(np.sum(table.labels == 1)), int(np.sum(table.labels == 0))
    if not found.labelled:
        yield "Agreement is not accuracy: judges can agree and be wrong. Only labels can tell."
    elif found.labelled < _FEW_LABELS or min(passes, fails) < _FEW_OF_A_CLASS:
        yield (
            f"There are too few labels to say much ({passes} pass, {fails} fail): mind the "
            f"intervals. Aim for {_FEW_LABELS} or more, with at least {_FEW_OF_A_CLASS} of each."
        )
    split = disagreement(table.votes)
    if (
        min(labelled.sum(), (~labelled).sum()) >= _FEW_TO_JUDGE
        and split.std() > 0
        and mannwhitneyu(split[labelled], split[~labelled]).pvalue < 0.01
    ):
        yield (
            "The labelled cases are not like the rest: they split the judges more, or less. The "
            "figures, and any certificate, hold only for cases like them. Label a random sample."
        )
    ids = Counter(record.id for record in records if record.label)
    if repeats := ids.total() - len(ids):
        yield (
            f"{repeats} of the labelled rows repeat an id. If they are the same cases again, the "
            "figures and any certificate are too hopeful. Keep one row a case."
        )


def _on_jury(found: Diagnosis, table: Table, records: Sequence[Record]) -> Iterator[str]:
    """Here every labelled case counts, and no answer is a miss."""
    right, jury = table.votes == table.labels[:, None], jury_votes(table, records) == table.labels
    best = int(right.sum(axis=0).argmax())
    wins, losses = int(np.sum(jury & ~right[:, best])), int(np.sum(~jury & right[:, best]))
    top = right[:, best].sum() / found.labelled
    who = found.jury.name.capitalize()
    member = f"its best member, {table.names[best]}"
    figures = f"right on {jury.sum() / found.labelled:.1%} of the cases, against {top:.1%}"
    if min(found.jury.answered, found.judges[best].answered) < found.labelled:
        figures += ", where no answer is a miss"
    if differ(wins, losses):
        yield f"{who} {'beats' if wins > losses else 'is worse than'} {member}: {figures}."
    elif wins or losses:
        yield f"{who} can't be told from {member}, on these labels: {figures}."
    else:
        yield f"{who} is right on just the same cases as {member}."
    if found.baseline.accuracy and top <= found.baseline.accuracy.value < 1:
        yield (
            f'No judge is right more often than "{found.baseline.name}" '
            f"({found.baseline.accuracy.value:.1%}). Compare them by balanced accuracy."
        )


def _on_judges(found: Diagnosis, table: Table) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for card, votes in zip(found.judges, table.votes.T, strict=True):
        given, balanced, remarks = votes[np.isfinite(votes)], card.balanced_accuracy, []
        if not len(given):
            remarks.append("Never passed or failed a case: {}.")
        elif len(given) >= _FEW_TO_JUDGE and given.std() == 0:
            remarks.append("Gave the same vote on every case: {}.")
        elif balanced and card.answered >= _FEW_LABELS and balanced.value == 1:
            remarks.append("Never wrong: {}. Check that the labels didn't come from there.")
        elif balanced and card.answered >= _FEW_TO_JUDGE and balanced.high < 0.5:
            remarks.append("Worse than chance: {}. Check that pass means the same to them.")
        elif balanced and card.answered >= _FEW_TO_JUDGE and balanced.low <= 0.5:
            remarks.append("No better than chance, as far as these labels show: {}.")
        if 0 < len(given) < 0.75 * len(votes):
            remarks.append("Gave no answer on over a quarter of the cases: {}.")
        for remark in remarks:
            groups.setdefault(remark, []).append(card.name)
    yield from (remark.format(listed(names)) for remark, names in groups.items())


def _on_twins(found: Diagnosis, table: Table) -> Iterator[str]:
    """A judge is redundant beside a better one, or one that answers more, with the same votes."""
    alike, given = correlations(table.votes), np.isfinite(table.votes).astype(float)
    shared, answers = given.T @ given, given.sum(axis=0)

    def covers(kept: int, other: int) -> bool:
        # Good judges vote alike because they are right. They help each other if they err apart.
        errors = found.correlations[kept][other] if found.correlations_of == "errors" else None
        return bool(
            (alike[kept][other] or 0) >= _TWINS
            and shared[kept, other] >= max(_TWINS_OVERLAP * answers[other], _FEW_OF_A_CLASS)
            and (errors is None or errors >= BLOC_CORRELATION)
        )

    right = np.sum(table.votes == table.labels[:, None], axis=0)
    twins: dict[int, list[str]] = {}
    for index in np.lexsort((-answers, -right)).tolist():
        better = next((kept for kept in twins if covers(kept, index)), None)
        if better is None:
            twins[index] = []
        else:
            twins[better].append(table.names[index])
    word = "Redundant" if found.correlations_of == "errors" else "Perhaps redundant"
    for kept, names in twins.items():
        if names:
            yield f"{word} beside {table.names[kept]}, as they vote alike: {listed(names)}."
