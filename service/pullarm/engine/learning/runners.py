"""The runners that a learner keeps in memory, so that a visit need not load a checkpoint."""

from pullarm.engine.learning.runner import Runner
from pullarm.store.protocols import Store

_MAX_RUNNERS, _MAX_BYTES = 1_500, 2**28
_IDLE_SECONDS, _IDLE_SECONDS_IF_EMPTY = 60, 2
"""A bandit with no decision costs nothing to load, and there may be thousands of them."""
_QUIET_SECONDS, _ROOM_FOR_QUIET = 3.0, 2**24
"""Bandits whose visits are further apart than the first stay loaded only while all fit in the second."""


class Runners:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_name: dict[str, Runner] = {}
        """In order of use."""

    def peek(self, name: str) -> Runner | None:
        return self._by_name.get(name)

    def use(self, name: str) -> Runner:
        known = self._by_name.pop(name, None)
        runner = self._by_name[name] = known or Runner(self._store, name)
        return runner

    def drop(self, name: str) -> None:
        self._by_name.pop(name, None)

    def is_surplus(self, runner: Runner) -> bool:
        """Quiet bandits take turns, so the one that is being visited is the last to be needed again."""
        if runner.seconds_unused <= _QUIET_SECONDS:
            return False
        sizes = [each.footprint for each in self._by_name.values() if each.is_loaded]
        # A load costs about the same whatever the size, so the smaller ones stay.
        return sum(sizes) > _ROOM_FOR_QUIET and runner.footprint * len(sizes) >= sum(sizes)

    def evict(self, now: float) -> None:
        """Drops those that were used longest ago, when there are too many or they are idle."""
        room = _MAX_BYTES
        for rank, (name, runner) in enumerate(reversed(list(self._by_name.items()))):
            room -= runner.nbytes
            is_crowded = rank >= _MAX_RUNNERS or (rank and room < 0)
            is_idle = runner.used_at < now - (_IDLE_SECONDS if runner.events else _IDLE_SECONDS_IF_EMPTY)
            if (is_crowded or is_idle) and not runner.lock.locked():
                del self._by_name[name]
