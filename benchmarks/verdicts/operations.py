"""Whether ordinary operations make the report say something false, on the real engine with a fake clock.

A shop runs a test for twelve hours. Every hour its owner may pause, resume, add or remove an arm, change the
weights or the coverage, or ship an arm and take it back. Users return and log in, requests list arms and give
values, the level of all rewards moves, and some rewards come late. The report is read every hour.

python -m benchmarks.verdicts.operations [--runs 1000] [--first-seed 0]
"""

import argparse
import asyncio
import json
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from benchmarks.verdicts.errors import holds
from pullarm.core.definition import Arm, Definition
from pullarm.core.errors import Problem
from pullarm.engine.admin.conditions import UNCONDITIONAL
from pullarm.engine.deciding.requests import ChooseRequest, RewardRequest
from pullarm.engine.engine import Engine
from pullarm.engine.learning.scheduler import Scheduler
from pullarm.engine.reading.report import read_report
from pullarm.store.sqlite.store import SqliteStore
from tests.support.experiments import check_agreement

POLICIES = ("split", "best_arm", "auto", "ucb")
HOURS, HOUR_MS, WINDOW_HOURS, BURSTS, REQUESTS = 12, 3_600_000, 1.5, 2, 150
NAME, ARMS, LEVEL = "shop", "abcde", 0.25


class Shop:
    """A decision's expected value x reward is the level, times the user's keenness, plus the arm's effect.

    It is the first arm shown that moves a user, so the true effects stay the same whatever happens later.
    """

    def __init__(self, engine, clock, policy, seed):
        self.engine, self.clock, self.policy = engine, clock, policy
        self.rng = rng = np.random.default_rng(seed)
        self.kind = rng.choice(["equal", "equal", "unequal", "slow buyers"])
        self.effects = dict(
            zip(ARMS, rng.choice([0.0, 0.08, 0.16], len(ARMS)) * (self.kind != "equal"), strict=True)
        )
        self.seasonal, self.valued = rng.random() < 0.6, rng.choice(["no", "no", "defined", "requested"])
        self.values = {arm: float(rng.choice([1, 2, 4])) if self.valued == "defined" else 1.0 for arm in ARMS}
        self.level, self.users, self.decided, self.owed = LEVEL, [], set(), defaultdict(list)
        self.unused, self.gains, self.statuses = list(ARMS[rng.integers(2, 4) :]), [], Counter()

    async def play(self):
        """The kinds of false statement that any look made."""
        arms = [{"id": arm, "value": self.values[arm]} for arm in ARMS if arm not in self.unused]
        settings = {"arms": arms, "policy": self.policy, "reward_window_seconds": WINDOW_HOURS * 3600}
        record, _ = await self.engine.catalogue.put(NAME, Definition.model_validate(settings))
        self.definition, found = record.definition, set()
        for hour in range(HOURS):
            if self.seasonal and self.rng.random() < 0.4:
                self.level = LEVEL * self.rng.choice([0.3, 1, 1.8])
            if self.rng.random() < 0.5:
                with suppress(Problem):  # Such as pausing the arm that is served.
                    await self._operate()
                self.definition = (await self.engine.catalogue.get(NAME)).definition
            for burst in range(hour * BURSTS, (hour + 1) * BURSTS):
                await self._traffic(burst)
                self.clock.ms += HOUR_MS // BURSTS
                await self.engine.notifier.learn_now(NAME)
                self.engine.handle(NAME).expire_model()
            report = await self.engine.read(NAME, read_report, 0.95, estimates=False, by=None)
            check_agreement(report)
            found |= self._faults(report)
        return found, report

    async def _operate(self):
        rng, catalogue, definition = self.rng, self.engine.catalogue, self.definition
        live = [arm.id for arm in definition.arms if not arm.paused]
        arm = definition.arms[rng.integers(len(definition.arms))]
        operation = rng.choice(["pause", "pause", "add", "remove", "weights", "coverage", "serve"])
        if definition.serve and rng.random() < 0.7:
            await catalogue.patch(NAME, {"serve": None}, UNCONDITIONAL)
        elif operation == "pause" and live != [arm.id]:
            await catalogue.patch_arm(NAME, arm.id, {"paused": not arm.paused}, UNCONDITIONAL)
        elif operation == "add" and self.unused:
            new = self.unused.pop()
            await catalogue.put_arm(NAME, Arm(id=new, value=self.values[new]), UNCONDITIONAL)
        elif operation == "remove" and live != [arm.id]:
            await catalogue.delete_arm(NAME, arm.id, UNCONDITIONAL)
        elif operation == "weights" and self.policy == "split":
            weights = {each.id: float(rng.choice([1, 1, 9])) for each in definition.arms}
            await catalogue.patch(NAME, {"policy": {"type": "split", "weights": weights}}, UNCONDITIONAL)
        elif operation == "coverage":
            await catalogue.patch(NAME, {"coverage": float(rng.choice([0.3, 0.7, 1]))}, UNCONDITIONAL)
        elif operation == "serve":
            await catalogue.patch(NAME, {"serve": arm.id}, UNCONDITIONAL)

    async def _traffic(self, burst):
        live = [arm.id for arm in self.definition.arms if not arm.paused]
        # Keen users come through a page that lists only some of the arms.
        listed = live[:2] if self.seasonal and burst % 3 == 0 else live
        visits = [self._visit(live, listed) for _ in range(REQUESTS)]
        choices = await self.engine.choose(NAME, [request for request, *_ in visits])
        for (request, user, arms, value), choice in zip(visits, choices, strict=True):
            if isinstance(choice, Problem):
                raise choice
            if choice["decision_id"] not in self.decided:
                self.decided.add(choice["decision_id"])
                self._respond(burst, request, user, choice)
                if choice.get("enrolled", True) and not self.definition.serve:
                    gain = self.effects[choice["arm"]] - np.mean([self.effects[arm] for arm in arms])
                    self.gains.append(gain * value)
        if owed := self.owed.pop(burst, None):
            for receipt in await self.engine.record_feedback(NAME, owed):
                self.statuses[receipt.code if isinstance(receipt, Problem) else receipt["status"]] += 1

    def _visit(self, live, listed):
        returns, logs_in, bid, wild = self.rng.random(4).tolist()
        alias = None
        if self.users and returns < 0.3:
            user = self.users[int(len(self.users) * returns / 0.3)]
            if logs_in < 0.3 and user.id.startswith("cookie"):
                alias, user.id = user.id, user.id.replace("cookie", "account")
        else:
            self.users.append(user := SimpleNamespace(id=f"cookie-{len(self.users)}", keenness=0.5 + logs_in))
        arms, value = listed if user.keenness > 1 else live, 0.5 + bid if self.valued == "requested" else 1.0
        offered = None if arms == live else arms
        if self.valued == "requested":
            offered = [
                {"id": arm, "value": 1e6 if wild < 0.001 and arm == arms[-1] else value} for arm in arms
            ]
        return ChooseRequest(bandit=NAME, unit=user.id, alias=alias, arms=offered), user, arms, value

    def _respond(self, burst, request, user, choice):
        arm, (luck, delay) = choice["arm"], self.rng.random(2).tolist()
        in_time = (self.level * user.keenness + self.effects[arm]) / self.values[arm]
        late = (0.01 + (0.16 - self.effects[arm]) * (self.kind == "slow buyers")) / self.values[arm]
        if luck < in_time:
            self.owed[burst + int(3 * delay)].append(
                RewardRequest(bandit=NAME, unit=request.unit, reward=1.0)
            )
        elif luck < in_time + late:
            retried = [RewardRequest(bandit=NAME, decision_id=choice["decision_id"], reward=1.0)] * 2
            self.owed[burst + 3] += retried

    def _faults(self, report):
        effects, settled = self.effects, sum(arm.settled for arm in report.arms)
        totals = dict.fromkeys(ARMS, 0.0) if self.kind == "slow buyers" else effects
        rivals = [
            arm.id for arm in report.arms if arm.id != report.winner and arm.id in self.definition.arms_by_id
        ]
        # Removing an arm takes it out of the race, so a tie with it makes no winner false.
        beaten = rivals or [min((arm.id for arm in report.arms), key=totals.get)]
        truths = [
            (arm, effects[arm.id] - effects[report.control]) for arm in report.arms if arm.effect is not None
        ]
        base = LEVEL + effects[report.control]
        faults = {
            "false winner": report.winner and any(totals[arm] >= totals[report.winner] for arm in beaten),
            "effect missed": not all(holds(arm.effect_interval, truth) for arm, truth in truths),
            "lift missed": settled and not holds(report.lift_interval, np.mean(self.gains[:settled])),
            "false mismatch": report.traffic_mismatch,
        }
        # Where the level moves, an arm has no one mean.
        if not self.seasonal:
            faults["mean missed"] = not all(
                holds(arm.interval, LEVEL + effects[arm.id]) for arm in report.arms if arm.outcomes
            )
        faults["relative effect missed"] = not all(
            holds(arm.relative_interval, truth / base)
            for arm, truth in truths
            if not (truth and self.seasonal)
        )
        return {kind for kind, made in faults.items() if made}


