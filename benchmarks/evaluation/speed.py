"""`pullarm evaluate` beside vw-estimators and MABWiser, as whole processes on the same files.

python3 scripts/benchmark.py evaluation.speed [fixed] [replay] [growth]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

ARMS = [f"arm-{number}" for number in range(10)]
WEIGHTS = {arm: (number + 1) / 55 for number, arm in enumerate(ARMS)}
SPLIT = json.dumps({"type": "split", "weights": WEIGHTS})
FEATURES = 16
PEERS = Path(__file__).with_name("peers.py")


class Run(NamedTuple):
    result: dict
    cpu: float
    wall: float
    megabytes: float

    def __str__(self):
        return f"{self.cpu:.2f} s CPU, {self.wall:.2f} s wall, {self.megabytes:.0f} MB"


def measure(*command):
    started = time.perf_counter()
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    wall = time.perf_counter() - started
    return Run(json.loads(output), usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def evaluate(log, policy, *options):
    return measure(sys.executable, "-m", "pullarm", "evaluate", log, "--policy", policy, "--json", *options)


def write_log(path, rows, form):
    """A uniform log, as `csv`, `jsonl`, `context` (with vectors) or `export` (the service's fields)."""
    rng = np.random.default_rng(0)
    effects = rng.standard_normal((len(ARMS), FEATURES))
    offered = json.dumps([{"id": arm, "features": None} for arm in ARMS], separators=(",", ":"))
    template = {
        "csv": "{0},{1},0.1\n",
        "jsonl": '{{"arm":"{0}","reward":{1},"probability":0.1}}\n',
        "context": '{{"arm":"{0}","reward":{1},"probability":0.1,"context":{2}}}\n',
        "export": '{{"decision_id":"{3:032x}","time":"2026-01-01T00:00:00.000Z","unit":null,'
        '"context":{{"device":"ios","age":41}},"arms":{4},"arm":"{0}","probability":0.1,"slot":0,'
        '"reward":{1}.0,"status":"rewarded","cursor":"0badcafe-{3}-1767225600000-0"}}\n',
    }[form]
    with path.open("w") as file:
        file.write("arm,reward,probability\n" if form == "csv" else "")
        for start in range(0, rows, 10_000):
            count = min(10_000, rows - start)
            arms, x = rng.integers(len(ARMS), size=count), rng.standard_normal((count, FEATURES)).round(3)
            clicks = rng.random(count) < 1 / (1 + np.exp(1 - (x * effects[arms]).sum(axis=1) / 2))
            contexts = x.tolist() if form == "context" else [None] * count
            each = enumerate(zip(arms.tolist(), clicks.tolist(), contexts, strict=True), start)
            file.writelines(
                template.format(ARMS[arm], int(click), context, row, offered)
                for row, (arm, click, context) in each
            )
    return path


def compare(title, ours, theirs):
    print(f"{title}: {theirs.cpu / ours.cpu:.1f}x by CPU, {theirs.wall / ours.wall:.1f}x by wall clock")
    print(f"  pullarm {ours}; peer {theirs}", flush=True)


def fixed(folder, peer):
    for form in ("csv", "jsonl", "context", "export"):
        log = write_log(folder / ("log.csv" if form == "csv" else "log.jsonl"), 1_000_000, form)
        ours, theirs = evaluate(log, SPLIT), measure(peer, PEERS, "fixed", log, json.dumps(WEIGHTS))
        for name in ("ips", "snips"):
            assert abs(ours.result["policies"][0][name]["value"] - theirs.result[name]) < 1e-9
        compare(f"1,000,000 rows, {form}, against vw-estimators", ours, theirs)


def replay(folder, peer):
    """Each of pullarm's runs also gives the four other estimates."""
    for rows in (10_000, 50_000):
        log = write_log(folder / "log.jsonl", rows, "context")
        usual, exact = evaluate(log, "linucb"), evaluate(log, "linucb", "--replay-batch", 1)
        by_row, batched = (measure(peer, PEERS, "replay", log, json.dumps(ARMS), batch) for batch in (1, 0))
        compare(f"linucb, {rows:,} rows, at the defaults, against MABWiser row by row", usual, by_row)
        compare("both row by row", exact, by_row)
        compare("both in batches", usual, batched)
        values = [run.result["policies"][0]["replay"]["value"] for run in (usual, exact)]
        print(
            "  replay's values:", *np.round([*values, by_row.result["replay"], batched.result["replay"]], 3)
        )


def growth(folder, _peer):
    for policy, form, rows in ((SPLIT, "csv", 10**6), (SPLIT, "jsonl", 10**6), ("linucb", "context", 10**5)):
        for count in (rows, 10 * rows):
            run = evaluate(write_log(folder / "log", count, form), policy)
            print(f"{'linucb' if policy == 'linucb' else 'split'}, {form}, {count:,} rows: {run}", flush=True)


def main():
    jobs = {job.__name__: job for job in (fixed, replay, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        # A first run compiles what each side imports, as installing it would have.
        log = write_log(Path(folder, "log.jsonl"), 100, "context")
        evaluate(log, "linucb")
        evaluate(write_log(Path(folder, "log.csv"), 100, "csv"), SPLIT)
        measure(options.peer_python, PEERS, "fixed", log, json.dumps(WEIGHTS))
        measure(options.peer_python, PEERS, "replay", log, json.dumps(ARMS), 0)
        for name in options.jobs:
            jobs[name](Path(folder), options.peer_python)


if __name__ == "__main__":
    main()
