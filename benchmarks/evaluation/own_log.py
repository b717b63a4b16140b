"""`evaluate` on logs that `auto` made at its defaults, against what each policy truly earns on those rows.

python3 scripts/benchmark.py evaluation.own_log [--runs 5] [--pages 20000] [plain] [context] [news]
"""

import argparse
import json
import tempfile
from collections import deque
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pullarm.core.events import ActionSet
from pullarm.core.queries import DrawRequest
from pullarm.numerics.features import pack, unpack
from pullarm.offline.evaluation import evaluate
from pullarm.offline.evaluation.candidate import Candidate
from pullarm.offline.logs.layout import Layout
from pullarm.policies.registry import parse_policy
from tests.support.local import LocalBandit

SITES = {"plain": (8, 8, 1, 1), "context": (8, 8, 4, 1), "news": (40, 10, 4, 3)}
"""Arms, how many of them are eligible at a time, kinds of visitor, and slots."""
POSITION_BIAS = np.array([1, 0.6, 0.4])
BATCH, BATCH_SECONDS, DAY_SECONDS, LATE_BATCHES = 50, 10, 1000, 3


def level(milliseconds):
    """All click rates move with the day."""
    return 1 + 0.4 * np.sin(2 * np.pi * milliseconds / 1000 / DAY_SECONDS)


def make_log(path, site, pages, seed):
    """Clicks come a little late. Returns the mean click rates by kind of visitor and arm."""
    arms, eligible, kinds, slots = SITES[site]
    rng, bandit = np.random.default_rng(seed), LocalBandit("auto", arms, seed, default_reward=0)
    rates = 0.04 * np.exp(0.6 * rng.standard_normal((kinds, arms)))
    contexts = [{"kind": f"k{kind}"} if kinds > 1 else None for kind in range(kinds)]
    clicks = deque([] for _ in range(LATE_BATCHES))
    with path.open("w") as file:
        for start in range(0, pages, BATCH):
            oldest = (arms - eligible + 1) * start // pages
            action_set = ActionSet(tuple(map(str, range(oldest, oldest + eligible))))
            visitors = rng.integers(kinds, size=BATCH)
            tickets = bandit.draw([DrawRequest(action_set, pack(contexts[kind]), slots) for kind in visitors])
            clicks.append([])
            for row, ticket in enumerate(tickets):
                kind, slot = visitors[row // slots], row % slots
                click = rng.random() < rates[kind, ticket.arm] * POSITION_BIAS[slot] * level(ticket.time)
                clicks[-1] += [ticket] * int(click)
                fields = {
                    "time": ticket.time,
                    "context": contexts[kind],
                    "arms": action_set.ids,
                    "slot": slot,
                }
                fields |= {"arm": str(ticket.arm), "probability": ticket.probability, "reward": int(click)}
                print(json.dumps(fields), file=file)
            for ticket in clicks.popleft():
                bandit.reward(ticket, 1)
            bandit.wait(BATCH_SECONDS)
    return rates


def judge(path, rates, spec):
    """The result, and what the policy's first slots truly earn."""
    earned = []

    class CandidateWithTruth(Candidate):
        def update(self, rows, probabilities):
            first = rows[rows.slot == 0].compact()
            kinds = np.array(
                [int(unpack(context)["kind"][1:]) if context else 0 for context in first.context]
            )
            arms = np.array([list(map(int, each.ids)) for each in first.action_sets])[first.action_set]
            own = self.probabilities(first)
            earned.extend(
                (own.table[own.line] * rates[kinds[:, None], arms]).sum(axis=1)
                * level(self._log.file.times[first.index])
            )
            super().update(rows, probabilities)

    with patch.object(evaluate, "_candidate", CandidateWithTruth):
        result, _ = evaluate.evaluate(
            path, {spec: parse_policy(spec)}, Layout(), evaluate.Options(reward_model="context")
        )
    return result["policies"][0], np.mean(earned)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="*", default=list(SITES))
    parser.add_argument("--policies", default="auto,thompson,lin_thompson,split")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--pages", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.jsonl")
        for site in options.sites:
            found = {spec: [] for spec in options.policies.split(",")}
            for seed in range(options.first_seed, options.first_seed + options.runs):
                rates = make_log(path, site, options.pages, seed)
                for spec, runs in found.items():
                    result, truth = judge(path, rates, spec)
                    if dr := result["dr"]:
                        low, high = dr["interval"]
                        runs.append(
                            (low <= truth <= high, abs(dr["value"] / truth - 1), (high - low) / truth / 2)
                        )
            for spec, runs in found.items():
                line = f"{site}, {spec}: an estimate in {len(runs)} of {options.runs} runs"
                if runs:
                    held, errors, widths = np.array(runs).T
                    line += f", {held.sum():.0f} hold the truth; median error {np.median(errors):.0%}"
                    line += f", median half-width {np.median(widths):.0%}"
                print(line, flush=True)


if __name__ == "__main__":
    main()
