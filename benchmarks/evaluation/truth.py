"""Estimates against the known truth, on logs that a live service made from real classification sets.

python3 scripts/benchmark.py evaluation.truth [--runs 100] [--rows 1000] [coverage] [replay]
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from pullarm.data import LABELLED_SETS, labelled
from pullarm.offline.evaluation.candidate import Candidate, ContextModel
from pullarm.offline.evaluation.estimates import RewardScale, Unsupported
from pullarm.offline.evaluation.evaluate import Options, evaluate
from pullarm.offline.evaluation.loaded_log import LoadedLog
from pullarm.offline.evaluation.passes import weigh
from pullarm.offline.logs.layout import Layout
from pullarm.policies.linucb import LinUcb
from pullarm.policies.split import Split
from tests.support.service import Service

LOGGERS = {"uniform": {"policy": "split"}, "learning": {"policy": "linucb", "uniform_share": 0.5}}


def serve(service, data, rng, rows, batch, log=None, **definition):
    """Visitors are drawn with replacement. Returns their right answers, and the mean reward."""
    name, visitors = service.create(data.classes, **definition), rng.integers(len(data.labels), size=rows)
    labels, total = [data.labels[visitor] for visitor in visitors], 0
    for start in range(0, rows, batch):
        requests = [{"context": data.contexts[visitor]} for visitor in visitors[start : start + batch]]
        pairs = zip(service.batch("choose", name, requests), labels[start:], strict=False)
        rewards = [
            {"decision_id": each["decision_id"], "reward": each["arm"] == label} for each, label in pairs
        ]
        service.batch("reward", name, rewards)
        total += sum(each["reward"] for each in rewards)
        service.stats(name)
    if log:
        log.write_bytes(service.http.get(f"/bandits/{name}/log").content)
    service.call("DELETE", f"/bandits/{name}")
    return labels, total / rows


class CandidateWithTruth(Candidate):
    """Also adds up the probability that it gave each row's right answer, which is what it truly earned."""

    def __init__(self, policy, loaded, labels):
        super().__init__(policy, loaded)
        self._labels, self.earned = labels, []

    def probabilities(self, rows):
        probabilities = super().probabilities(rows)
        right = [rows.action_set_of(row).ids.index(self._labels[at]) for row, at in enumerate(rows.index)]
        self.earned += probabilities.table[probabilities.line, right].tolist()
        return probabilities


def fixed_estimates(log, data, seed):
    """A split that gives each class twice the share of the next, from the commonest down."""
    shares = {label: data.labels.count(label) / len(data.labels) for label in data.classes}
    weights = {label: 0.5**rank for rank, label in enumerate(sorted(shares, key=shares.get, reverse=True))}
    truth = sum(shares[label] * weights[label] for label in shares) / sum(weights.values())
    (judged,) = evaluate(log, {"split": Split(weights=weights)}, Layout(), Options(seed=seed))[0]["policies"]
    names = ("replay", "ips", "snips", "dm", "dr")
    return truth, {name: (each["value"], each["interval"]) for name in names if (each := judged[name])}


def learning_estimates(log, labels):
    loaded = LoadedLog(log, Layout(), details=True, uniform=False, progress=lambda _: None)
    candidate = CandidateWithTruth(LinUcb(), loaded, labels)
    sums = weigh(loaded, candidate, ContextModel(loaded), lambda _: None)
    return np.mean(candidate.earned), sums.estimators.estimates(RewardScale(0, 1, 0.95), Unsupported(0, 1))


def coverage(service, log, options):
    print("set, log, policy: each estimate's coverage at 95%, and its root mean squared error")
    for dataset in LABELLED_SETS:
        data, found = labelled(dataset), defaultdict(lambda: defaultdict(list))
        for run in range(options.runs):
            for logger, definition in LOGGERS.items():
                rng = np.random.default_rng([run, logger == "uniform"])
                labels, _ = serve(service, data, rng, options.rows, 250, log, **definition)
                judged = {"split": fixed_estimates(log, data, run), "linucb": learning_estimates(log, labels)}
                for policy, (truth, estimates) in judged.items():
                    for name, (value, (low, high)) in estimates.items():
                        found[logger, policy][name].append((low <= truth <= high, (value - truth) ** 2))
        for (logger, policy), results in found.items():
            means = {name: np.mean(each, axis=0) for name, each in results.items()}
            cells = (f"{name} {covered:.0%} {squared**0.5:.4f}" for name, (covered, squared) in means.items())
            print(f"{dataset}, {logger}, {policy}:", " | ".join(cells), flush=True)


def replay(service, log, options):
    print("set: linucb's mean reward in replay and in a live run of the same length, with standard errors")
    for dataset in LABELLED_SETS:
        data, results = labelled(dataset), []
        for run in range(options.replay_runs):
            rng = np.random.default_rng([run, 2])
            serve(service, data, rng, 200 * len(data.classes), 1000, log, policy="split")
            result, _ = evaluate(log, {"linucb": LinUcb()}, Layout(), Options(reward_model="arms", seed=run))
            (judged,) = result["policies"]
            _, live = serve(service, data, rng, judged["replay_rows"], 1, policy="linucb")
            results.append((judged["replay"]["value"], live, *judged["replay"]["interval"]))
        replayed, live, low, high = np.array(results).T
        means = (
            f"{each.mean():.3f} +- {each.std(ddof=1) / len(each) ** 0.5:.3f}" for each in (replayed, live)
        )
        covered = np.mean((low <= live.mean()) & (live.mean() <= high))
        print(
            f"{dataset}:", " and ".join(means), f"| intervals hold the live mean: {covered:.0%}", flush=True
        )


def main():
    jobs = {job.__name__: job for job in (coverage, replay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--replay-runs", type=int, default=10)
    parser.add_argument("--rows", type=int, default=1000)
    options = parser.parse_args()
    with Service() as service, tempfile.TemporaryDirectory() as folder:
        for name in options.jobs:
            jobs[name](service, Path(folder, "log.jsonl"), options)


if __name__ == "__main__":
    main()
