"""Whether `auto`, with a context and no settings, explores enough for its lift to be known.

Each kind of visitor likes one arm, and the level of all clicks follows a daily cycle.

python -m benchmarks.verdicts.lift [--runs 5] [--decisions 100000]
"""

import argparse
import json

import numpy as np

from pullarm.core.definition import Definition
from pullarm.core.draw import draw
from pullarm.core.events import FeedbackBatch, Logged
from pullarm.core.learner import Learner
from pullarm.core.outcomes import Closed
from pullarm.core.queries import DrawRequest
from pullarm.inference.projection import ExperimentProjection
from pullarm.numerics.features import pack
from tests.support.experiments import check_agreement, outcomes

BATCH, BATCHES_A_DAY, BATCH_MS = 500, 48, 1_800_000
CASES = {
    "5 arms, 12% and 2%": (5, 0.12, 0.02),
    "20 arms, 9% and 3%": (20, 0.09, 0.03),
    "4 arms, 80% and 10%": (4, 0.8, 0.1),
}
"""The arms, the rate of the one that a visitor likes, and the rate of the others."""


def run(arms, liked, other, decisions, seed):
    rng, ids = np.random.default_rng(seed), list(map(str, range(arms)))
    definition = Definition.model_validate({"arms": ids, "control": "0", "reward_window_seconds": 60})
    learner, projection = Learner(definition), ExperimentProjection(definition)
    contexts = [pack({"kind": f"k{kind}"}) for kind in range(min(arms, 6))]
    earned, even, held = 0.0, 0.0, True
    for step in range(decisions // BATCH):
        now, level = step * BATCH_MS, 1 + 0.2 * np.sin(2 * np.pi * step / BATCHES_A_DAY)
        kinds, offered = rng.integers(len(contexts), size=BATCH), learner.arm_index.default_action_set
        batch = draw(learner, [DrawRequest(offered, contexts[kind]) for kind in kinds], rng).decisions
        rates = level * np.where(kinds == batch.arm, liked, other)
        clicks = rng.random(BATCH) < rates
        rows = [batch.feedback(row, now, 1.0) for row in np.flatnonzero(clicks).tolist()]
        events = [Logged(now, batch), Logged(now + 1000, FeedbackBatch(rows))]
        for reader in learner, projection:
            reader.fold(events, now + BATCH_MS)
        projection.settle(None, [Closed(now, batch, outcomes(clicks))])
        earned, even = earned + rates.mean(), even + level * (other + (liked - other) / arms)
        if step % 10 == 9:
            report, truth = projection.report(learner.arm_index), (earned - even) / (step + 1)
            check_agreement(report)
            held &= report.lift is None or report.lift_interval[0] <= truth <= report.lift_interval[1]
    interval = report.lift_interval and np.round(report.lift_interval, 4).tolist()
    return {
        "policy over even": round(earned / even, 2),
        "true lift": round(truth, 4),
        "interval": interval,
        "always held": bool(held),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--decisions", type=int, default=100_000)
    options = parser.parse_args()
    for name, case in CASES.items():
        for seed in range(options.runs):
            print(json.dumps({"case": name, **run(*case, options.decisions, seed)}), flush=True)
