"""A news site with a strong rule of its own, handed over to the default policy in steps, on the real engine.

The rule knows each story's true overall appeal at every moment, and nothing of the reader. Stories arrive
and go stale, clicks follow the time of day, and readers return.
"""

import argparse
import asyncio

import numpy as np

from pullarm.cli.output import print_table
from tests.support.engine import LocalEngine

SHARES = (1, 0.9, 0.7, 0.5, 0.3, 0.1, 0.1)
LIVE, TOPICS, READERS = 12, 4, 20_000
SLOT_FACTORS = np.array([1, 0.6, 0.4])
ROUNDS_A_STEP, ROUNDS_A_STORY, PAGES_A_ROUND = 60, 20, 200
ROUNDS_A_STRETCH = 10


async def hand_over(seed):
    """Returns each stretch's expected clicks as a share of the rule's, and the lift that was reported."""
    rng = np.random.default_rng(seed)
    stories = LIVE + len(SHARES) * ROUNDS_A_STEP // ROUNDS_A_STORY
    appeal, topic = rng.lognormal(np.log(0.04), 0.4, stories), rng.integers(TOPICS, size=stories)
    follows, keenness = rng.integers(TOPICS, size=READERS), rng.lognormal(0, 0.3, READERS)
    earned = []
    async with LocalEngine() as site:
        await site.define([], open_arms=True, sticky=False, baseline_share=1, reward_window_seconds=120)
        for number in range(len(SHARES) * ROUNDS_A_STEP):
            share = SHARES[number // ROUNDS_A_STEP]
            if number % ROUNDS_A_STEP == 0:
                await site.edit(baseline_share=share)
            live = np.arange(LIVE) + number // ROUNDS_A_STORY
            age = number - (live - LIVE + 1) * ROUNDS_A_STORY
            overall = appeal[live] * 0.5 ** (age / (LIVE * ROUNDS_A_STORY)) * (1 + 0.5 * np.sin(number / 11))
            readers = rng.integers(READERS, size=PAGES_A_ROUND)
            rates = (
                overall * np.where(follows[readers, None] == topic[live], 2.2, 0.6) * keenness[readers, None]
            )
            rule = np.argsort(-overall)[:3]
            page = {
                "arms": [{"id": int(story), "features": {"topic": f"t{topic[story]}"}} for story in live],
                "baseline": live[rule].tolist(),
                "count": 3,
            }
            pages = await site.choose(
                [{**page, "unit": int(each), "context": {"follows": f"t{follows[each]}"}} for each in readers]
            )
            shown = np.array([[int(slot["arm"]) - live[0] for slot in each["slots"]] for each in pages])
            clicks = np.take_along_axis(rates, shown, 1) * SLOT_FACTORS
            by_rule = rates[:, rule] @ SLOT_FACTORS
            earned.append((clicks.sum(), by_rule.sum()))
            hits = zip(*(rng.random(clicks.shape) < clicks).nonzero(), strict=True)
            await site.reward([{"decision_id": pages[at]["slots"][slot]["decision_id"]} for at, slot in hits])
            site.wait(121)
            await site.stats()
        report = await site.report()
    stretches = np.reshape(earned, (-1, ROUNDS_A_STRETCH, 2)).sum(1)
    return stretches[:, 0] / stretches[:, 1], report.baseline


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    seeds, rows = parser.parse_args().seeds, []
    for seed in seeds:
        stretches, baseline = asyncio.run(hand_over(seed))
        steps = stretches.reshape(len(SHARES), -1).mean(1)
        rows.append([seed, stretches.min(), *steps, "{:.3f} to {:.3f}".format(*baseline.relative_interval)])
    columns = ["seed", "worst stretch", *(f"share {share}" for share in SHARES), "reported relative lift"]
    print_table(columns, rows, "Expected clicks as a share of the rule's")


if __name__ == "__main__":
    main()
