"""Compares the clients' ledger with the log, the log with the statistics, and those with a fresh fold."""

import asyncio
import json
import math
from collections import Counter

from benchmarks.faults.traffic import BANDITS
from pullarm.engine.log.journal import Journal
from pullarm.engine.log.model import Model
from pullarm.engine.reading.stats import stats
from pullarm.engine.record import BanditRecord
from pullarm.store.opening import open_store

COUNTS = ("decisions", "rewarded_decisions", "total_reward")


def audit(stage, ledger):
    """Returns what is wrong, with how often, and the number of decisions in the logs."""
    wrong, logged = Counter(ledger.wrong), 0
    for bandit in BANDITS:
        totals = _check_log(stage.services[0], bandit, ledger, wrong)
        logged += sum(count for (_, name), count in totals.items() if name == "decisions")
        folded = asyncio.run(_fold_afresh(stage.store, bandit))
        for service in stage.services:
            for arm, live in service.arm_stats(bandit).items():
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
    # The mean allows for rewards still on their way, so it moves a little between two readings.
    means = live["mean_reward"] or 0, folded["mean_reward"] or 0
    return {**live, "mean_reward": 0} == {**folded, "mean_reward": 0} and math.isclose(*means, abs_tol=0.02)


async def _fold_afresh(where, bandit):
    """Each arm's statistics from the first entry on, with no checkpoint."""
    store = open_store(where.get("redis_url"), where.get("data_dir"))
    record = await store.load(bandit)
    journal, model = Journal(store, bandit), Model(BanditRecord.read(record).definition)
    while True:
        entries, state = await journal.read(record.revision, model.position.seq, 1 << 20)
        model.fold(entries, entries[-1].position.time if entries else state.now)
        if not entries:
            await store.close()
            return {arm["id"]: arm for arm in stats(model, state)["arms"]}
