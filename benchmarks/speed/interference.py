"""The p99 of /choose at half its peak load, while reports, exports or scrapes run without a pause."""

import argparse
import subprocess
from functools import partial

from benchmarks.speed.harness import BANDIT, bodies, drive, half_load, pullarm, side_by_side
from pullarm.cli.output import print_table

READS = {"report": f"/bandits/{BANDIT}/report", "export": f"/bandits/{BANDIT}/log", "scrape": "/metrics"}


def while_reading(service, path, seconds, load):
    options = ["-t1", "-c1", f"-d{seconds}s", "--timeout", "60s", "-H", f"X-API-Key: {service.key}"]
    with subprocess.Popen(["wrk", *options, service.url + path], stdout=subprocess.DEVNULL):
        return load()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with pullarm(policy="linucb", reward_window_seconds=5) as (service, target):
        peak = drive(target, bodies(32), options.seconds)
        load = partial(drive, target, bodies(32), options.seconds, **half_load(peak))
        loads = {
            name: partial(while_reading, service, path, options.seconds, load) for name, path in READS.items()
        }
        runs = side_by_side({"nothing": load, **loads}, options.rounds)
    rows = [[name, run.rate, run.p99_ms, run.p99_ms / runs["nothing"].p99_ms] for name, run in runs.items()]
    print_table(["meanwhile", "requests/s", "p99 ms", "x with nothing"], rows)


if __name__ == "__main__":
    main()
