"""Replay recorded scores through `Jury.second_opinion`, for every ordered pair of graded judges.

    python benchmarks/second_opinion.py votes/*.csv --comparisons votes/pairs.csv

A file has the columns id, label, optionally slice, and one for each judge. In a file of
comparisons, 0.5 is a tie. A file with no graded judges is passed over.

Each of ten random splits uses its first half to see how far apart two judges' skills are, and
which is the better. On its second half, the pair is set against that better judge alone. A tie,
or a case with no ruling, counts as half right, for the pair and for the judge alone.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jurygraph import Judgment, Jury
from jurygraph.testing import ScriptedModel
from jurygraph.voting.procedure import Procedure

SPLITS = 10
LIKE_SKILL = 3.0
"""In points of accuracy."""

Scores = list[float | None]
Floats = NDArray[np.float64]


class Trial(NamedTuple):
    """One ordered pair on one split. Gains are in points of accuracy."""

    pair: tuple[str, str]
    group: str
    alone: float
    gain: float
    over_first: float
    over_best: float
    judges: float


def read(path: Path) -> tuple[list[str], dict[str, Scores]]:
    """The labels, and the scores of each judge that gives more than two different ones."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    judges = {}
    for name in rows[0].keys() - {"id", "label", "slice"}:
        cells = [row.get(name) or None for row in rows]
        if not {"pass", "fail"} & set(cells) and len(set(cells) - {None}) > 2:
            judges[name] = [None if cell is None else float(cell) for cell in cells]
    return [row["label"] for row in rows], dict(sorted(judges.items()))


def vote_of(seat: str, score: float | None, pairwise: bool) -> Judgment:
    """What a graded judge with this score says."""
    if score is None or (pairwise and score == 0.5):
        return Judgment(judge=seat, status="abstain", score=score)
    return Judgment(judge=seat, passed=score > 0.5, score=score)


def credit(status: str, label: str) -> float:
    return 100.0 * (status == label) if status in ("pass", "fail") else 50.0


def trials(
    labels: list[str], judges: dict[str, Scores], pairwise: bool, near: float
) -> Iterator[Trial]:
    models = [ScriptedModel(model_name=name) for name in ("one", "other")]  # never called
    jury = Jury.second_opinion("correctness", models=models, pairwise=pairwise, near=near)
    procedure: Procedure = jury.voting_procedure

    @cache
    def hear(*scores: float | None) -> tuple[str, int]:
        recorded, votes = dict(zip(jury.seats, scores, strict=True)), dict[str, Judgment]()
        while seats := procedure.next_seats(votes):
            votes |= {seat: vote_of(seat, recorded[seat], pairwise) for seat in seats}
        return procedure.verdict(jury.name, votes).status, len(votes)

    def credits(statuses: list[str]) -> Floats:
        return np.array([credit(*each) for each in zip(statuses, labels, strict=True)])

    alone = {
        name: credits([vote_of(name, score, pairwise).status for score in scores])
        for name, scores in judges.items()
    }
    silent = {name for name, scores in judges.items() if scores.count(None) > len(labels) / 2}
    for first, second in permutations(judges, 2):
        heard = [hear(*scores) for scores in zip(judges[first], judges[second], strict=True)]
        together = credits([status for status, _ in heard])
        asked = np.array([count for _, count in heard])
        for seed in range(SPLITS):
            order = np.random.default_rng(seed).permutation(len(labels))
            train, test = order[: len(order) // 2], order[len(order) // 2 :]
            skill = {name: each[train].mean() for name, each in alone.items()}
            better = max(sorted([first, second]), key=skill.__getitem__)
            best = max(skill, key=skill.__getitem__)
            group = "like skill"
            if {first, second} & silent:
                group = "one or both mostly silent"
            elif abs(skill[first] - skill[second]) > LIKE_SKILL:
                group = "unlike, better first" if better == first else "unlike, weaker first"
            gains = (
                together[test].mean() - alone[name][test].mean() for name in (better, first, best)
            )
            yield Trial(
                (first, second), group, alone[better][test].mean(), *gains, asked[test].mean()
            )


def report(name: str, found: list[Trial], each_pair: bool) -> None:
    groups = defaultdict(list)
    for trial in found:
        groups[" then ".join(trial.pair) if each_pair else trial.group].append(trial)
    for group, members in sorted(groups.items()):
        by_pair = defaultdict(list)
        for trial in members:
            by_pair[trial.pair].append(trial.gain)
        # A pair that falls in a group on only a split or two would widen the range with noise.
        usual = [np.mean(gains) for gains in by_pair.values() if len(gains) >= SPLITS / 2]
        span = f"{min(usual):+.1f} to {max(usual):+.1f}" if usual else ""
        alone, gain, over_first, over_best, judges = np.mean([each[2:] for each in members], axis=0)
        print(
            f"| {name} | {group} | {len(members) / SPLITS:.1f} | {alone:.1f} | {gain:+.1f} "
            f"| {span} | {over_first:+.1f} | {over_best:+.1f} | {judges:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="votes on pass or fail")
    parser.add_argument("--comparisons", nargs="*", type=Path, default=[], help="votes on A or B")
    parser.add_argument("--near", type=float, default=0.25)
    parser.add_argument("--each-pair", action="store_true", help="a row for each pair of judges")
    options = parser.parse_args()
    if not (paths := dict.fromkeys([*options.files, *options.comparisons])):
        parser.error("name at least one file of votes")
    print(
        "| File | Judges | Ordered pairs | Better alone, % | Gain | Range over pairs "
        "| Over the first | Over the file's best | Judges a case |"
    )
    print("|---" * 9 + "|")
    for path in paths:
        found = trials(*read(path), path in options.comparisons, options.near)
        report(path.stem, list(found), options.each_pair)


if __name__ == "__main__":
    main()
