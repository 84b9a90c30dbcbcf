"""Measure calibration: on real votes, against known truth, and for speed.

    python benchmarks/calibration.py splits llmbar.csv trec_rag24.csv realmistake.csv
    python benchmarks/calibration.py splits --seeds 1000 1100 llmbar.csv
    python benchmarks/calibration.py simulations
    python benchmarks/calibration.py speed

docs/calibration.md has the method, the figures and the sources of the files.
"""

import argparse
import csv
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from jurygraph import calibrate
from jurygraph.calibration.fitting import Goal, fit_policy
from jurygraph.calibration.table import tabulate
from jurygraph.datasets.votes import read_votes

MAX_ERROR = 0.2


def fit(rows, max_error=None):
    """The policy that `calibrate` gives, without the diagnosis, which takes most of its time."""
    recorded = read_votes(rows)
    table = tabulate(recorded.records, sorted(recorded.seats))
    return fit_policy(table.shuffled(), Goal(max_error))


def one_split(rows, seed):
    order = np.random.default_rng(seed).permutation(len(rows))
    train, test = ([rows[at] for at in half] for half in np.split(order, [len(rows) // 2]))

    def right(half):
        """For each judge, its share of right votes. No answer is a miss."""
        recorded = read_votes(half)
        hits = [[r.votes[j].status == r.label for j in recorded.seats] for r in recorded.records]
        return np.mean(hits, axis=0)

    def run(max_error):
        policy = fit(train, max_error)
        if not seed and policy.judges != calibrate(train, max_error).judges:
            raise SystemExit("This benchmark no longer fits what calibrate does.")
        verdicts = policy.replay(test)
        decided = [v for v in verdicts if v.status in ("pass", "fail")]
        hits = sum(v.status == v.metadata["label"] for v in decided)
        promised = sum(max(v.score, 1 - v.score) for v in decided)
        calls = sum(len(v.individual) for v in verdicts)
        return np.array([len(decided), hits, promised, calls]) / len(test)

    return [right(test)[right(train).argmax()], *run(None)[1:], *run(MAX_ERROR)]


def splits(options):
    for path in options.files:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        runs = np.array([one_split(rows, seed) for seed in range(*options.seeds)])
        best, accuracy, promised, calls, decided, hits, _, asked = runs.mean(axis=0)
        gain, coverage = runs[:, 1] - runs[:, 0], runs[:, 4]
        certified, root = np.count_nonzero(coverage), len(runs) ** 0.5
        print(
            f"{path.stem}, {len(runs)} random splits (± is the standard error over them)\n"
            f"  best single judge {best:.2%}; policy {accuracy:.2%} "
            f"({100 * gain.mean():+.2f} ± {100 * gain.std() / root:.2f} points) "
            f"at {calls:.2f} calls; its probabilities promised {promised:.1%}\n"
            f"  max_error={MAX_ERROR}: certified in {certified}; "
            f"decided {decided:.1%} ± {100 * coverage.std() / root:.1f}"
        )
        if certified:
            calls = asked * len(runs) / certified
            print(f"  when certified: error {1 - hits / decided:.1%} at {calls:.1f} calls")


def ordinary(random):
    """Five judges of mixed skill and leniency, whose errors share a cause."""
    skill, leniency = random.uniform(0.2, 0.9, 5), random.normal(0, 0.3, 5)
    return skill, leniency, random.uniform(0.2, 0.7), random.uniform(0.3, 0.7)


def hardest(random):
    """Five near copies of a judge that is just over the limit, so any certificate is wrong."""
    return np.full(5, ndtri(1 - MAX_ERROR - 0.002)), np.zeros(5), 0.999999, 0.5


def chances(patterns, skill, leniency, shared, pass_rate):
    """The exact chance of each label (fail, pass) together with each pattern of votes."""
    causes = np.linspace(-6, 6, 6001)[:, None]
    weights = np.exp(-(causes[:, 0] ** 2) / 2)
    joint = []
    for sign, prior in ((-1, 1 - pass_rate), (1, pass_rate)):
        passes = ndtr((sign * skill + leniency + shared**0.5 * causes) / (1 - shared) ** 0.5)
        given = np.where(patterns[:, None], passes, 1 - passes).prod(axis=2)
        joint.append(prior * given @ weights / weights.sum())
    return np.array(joint)


def simulations(options):
    patterns = np.array(list(itertools.product([False, True], repeat=5)))
    votes = [dict(zip("abcde", pattern.tolist(), strict=True)) for pattern in patterns]
    for world in (ordinary, hardest):
        certified = broken = 0
        for seed in range(options.runs):
            random = np.random.default_rng(seed)
            joint = chances(patterns, *world(random))
            drawn = random.choice(joint.size, random.integers(200, 1001), p=joint.ravel())
            rows = [{"label": int(at >= len(votes)), **votes[at % len(votes)]} for at in drawn]
            said = np.array([v.status for v in fit(rows, MAX_ERROR).replay(votes)])
            decided = joint[:, said != "abstain"].sum()
            wrong = joint[0, said == "pass"].sum() + joint[1, said == "fail"].sum()
            certified += decided > 0
            broken += wrong > MAX_ERROR * decided
        print(
            f"{world.__name__}: {options.runs} runs, {certified} certified, "
            f"bound broken in {broken} ({broken / options.runs:.1%})"
        )


def speed(options):
    """5,000 rows by 33 judges, a third of them giving scores, with a tenth of the cells empty."""
    random = np.random.default_rng(0)
    labels = random.random(5000) < 0.5
    noise = 0.7 * random.normal(size=(5000, 1)) + 0.7 * random.normal(size=(5000, 33))
    scores = ndtr(np.outer(2 * labels - 1, random.uniform(0.1, 0.9, 33)) + noise)
    cells = np.where(np.arange(33) % 3, np.where(scores > 0.5, "pass", "fail"), scores.astype(str))
    cells[random.random(cells.shape) < 0.1] = ""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "votes.csv")
        with path.open("w", newline="") as file:
            table = [
                ["label", *(f"judge-{n}" for n in range(33))],
                *zip(labels, *cells.T, strict=True),
            ]
            csv.writer(file).writerows(table)
        for max_error in (None, 0.1):
            wall, processor = time.perf_counter(), time.process_time()
            calibrate(path, max_error)
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
            print(f"max_error={max_error}: {wall:.1f} s, of which {processor:.1f} s on a processor")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure calibration.")
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (splits, simulations, speed)}
    for run, command in parsers.items():
        command.set_defaults(run=run)
    parsers[splits].add_argument("files", nargs="+", type=Path)
    parsers[splits].add_argument("--seeds", nargs=2, type=int, default=[0, 10])
    parsers[simulations].add_argument("--runs", type=int, default=500)
    options = parser.parse_args()
    options.run(options)
