"""What arms with a budget have spent, and a forecast of what their pending decisions will add."""

from collections.abc import Collection, Sequence
from math import log2, sqrt

import msgspec
from msgspec import Struct

from pullarm.core.definition import Definition
from pullarm.core.events import Decisions, FeedbackBatch, Logged, Unfilled
from pullarm.core.learner import Learner
from pullarm.core.pacing import MICROS, Forecast, Forecasts, micros
from pullarm.core.traffic import Traffic, cycle_ms
from pullarm.numerics.features import Features

_MAX_ACCOUNTS = 20_000
_STEPS_A_WINDOW = 64
_BINS_A_DOUBLING = 4
_DRIFT = 1.25
"""Pacing changes whom an arm is shown to, so its rate may be this much above its past one."""
_MOST_UNSEEN = 4
"""For each reward so far, at most this many are taken to be slower than any that could have come yet."""
_STALL_MS = 60_000
"""A restart can hold clicks up for about this long, however quick they usually are."""


class _Account(Struct, array_like=True):
    opened_at: int
    period_start: int
    offered: int = 0
    """The values of the period's decisions, in micros. The store's counter adds up the same numbers."""
    spent: float = 0.0
    """Value x reward, for the period's decisions."""
    # These four sums estimate the arm's rate. Each new period halves them.
    decisions: float = 0.0
    values: float = 0.0
    costs: float = 0.0
    squared_costs: float = 0.0
    unexposed: dict[int, float] = {}
    """The values of open decisions that wait for exposure, by when they were made, in coarse steps."""

    def begin_period(self, start: int) -> None:
        self.period_start, self.offered, self.spent = start, 0, 0.0
        self.decisions /= 2
        self.values /= 2
        self.costs /= 2
        self.squared_costs /= 2


