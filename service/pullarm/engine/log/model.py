"""All that is folded from a bandit's log as it arrives, and its form as a checkpoint."""

from collections.abc import Sequence

import msgspec

from pullarm.core.definition import Definition
from pullarm.core.events import Logged
from pullarm.core.learner import Learner, StoredLearner
from pullarm.engine.log.codec import Decoded
from pullarm.inference.regret import Regret, StoredRegret
from pullarm.inference.timeline import StoredTimeline, Timeline
from pullarm.store.base import START, Checkpoint

_Stored = tuple[StoredLearner, StoredRegret, StoredTimeline]


class Model:
    KIND = "model"

    def __init__(self, definition: Definition, checkpoint: Checkpoint | None = None) -> None:
        learner, regret, timeline = (
            msgspec.msgpack.decode(checkpoint.data, type=_Stored) if checkpoint else (None, None, None)
        )
        self.position = checkpoint.position if checkpoint else START
        self.learner = Learner(definition, learner)
        self.regret = Regret(regret)
        self.timeline = Timeline(timeline)

    def fold(self, entries: Sequence[Decoded], now: int) -> None:
        events = [Logged(entry.position.time, entry.event) for entry in entries if entry.event is not None]
        for run in self.timeline.pace(events, self.learner, self.regret):
            self.learner.fold(run, now if run[-1] is events[-1] else run[-1].time)
            self.regret.fold(run, self.learner)
        if not events:
            self.learner.fold([], now)
        if entries:
            self.position = entries[-1].position

    def checkpoint(self) -> Checkpoint:
        stored: _Stored = (self.learner.dump(), self.regret.dump(), self.timeline.dump())
        return Checkpoint(self.position, msgspec.msgpack.encode(stored))
