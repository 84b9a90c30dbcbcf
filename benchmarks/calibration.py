"""Measure calibration: on real votes, against known truth, and for speed.

    python benchmarks/calibration.py splits llmbar.csv trec_rag24.csv realmistake.csv
    python benchmarks/calibration.py splits --seeds 1000 1050 --by slice hanna.csv
    python benchmarks/calibration.py splits --budget 0.5 --cost big=2 --cost small=1 votes.csv
    python benchmarks/calibration.py simulations
    python benchmarks/calibration.py speed

docs/reference/accuracy.md has the method, the figures and the sources of the files.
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
from jurygraph.calibration.choosing import Goal
from jurygraph.calibration.fitting import fit_policy
from jurygraph.calibration.table import tabulate
from jurygraph.datasets.votes import read_votes

MAX_ERROR, MAX_FALSE_PASS = 0.2, 0.1


def as_table(rows, costs=None, by=None):
    recorded = read_votes(rows, by=by)
    return tabulate(recorded.records, sorted(recorded.seats), costs)


def fit(rows, costs=None, **goal):
    """The policy that `calibrate` gives, without the diagnosis, which takes most of its time."""
    return fit_policy(as_table(rows, costs, goal.get("by")).shuffled(), Goal(**goal))


def halves(rows, seed):
    order = np.random.default_rng(seed).permutation(len(rows))
    return [[rows[at] for at in half] for half in np.split(order, [len(rows) // 2])]


def best_judge(train, test, costs, budget):
    """The accuracy of the affordable judge that did best in training. No answer is a miss."""
    tables = [as_table(half, costs) for half in (train, test)]
    before, after = ((table.votes == table.labels[:, None]).mean(axis=0) for table in tables)
    prices = tables[0].costs[0]
    return after[np.argmax(before * (prices <= Goal(budget=budget).allowance(prices) * 1.02))]


def figures(policy, test, costs):
    """Shares of the test half, apart from `false_pass`, which is of its cases labelled fail."""
    verdicts = policy.replay(test)
    decided = [v for v in verdicts if v.status in ("pass", "fail")]
    passed = {
        label: np.mean([v.passed for v in verdicts if v.metadata["label"] == label])
        for label in ("pass", "fail")
    }
    asked = [vote.judge for verdict in verdicts for vote in verdict.individual]
    return {
        "decided": len(decided) / len(test),
        "right": sum(v.status == v.metadata["label"] for v in decided) / len(test),
        "promised": sum(max(v.score, 1 - v.score) for v in decided) / len(test),
        "cost": sum(costs[judge] if costs else 1 for judge in asked) / len(test),
        "true_pass": passed["pass"],
        "false_pass": passed["fail"],
        "fitted": bool(policy.judges),
        "alone": bool(policy.lone_judge),
        "sliced": bool(policy.by),
    }


def measure(pairs, costs, **goal):
    """Each figure, as an array over the splits."""
    policies = [fit(train, costs, **goal) for train, _ in pairs]
    if policies[0].id != calibrate(pairs[0][0], costs=costs, **goal).id:
        raise SystemExit("This benchmark no longer fits what calibrate does.")
    runs = [figures(policy, test, costs) for policy, (_, test) in zip(policies, pairs, strict=True)]
    return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def spread(shares, sign=""):
    return f"{100 * shares.mean():{sign}.1f} ± {100 * shares.std() / len(shares) ** 0.5:.1f}"


def splits(options):
    costs = {name: float(price) for name, price in (c.split("=") for c in options.cost)} or None
    goal = {"budget": options.budget, "by": options.by}
    for path in options.files:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        pairs = [halves(rows, seed) for seed in range(*options.seeds)]
        best = np.array([best_judge(*pair, costs, options.budget) for pair in pairs])
        run = measure(pairs, costs, **goal)
        print(
            f"{path.stem}, {len(pairs)} random splits (± is the standard error over them)\n"
            f"  best judge {best.mean():.1%}; policy {run['right'].mean():.1%} "
            f"({spread(run['right'] - best, '+')} points) at a cost of {run['cost'].mean():.2f}; "
            f"promised {run['promised'].mean():.1%}; one judge alone in {run['alone'].sum()}, "
            f"intercepts in {run['sliced'].sum()}"
        )
        run = measure(pairs, costs, max_error=MAX_ERROR, **goal)
        print(
            f"  max_error={MAX_ERROR}: certified in {run['fitted'].sum()}; "
            f"decided {spread(run['decided'])}%"
        )
        if run["fitted"].any():
            error = 1 - run["right"].sum() / run["decided"].sum()
            print(f"    error {error:.1%} at a cost of {run['cost'][run['fitted']].mean():.1f}")
        run = measure(pairs, costs, max_false_pass=MAX_FALSE_PASS, **goal)
        print(
            f"  max_false_pass={MAX_FALSE_PASS}: certified in {run['fitted'].sum()}; "
            f"good cases passed {spread(run['true_pass'])}%"
        )
        if run["fitted"].any():
            print(f"    false passes {run['false_pass'][run['fitted']].mean():.1%}", flush=True)


def ordinary(random):
    """Five judges of mixed skill and leniency, whose errors share a cause. It is one slice."""
    skill, leniency = random.uniform(0.2, 0.9, 5), random.normal(0, 0.3, 5)
    return [(skill, leniency, random.uniform(0.2, 0.7), random.uniform(0.3, 0.7))]


def sliced(random):
    """The same judges on four slices, which differ in their pass rate and the judges' leniency."""
    [(skill, leniency, shared, _)] = ordinary(random)
    return [
        (skill, leniency + random.normal(0, 0.4), shared, random.uniform(0.1, 0.9))
        for _ in range(4)
    ]


