"""Compares the clients' ledger with the log, the log with the statistics, and those with a fresh fold."""

import asyncio
import json
import time
from collections import Counter

import numpy as np

from benchmarks.faults.traffic import BANDITS
from pullarm.engine.bandit import BanditLoader
from pullarm.engine.learning.projections import Projections
from pullarm.store.opening import open_store

COUNTS = ("decisions", "rewarded_decisions", "total_reward")


def audit(stage, ledger):
    """Returns what is wrong, with how often, and the number of decisions in the logs."""
    wrong, logged = Counter(ledger.wrong), 0
    for bandit in BANDITS:
        totals = _check_log(stage.services[0], bandit, ledger, wrong)
        logged += sum(count for (_, name), count in totals.items() if name == "decisions")
        began = time.time()
        readings = [service.arm_stats(bandit) for service in stage.services]
        folded = asyncio.run(_fold_afresh(stage.store, bandit, (began, time.time())))
        for reading in readings:
            for arm, live in reading.items():
                wrong["statistics differ from the log"] += any(live[n] != totals[arm, n] for n in COUNTS)
                wrong["statistics differ from a fresh fold"] += not _alike(live, folded[arm])
    return +wrong, logged


def _check_log(service, bandit, ledger, wrong):
    """Returns each arm's totals, by the log."""
    unseen = {decision_id for name, decision_id in ledger.arms if name == bandit}
    seen, totals = set(), Counter()
    with service.http.stream("GET", f"/bandits/{bandit}/log") as response:
        for row in map(json.loads, response.raise_for_status().iter_lines()):
            key, arm, reward = (bandit, row["decision_id"]), row["arm"], row["reward"] or 0
            wrong["a decision is in the log twice"] += key in seen
            wrong["a decision has another arm in the log"] += ledger.arms.get(key, arm) != arm
            wrong["an acknowledged reward is lost"] += reward < ledger.rewards[key]
            wrong["a reward counts too often"] += reward > ledger.rewards[key]
            seen.add(key)
            unseen.discard(row["decision_id"])
            for name, amount in zip(COUNTS, (1, reward > 0, reward), strict=True):
                totals[arm, name] += amount
    wrong["an acknowledged decision is lost"] += len(unseen)
    wrong["an acknowledged reward is lost"] += sum((bandit, lost) in ledger.rewards for lost in unseen)
    return totals


def _alike(live, folded):
    # The mean allows for rewards still on their way, so it moves while it is being read.
    *counts, means = folded
    is_between = min(means) - 0.002 <= (live["mean_reward"] or 0) <= max(means) + 0.002
    return [live[name] for name in COUNTS] == counts and is_between


async def _fold_afresh(where, name, moments):
    """Each arm's counts, and its mean at each moment, from the first entry on, with no checkpoint."""

    async def fold(bandit):
        projections = Projections(bandit.record)
        while entries := (
            await bandit.journal.read(bandit.revision, projections.progress.position.seq, 1 << 20)
        )[0]:
            projections.fold(entries, entries[-1].position.time)
        means = []
        for moment in moments:
            projections.fold([], int(moment * 1000))
            means.append(np.nan_to_num(projections.policy.learner.mean_rewards()))
        return projections.policy.learner, np.transpose(means)

    store = open_store(where.get("redis_url"), where.get("data_dir"))
    learner, means = await BanditLoader(store, name).run(fold)
    await store.close()
    tallies = learner.tallies.by_row()
    return {
        arm: (tallies[row].decisions, tallies[row].rewarded, tallies[row].total_reward, means[row])
        for arm, row in learner.arm_index.rows.items()
    }
