"""The traffic that `best_arm` needs before the report names a winner, as a share of what `split` needs.

python -m benchmarks.verdicts.traffic [--runs 50]
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np

from benchmarks.verdicts.trial import Clicks, Trial
from pullarm.data import headline_tests

CASES = {
    "10 arms, 2 contenders": [0.12, 0.10] + [0.05] * 8,
    "10 arms, 3 contenders": [0.12, 0.10, 0.10] + [0.05] * 7,
    "20 arms, 3 contenders": [0.06, 0.05, 0.05] + [0.03] * 17,
    "10 arms, evenly spaced": np.linspace(0.05, 0.23, 10).tolist(),
}
GIVE_UP_AT = 10_000_000


def until_winner(spec, rates, seed):
    """The decisions made, and whether the winner is right (None without one). A batch adds 5%."""
    trial = Trial(spec, Clicks(np.array(rates)), seed)
    while trial.settled < GIVE_UP_AT:
        trial.advance(max(500, trial.settled // 20))
        if winner := trial.winner():
            return trial.settled, rates[int(winner)] == max(rates)
    return trial.settled, None


def compare(tests):
    results = {
        spec: [until_winner(spec, rates, seed) for seed, rates in enumerate(tests)]
        for spec in ("split", "best_arm")
    }
    split, best_arm = (np.array([decisions for decisions, _ in runs]) for runs in results.values())
    return {
        "runs": len(tests),
        "split": round(split.mean()),
        "best_arm": round(best_arm.mean()),
        "ratio": round(best_arm.sum() / split.sum(), 3),
        "median ratio": round(np.median(best_arm / split), 3),
        "wrong": {spec: sum(right is False for _, right in runs) for spec, runs in results.items()},
        "undecided": {spec: sum(right is None for _, right in runs) for spec, runs in results.items()},
    }


def large_headline_tests():
    """Every test of ten or more headlines in the exploratory split, outside the months in doubt.

    From the Upworthy Research Archive (Matias, Munger, Aubin Le Quere and Ebersole 2021), CC BY 4.0.
    """
    tests = {}
    with Path(__file__).with_name("upworthy_large.csv").open() as file:
        for row in csv.DictReader(file):
            tests.setdefault(row["test_id"], []).append(int(row["clicks"]) / int(row["impressions"]))
    return tests


def headlines(tests, fewest, most, runs):
    """Real tests, with their observed rates taken as true, whose best headline leads by at least a tenth."""
    ranked = [sorted(rates, reverse=True) for rates in tests.values() if fewest <= len(rates) <= most]
    return ([rates for rates in ranked if rates[0] >= 1.1 * rates[1] > 0] * runs)[:runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    runs = parser.parse_args().runs
    cases = {name: [rates] * runs for name, rates in CASES.items()}
    cases["Upworthy, 4 or 5 arms"] = headlines(headline_tests(), 4, 5, runs)
    cases["Upworthy, 6 to 9 arms"] = headlines(headline_tests(), 6, 9, runs)
    cases["Upworthy, 10 or more arms"] = headlines(large_headline_tests(), 10, 100, runs)
    for name, tests in cases.items():
        distinct = len(set(map(tuple, tests)))
        print(json.dumps({"case": name, "tests": distinct, **compare(tests)}), flush=True)


if __name__ == "__main__":
    main()
