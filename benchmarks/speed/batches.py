"""Decisions a second in batches of 1,000 over HTTP, against the peers called in process with no HTTP."""

import argparse
import http.client
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from benchmarks.speed.harness import bodies, pullarm
from benchmarks.speed.peers import PEERS
from benchmarks.speed.throughput import POLICIES
from pullarm.cli.output import print_table

BATCH = 1000


def in_process(peer, requests, seconds):
    contexts = [request.get("context") for request in requests]
    done, start = 0, time.perf_counter()
    while time.perf_counter() < start + seconds:
        for decision, _, _ in [peer.choose(context) for context in contexts][::5]:
            peer.reward(decision, 1.0)
        done += BATCH
    return done / (time.perf_counter() - start)


def over_http(service, requests, seconds, callers=2, reward=None):
    # Each item's @ becomes a number of its own, and a new one in each batch.
    items = [
        json.dumps(each, separators=(",", ":")).replace("@", f"{at}-@") for at, each in enumerate(requests)
    ]
    body, told = f'{{"requests":[{",".join(items)}]}}'.encode(), reward or {"reward": 1}
    start = time.perf_counter()

    def call(_):
        connection, done = http.client.HTTPConnection("127.0.0.1", service.port), 0

        def post(path, content):
            connection.request("POST", path, content, {"X-API-Key": service.key})
            return msgspec.json.decode(connection.getresponse().read())["results"]

        while time.perf_counter() < start + seconds:
            choices = post("/choose/batch", body.replace(b"@", b"%d" % time.monotonic_ns()))
            rewards = [
                {"bandit": request["bandit"], "decision_id": choice["decision_id"], **told}
                for request, choice in zip(requests[::5], choices[::5], strict=True)
            ]
            receipts = post("/reward/batch", msgspec.json.encode({"requests": rewards}))
            assert all(receipt["status"] == "recorded" for receipt in receipts)
            done += BATCH
        return done

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(call, range(callers))) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--callers", type=int, default=2)
    parser.add_argument("--store", choices=["redis", "sqlite"], default="redis")
    options, rows = parser.parse_args(), []
    for features, policies in POLICIES.items():
        requests = (bodies(features) * BATCH)[:BATCH]
        for policy in policies:
            with pullarm(options.store, policy=policy) as (service, _):
                loads = {
                    name: partial(in_process, make(), requests, options.seconds)
                    for name, make in PEERS.items()
                }
                loads[policy] = partial(over_http, service, requests, options.seconds, options.callers)
                runs = [{name: load() for name, load in loads.items()} for _ in range(options.rounds)]
            rates = {name: statistics.median(run[name] for run in runs) for name in loads}
            faster = max(rates[name] for name in PEERS)
            rows.append(
                [features, policy, rates[policy], *(rates[name] for name in PEERS), rates[policy] / faster]
            )
    print_table(["features", "policy", "decisions/s", *PEERS, "x faster peer"], rows)


if __name__ == "__main__":
    main()
