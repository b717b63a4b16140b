"""How often the lift over a baseline ever misses the truth.

Pages have three slots with values. The day has a cycle, users return and differ in keenness, each user's side
goes by a fixed hash, and the share falls from 1 to 0.1 while the policy improves.

python -m benchmarks.verdicts.baseline [--runs 200]
"""

import argparse
import json

import numpy as np

from pullarm.core.events import BASELINE, POLICY
from tests.support.experiments import Trial, settled

SHARES = (1.0, 0.9, 0.9, 0.5, 0.5, 0.5, 0.25, 0.25, 0.1, 0.1, 0.1, 0.1)
VALUES, SLOT_RATES = np.array([1.0, 2.0, 0.5]), np.array([0.06, 0.03, 0.02])


def run(seed, users, pages=800):
    """Whether any look missed the lift or the relative lift, and the last report's block."""
    rng = np.random.default_rng(seed)
    trial = Trial([{"id": a, "value": v} for a, v in zip("abc", VALUES, strict=True)])
    keenness = rng.gamma(1.0, size=users).clip(max=6)
    visits = rng.lognormal(size=users)
    hashes = rng.random(users)
    missed, earned, compared = np.zeros(2, bool), np.zeros(2), 0
    for step, share in enumerate(SHARES):
        user = rng.choice(users, pages, p=visits / visits.sum())
        level, gain = keenness[user] * (1 + 0.6 * np.sin(1.3 * step)), 0.9 + 0.05 * step
        own = hashes[user] < share
        clicks = rng.random((pages, 3)) < (level * np.where(own, 1.0, gain))[:, None] * SLOT_RATES
        columns = {
            "slot": [0, 1, 2] * pages,
            "source": np.where(own, BASELINE, POLICY).repeat(3).tolist(),
            "unit": list(map(str, user.repeat(3).tolist())),
        }
        batch = settled(
            "abc",
            [1, 0, 0],
            [0, 1, 2] * pages,
            clicks.ravel(),
            values=VALUES,
            baseline_share=share,
            **columns,
        )
        block = trial.edit(baseline_share=share).add(batch).report().baseline
        if share < 1:
            earned += level.sum() * (VALUES @ SLOT_RATES) * np.array([gain, 1.0])
            compared += pages
            truths = (earned[0] - earned[1]) / compared, earned[0] / earned[1] - 1
            intervals = block.lift_interval, block.relative_interval
            missed |= [
                bool(ends) and not ends[0] <= truth <= ends[1]
                for ends, truth in zip(intervals, truths, strict=True)
            ]
    return missed, block


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    for users in 300, 3000, 100_000:
        lift, relative = np.mean([run(seed, users)[0] for seed in range(runs)], axis=0)
        print(json.dumps({"users": users, "lift missed": lift, "relative lift missed": relative}), flush=True)