async def run(seed):
    """The policy, what was false, the last report and the shop."""
    policy = POLICIES[seed % len(POLICIES)]
    clock = SimpleNamespace(ms=1_800_000_000_000)
    rng = np.random.default_rng([seed, 1])
    fakes = {
        "pullarm.store.sqlite.logs.clock": lambda: clock.ms,
        "pullarm.engine.log.journal.monotonic": lambda: clock.ms / 1000,
        "pullarm.engine.deciding.batch._rng": rng.spawn(1)[0],
        "pullarm.engine.record.secrets": SimpleNamespace(token_hex=lambda size: rng.bytes(size).hex()),
    }
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        store = SqliteStore(Path(directory))
        engine = Engine(store, Scheduler(store))
        shop = Shop(engine, clock, policy, seed)
        for target, fake in fakes.items():
            stack.enter_context(patch(target, fake))
        await store.check()
        try:
            return policy, *await shop.play(), shop
        finally:
            await engine.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    counts = defaultdict(Counter)
    for seed in range(options.first_seed, options.first_seed + options.runs):
        policy, faults, report, shop = asyncio.run(run(seed))
        counts[policy].update(
            ["runs", f"ended as {report.status}", *faults, *["steady runs"] * (not shop.seasonal)]
        )
        counts[policy]["any interval missed"] += any(fault.endswith("missed") for fault in faults)
        if faults:
            print(
                json.dumps({"seed": seed, "policy": policy, "world": shop.kind, "faults": sorted(faults)}),
                flush=True,
            )
    for policy, count in counts.items():
        print(json.dumps({"policy": policy, **dict(sorted(count.items()))}))


if __name__ == "__main__":
    main()
