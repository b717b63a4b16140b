"""Decides which bandit a learner visits next, and how much of a core it takes from its worker.

Each row of the log must be folded some time, so waiting saves only the fixed cost of a visit. There are two
kinds. *News*, such as a reward, is folded and published as soon as the learner's share of a core allows.
*Maintenance* also covers plain decisions, which hardly move a model. Each bandit with traffic gets it once in
a period, which grows with the number of such bandits and with the worker's load.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

BUSY = 0.5
"""A worker that uses more of a core than this has no time to spare."""
MIN_PERIOD, MAX_PERIOD = 0.5, 30.0
"""Gauges are never scraped more often than the first. The second is half of Prometheus's default interval."""
_SHARE_WHEN_BUSY, _SHARE_WHEN_IDLE = 0.02, 0.9
"""Of a core, for the fixed costs of news."""
_MAINTENANCE_SHARE = 1 / 3
"""Maintenance gets this much of that share again."""
_SAVED_SECONDS = 0.1
"""Time that was not used carries over this long, so that a short burst of news is learned at once."""
_LONGEST_REST_SECONDS = 1.0
"""One slow visit must not keep other bandits' news waiting for long."""
_YIELD_SECONDS = 3.0
"""Maintenance that is due lets news go first for this long, which covers a round of a thousand bandits."""
_LEAST_GROWTH = 0.02
"""Added to each bandit's growth, so that waiting brings even an old one to the front."""
_COST_SMOOTHING = 0.05
"""The cost of maintenance is a moving average over about twenty visits."""


class Visit(NamedTuple):
    name: str
    maintains: bool


@dataclass(slots=True)
class _News:
    since: float
    growth: float
    """The new events, as a share of all that the bandit has had."""


class Agenda:
    """It has no clock or I/O of its own. Times are in seconds."""

    def __init__(self) -> None:
        self.load = 0.0
        """The worker's share of a core."""
        self.in_a_hurry = False
        """Maintenance comes as often as it may, whatever that costs."""
        self._news: dict[str, _News] = {}
        self._unmaintained: dict[str, float] = {}
        """Since when each bandit has waited for maintenance, oldest first."""
        self._added_since_visit: set[str] = set()
        self._deadlines: dict[Visit, float] = {}
        self._not_before: dict[str, float] = {}
        self._rested_at = 0.0
        self._maintenance_seconds = 0.003

    def __len__(self) -> int:
        return len(self._unmaintained)

    def __iter__(self) -> Iterator[str]:
        return iter(self._unmaintained)

    @property
    def period(self) -> float:
        needed = len(self) * self._maintenance_seconds / (self._share * _MAINTENANCE_SHARE)
        return MIN_PERIOD if self.in_a_hurry else min(max(needed, MIN_PERIOD), MAX_PERIOD)

    def add(self, name: str, now: float) -> None:
        self._unmaintained.setdefault(name, now)
        self._added_since_visit.add(name)

    def add_news(self, name: str, now: float, growth: float) -> None:
        self.add(name, now)
        self._news.setdefault(name, _News(now, _LEAST_GROWTH)).growth += growth

    def add_deadline(self, visit: Visit, now: float, seconds: float) -> None:
        """The visit comes within this time, however busy the worker is."""
        self.add(visit.name, now)
        self._deadlines[visit] = min(self._deadlines.get(visit, inf), now + seconds)

    def hold_back(self, name: str, until: float) -> None:
        """The bandit has no visit before then. Each visit holds it back until this is called again."""
        self._not_before[name] = until

    def drop(self, name: str) -> None:
        self._unmaintained.pop(name, None)
        self._added_since_visit.discard(name)
        self._deadlines.pop(Visit(name, True), None)
        self._drop_news(name)

    def take(self, now: float) -> Visit | float:
        """The visit to make now, or else when to ask again."""
        candidates = list(self._candidates(now))
        ready = [(when, visit) for when, visit in candidates if visit and when <= now]
        if not ready:
            return min([when for when, _ in candidates], default=inf)
        _, visit = min(ready, key=lambda each: each[0] + _YIELD_SECONDS * each[1].maintains)
        if self._unmaintained[visit.name] + self.period <= now:
            visit = Visit(visit.name, True)
        (self.drop if visit.maintains else self._drop_news)(visit.name)
        self._added_since_visit.discard(visit.name)
        self.hold_back(visit.name, inf)
        return visit

    def note_maintained(self, name: str) -> None:
        """A visit for news may do the maintenance too. That covers nothing that was added after it began."""
        if name not in self._added_since_visit:
            self.drop(name)

    def charge(self, visit: Visit, now: float, fixed_seconds: float) -> None:
        """Counts what a visit cost beyond its rows."""
        if visit.maintains:
            self._maintenance_seconds += _COST_SMOOTHING * (fixed_seconds - self._maintenance_seconds)
        else:
            rested_at = max(self._rested_at, now - _SAVED_SECONDS) + fixed_seconds / self._share
            self._rested_at = min(rested_at, now + _LONGEST_REST_SECONDS)

    def tidy(self, now: float) -> None:
        self._not_before = {name: moment for name, moment in self._not_before.items() if moment > now}

    @property
    def _share(self) -> float:
        spare = max(1 - self.load / BUSY, 0)
        return _SHARE_WHEN_BUSY + (_SHARE_WHEN_IDLE - _SHARE_WHEN_BUSY) * spare**2

    def _drop_news(self, name: str) -> None:
        self._news.pop(name, None)
        self._deadlines.pop(Visit(name, False), None)

    def _candidates(self, now: float) -> Iterator[tuple[float, Visit | None]]:
        """The next visit of each kind with its time, and the times at which others may come into question."""
        held, period = self._not_before, self.period
        for visit, deadline in self._deadlines.items():
            yield max(deadline, held.get(visit.name, 0.0)), visit
        for name, since in self._unmaintained.items():
            yield max(since + period, held.get(name, 0.0)), Visit(name, True)
            if held.get(name, 0.0) <= now:
                break
        if self._news and self._rested_at > now:
            yield self._rested_at, None
            return
        yield from ((until, None) for name, until in held.items() if until > now and name in self._news)
        if ready := [name for name in self._news if held.get(name, 0.0) <= now]:
            # Time is spent where the data has grown most.
            best = max(ready, key=lambda name: (now - self._news[name].since) * self._news[name].growth)
            yield self._news[best].since, Visit(best, False)