def copies(error, pass_rates=(0.5,)):
    """Five near copies of a judge that errs this often, on passes and on fails."""
    judges = np.full(5, ndtri(1 - error)), np.zeros(5), 0.999999
    return lambda random: [(*judges, pass_rate) for pass_rate in pass_rates]


def copies_at_both(error, false_pass):
    """Copies of a judge with these false passes, whose passes and fails are each wrong this often.

    So abstaining on either doesn't lower the error.
    """
    odds = error / (1 - error)
    found, missed = false_pass / odds, (1 - false_pass) * odds  # good cases, for each bad one
    on_good, on_bad = ndtri(found / (found + missed)), ndtri(false_pass)
    judges = np.full(5, (on_good - on_bad) / 2), np.full(5, (on_good + on_bad) / 2), 0.999999
    return lambda random: [(*judges, (found + missed) / (1 + found + missed))]


ERROR, FALSE_PASS = {"max_error": MAX_ERROR}, {"max_false_pass": MAX_FALSE_PASS}
WORLDS = [
    *(("mixed skill", ordinary, limits) for limits in (ERROR, FALSE_PASS, ERROR | FALSE_PASS)),
    *(("four slices", sliced, limits) for limits in (ERROR, FALSE_PASS, ERROR | FALSE_PASS)),
    # Just over the limit, so that any certificate is wrong.
    ("copies", copies(MAX_ERROR + 0.002), ERROR),
    ("copies", copies(MAX_FALSE_PASS + 0.002), FALSE_PASS),
    ("copies", copies_at_both(MAX_ERROR + 0.002, MAX_FALSE_PASS + 0.002), ERROR | FALSE_PASS),
    ("copies in two slices", copies(MAX_ERROR + 0.002, (0.25, 0.75)), ERROR),
    ("copies in two slices", copies(MAX_FALSE_PASS + 0.002, (0.25, 0.75)), FALSE_PASS),
]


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


def one_world(world, limits, seed):
    """Whether a policy was certified, had intercepts, and truly breaks a limit."""
    random = np.random.default_rng(seed)
    slices = world(random)
    patterns = np.array(list(itertools.product([False, True], repeat=5)))
    joint = np.hstack([chances(patterns, *each) for each in slices]) / len(slices)
    votes = [
        {"slice": f"slice {number}", **dict(zip("abcde", pattern.tolist(), strict=True))}
        for number in range(len(slices))
        for pattern in patterns
    ]
    drawn = random.choice(joint.size, random.integers(200, 1001), p=joint.ravel())
    rows = [{"label": int(at >= len(votes)), **votes[at % len(votes)]} for at in drawn]
    policy = fit(rows, by="slice" if len(slices) > 1 else None, **limits)
    said = np.array([verdict.status for verdict in policy.replay(votes)])
    false_pass, false_fail = joint[0, said == "pass"].sum(), joint[1, said == "fail"].sum()
    decided = joint[:, said != "abstain"].sum()
    rates = {
        "max_error": (false_pass + false_fail) / decided if decided else 0,
        "max_false_pass": false_pass / joint[0].sum(),
    }
    broken = any(rates[name] > limit for name, limit in limits.items())
    return bool(policy.judges), bool(policy.by), broken


def simulations(options):
    for row, (name, world, limits) in enumerate(WORLDS):
        runs = [one_world(world, limits, (seed, row)) for seed in range(options.runs)]
        certified, with_intercepts, broken = np.sum(runs, axis=0)
        print(
            f"{name}, {limits}: {options.runs} runs, {certified} certified ({with_intercepts} with "
            f"intercepts), bound broken in {broken} ({broken / options.runs:.1%})",
            flush=True,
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
    parsers[splits].add_argument("--by")
    parsers[splits].add_argument("--budget", type=float)
    parsers[splits].add_argument("--cost", action="append", default=[], metavar="JUDGE=PRICE")
    parsers[simulations].add_argument("--runs", type=int, default=300)
    options = parser.parse_args()
    options.run(options)