class _Delays(Struct, array_like=True):
    """How long the charged rewards took, in milliseconds."""

    longest: int = 0
    counts: dict[int, int] = {}
    """In bins of the delay's logarithm."""
    answered_until: int = 0
    """When the latest decision with a reward was made."""

    def stalled_since(self, now: int) -> int:
        """The clicks of later decisions may all be held up, so their silence says nothing yet."""
        return max(self.answered_until, now - max(2 * self.longest, _STALL_MS))

    def add(self, delay: int) -> None:
        self.longest = max(self.longest, delay)
        self.counts[_delay_bin(delay)] = self.counts.get(_delay_bin(delay), 0) + 1

    def unseen(self, age: int, window_ms: int) -> float:
        """For each reward so far, how many may yet come with a delay longer than the budget's age.

        At worst, rewards go on until the window closes as densely as they came at over half of that age.
        """
        if age >= min(2 * self.longest, window_ms):
            return 0.0
        half = _delay_bin(age // 2)
        slow = sum(count for at, count in self.counts.items() if at >= half) / sum(self.counts.values())
        # Only the oldest decisions can have shown those delays, which makes them worth an eighth of the age.
        return min(slow * (window_ms - age) / (max(age, 1) / 8), _MOST_UNSEEN)


class Spend:
    """A projection of the log. A reward is charged to the period of its decision."""

    def __init__(self, definition: Definition, stored: bytes | None = None) -> None:
        self._accounts, self._delays, self._traffic = (
            msgspec.msgpack.decode(stored, type=tuple[dict[str, _Account], _Delays, Traffic])
            if stored
            else ({}, _Delays(), Traffic(cycle_ms(definition)))
        )
        self._definition = definition

    def dump(self) -> bytes:
        return msgspec.msgpack.encode((self._accounts, self._delays, self._traffic))

    def redefine(self, definition: Definition) -> None:
        self._definition = definition
        surplus = max(len(self._accounts) - _MAX_ACCOUNTS, 0)
        for arm in [arm for arm in self._accounts if arm not in definition.budgets][:surplus]:
            del self._accounts[arm]

    def erase(self, contexts: Collection[Features]) -> None:
        """It keeps only sums, so there is nothing to erase."""

    def fold(self, events: Sequence[Logged], now: int) -> None:
        has_budgets = bool(self._definition.budgets)
        if has_budgets and self._traffic.cycle != (cycle := cycle_ms(self._definition)):
            self._traffic = Traffic(cycle)
        for time, event in events:
            if type(event) is Decisions:
                if has_budgets:
                    self._traffic.add(time, event.slot.count(0) if event.slot else len(event))
                if event.budgets:
                    self._charge_decisions(time, event)
            elif type(event) is Unfilled:
                self._traffic.add(event.time, event.requests)
            elif self._accounts and type(event) is FeedbackBatch:
                self._charge_rewards(time, event)

    def spent(self, arm: str, period_start: int) -> float:
        account = self._accounts.get(arm)
        if account is None or account.period_start != period_start:
            return 0.0
        return account.offered / MICROS if self._definition.budgets[arm].per == "decision" else account.spent

    def forecasts(self, learner: Learner) -> Forecasts:
        arms = [arm for arm in self._definition.budgets if arm in self._accounts]
        if not arms:
            return Forecasts()
        since, rows = self._delays.stalled_since(learner.now), learner.arm_index.rows_of(arms)
        pending = learner.pending.pending(learner.now, stalled_since=since)[rows].tolist()
        by_arm = {
            arm: self._forecast(self._accounts[arm], decisions, learner.now)
            for arm, decisions in zip(arms, pending, strict=True)
        }
        return Forecasts(by_arm, self._traffic.forecast())

    def _forecast(self, account: _Account, pending_decisions: float, now: int) -> Forecast:
        most_reward, window_ms = max(self._definition.reward_range[1], 0.0), self._definition.window_ms
        mean_value = account.values / max(account.decisions, 1e-9)
        # A decision that waits for exposure counts as pending for twice the longest delay so far.
        since = now - (min(2 * self._delays.longest, window_ms) if account.costs else window_ms)
        unexposed = sum(values for end, values in account.unexposed.items() if end > since)
        pending = pending_decisions * mean_value + unexposed
        answered = max(account.values - pending, 1e-9)
        # Costs vary as much as a count of clicks would, if each click cost this.
        click_cost = account.squared_costs / account.costs if account.costs else mean_value * most_reward
        clicks = account.costs / click_cost if account.costs else 0.0
        rate = click_cost * (clicks + 0.5) / answered
        unseen = self._delays.unseen(now - account.opened_at, window_ms)
        # Two standard deviations above the count, on the scale of square roots.
        upper_rate = _DRIFT * (1 + unseen) * click_cost * (sqrt(clicks + 1) + 1) ** 2 / answered
        return Forecast(
            opened_at=account.opened_at,
            period_start=account.period_start,
            rate=min(rate, most_reward),
            upper_rate=min(upper_rate, most_reward),
            click_cost=click_cost,
            offered=account.offered,
            spent=account.spent,
            pending=min(pending, account.offered / MICROS),
            reserve=unseen * account.spent,
        )

    def _charge_decisions(self, time: int, batch: Decisions) -> None:
        for row, arm in enumerate(batch.arm_ids()):
            start = batch.budgets.get(arm)
            if start is None:
                continue
            account = self._accounts.get(arm) or self._accounts.setdefault(arm, _Account(time, start))
            if start != account.period_start:
                account.begin_period(start)
            value = batch.value_of(row)
            account.offered += micros(value)
            account.decisions += 1
            account.values += value
            if batch.needs_exposure and batch.needs_exposure[row]:
                end = _step_end(time, batch.window_ms)
                if end not in account.unexposed:
                    closed = time - batch.window_ms
                    account.unexposed = {at: own for at, own in account.unexposed.items() if at > closed}
                account.unexposed[end] = account.unexposed.get(end, 0.0) + value

    def _charge_rewards(self, time: int, batch: FeedbackBatch) -> None:
        for row in batch.rows:
            if row.reward:
                self._delays.answered_until = max(self._delays.answered_until, row.issued_at)
            account = self._accounts.get(row.arm)
            if account is None or row.issued_at < account.opened_at:
                continue
            if row.exposes and (end := _step_end(row.issued_at, row.window_ms)) in account.unexposed:
                account.unexposed[end] = max(account.unexposed[end] - row.value, 0.0)
            if row.reward is None:
                continue
            cost = row.value * (row.reward - (row.previous or 0.0))
            if row.issued_at >= account.period_start:
                account.spent += cost
            if cost > 0:
                account.costs += cost
                account.squared_costs += cost * cost
                self._delays.add(time - row.issued_at)


def _delay_bin(delay: int) -> int:
    return int(_BINS_A_DOUBLING * log2(max(delay, 1)))


def _step_end(time: int, window_ms: int) -> int:
    step = window_ms // _STEPS_A_WINDOW
    return time - time % step + step
