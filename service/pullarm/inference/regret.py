"""Estimated regret: what the best eligible arm would have earned, less what the chosen one did.

Decisions are judged in hindsight, by the policy's latest estimates, because the estimates of the time were
at their worst when regret was highest. A sample of recent decisions is kept for that. The oldest are judged
for good when it is full or when many rewards have come since, so memory is bounded and drift is followed.

The latest estimates are at the present level, which may be day's or night's. So the gaps between arms are
scaled by what those decisions really earned, against what the estimates would have them earn.
"""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pullarm.core.events import ActionSet, Decisions, FeedbackBatch, Logged
from pullarm.core.learner import Learner
from pullarm.core.queries import DrawRequest, blocks
from pullarm.numerics.features import NO_FEATURES, Features

_MAX_GROUPS = 384
_MAX_SIZE = 8_000
"""About the arms to score in all the groups. Each estimate scores them again."""
_MIN_GROUPS = 16
_DECISIONS_A_STRIDE, _MAX_STRIDE = 300, 64
"""One decision in `stride` is sampled, since judging one costs as much as making it. The stride grows by 1
after each 300 decisions."""
_USUAL_WIDTH = 20
_PRIOR_REWARDS = 5
"""The scale is pulled towards 1 as if by this many rewards."""
_EPOCH_REWARDS = 1_000
_EPOCH_REWARDS_AN_ARM = 50

Key = tuple[ActionSet, Features, int]
"""The arms, the context and the epoch, which decisions in a group share."""


class _Group(Struct, array_like=True):
    size: int
    chosen: dict[int, int]
    """How many decisions went to each position in the action set."""
    since: tuple[float, float] | None = None
    """All the bandit's rewards and outcomes before the group's first decision. None where other traffic, such
    as later slots, is mixed in with them."""


class StoredRegret(Struct, array_like=True):
    settled: float
    decisions: int
    rewards: int
    epoch: int
    features: list[Features]
    groups: list[tuple[ActionSet, list[int], Features, int, _Group]]
    """The action sets' features are positions in `features`, since many share them."""
    earned: tuple[float, float] | None = (0.0, 0.0)


class Regret:
    """Covers first slots that the policy drew, with values as budgets paced them.

    Decisions that are alike are counted exactly, and the others are sampled.
    """

    def __init__(self, stored: StoredRegret | None = None) -> None:
        stored = stored or StoredRegret(0.0, 0, 0, 0, [], [])
        self._settled, self._decisions = stored.settled, stored.decisions
        self._rewards, self._epoch = stored.rewards, stored.epoch
        self._groups: dict[Key, _Group] = {}
        # Most groups have the same action set, and one copy of it is enough.
        known: dict[ActionSet, ActionSet] = {}
        for bare, features, context, epoch, group in stored.groups:
            whole = (
                replace(bare, features=tuple(stored.features[at] for at in features)) if features else bare
            )
            self._groups[known.setdefault(whole, whole), context, epoch] = group
        self._size = sum(group.size for group in self._groups.values())
        self._earned = stored.earned

    def dump(self) -> StoredRegret:
        table: dict[Features, int] = {}
        groups = [
            (
                replace(action_set, features=()),
                [table.setdefault(each, len(table)) for each in action_set.features],
                context,
                epoch,
                group,
            )
            for (action_set, context, epoch), group in self._groups.items()
        ]
        return StoredRegret(
            self._settled, self._decisions, self._rewards, self._epoch, list(table), groups, self._earned
        )

    def fold(self, events: Sequence[Logged], learner: Learner) -> None:
        """Call after the learner has folded the same events."""
        definition = learner.definition
        silence = definition.silence
        for _, event in events:
            if isinstance(event, Decisions):
                self._add(event, definition.policy.contextual)
            elif isinstance(event, FeedbackBatch):
                self._rewards += sum(row.reward not in (None, silence) for row in event.rows)
                if self._rewards >= max(_EPOCH_REWARDS, _EPOCH_REWARDS_AN_ARM * len(learner.arm_index.live)):
                    self._rewards, self._epoch = 0, self._epoch + 1
        if self._earned is not None:
            evidence = learner.lifetime_evidence()
            self._earned = float(evidence.total.sum()), float(evidence.count.sum())
        self._settle(learner)

    def erase(self, contexts: Collection[Features], learner: Learner) -> None:
        """Judges the decisions with these contexts for good, so that the contexts can go."""
        self._judge_for_good([key for key in self._groups if key[1] in contexts], learner)

    def estimate(self, learner: Learner) -> float:
        """In reward units. Decisions that wait for exposure count by the share that got it."""
        tally = learner.tallies.overall()
        shown = tally.decisions / max(tally.decisions + tally.unexposed, 1)
        return (self._settled + _judge(self._groups, learner, self._earned)) * shown

    def _add(self, batch: Decisions, contextual: bool) -> None:
        contexts = batch.context if contextual else []
        first = self._decisions
        self._decisions += len(batch.arm)
        if len(batch.action_sets) == 1 and not (contexts or batch.slot or batch.source or batch.pacing):
            group = self._groups.get((batch.action_sets[0], NO_FEATURES, self._epoch))
            if group is not None:
                chosen = group.chosen
                for position in batch.arm:
                    chosen[position] = chosen.get(position, 0) + 1
                return
        if batch.slot or batch.source:
            self._earned = None
        # Wide action sets are costly to judge, so their sample thins out sooner.
        width = (
            len(batch.action_sets[0].ids)
            if batch.action_sets and (contexts or batch.pacing or batch.action_sets[0].listed)
            else 0
        )
        stride = min(
            _MAX_STRIDE, 1 + first * max(width, _USUAL_WIDTH) // (_DECISIONS_A_STRIDE * _USUAL_WIDTH)
        )
        for row, position in enumerate(batch.arm):
            # A hash of the count, since every nth decision could fall in step with the traffic.
            sampled = (first + row) * 2654435761 % 2**32 * stride < 2**32
            if (
                (contexts and not sampled)
                or (batch.slot and batch.slot[row])
                or (batch.source and batch.source[row])
            ):
                continue
            action_set, context = batch.action_set_of(row), contexts[row] if contexts else NO_FEATURES
            if batch.pacing:
                if not sampled:
                    continue
                action_set = _paced(action_set, batch.pacing)
            group = self._groups.get((action_set, context, self._epoch))
            weight = stride if contexts or batch.pacing or group is None else 1
            if group is None and sampled:
                own_features = sum(map(len, action_set.features)) if batch.replacements else 0
                size = (len(action_set.ids) if action_set.listed or context else 1) + (
                    len(context) + own_features
                ) // 64
                group = self._groups[action_set, context, self._epoch] = _Group(size, {}, self._earned)
                self._size += size
            if group is not None:
                group.chosen[position] = group.chosen.get(position, 0) + weight

    def _settle(self, learner: Learner) -> None:
        # Settling an eighth more than needed spreads the fixed cost of judging over many folds.
        full = len(self._groups) > _MAX_GROUPS or self._size > _MAX_SIZE
        room = 7 / 8 if full else 1
        leaving: list[Key] = []
        size = self._size
        for key, group in self._groups.items():
            left = len(self._groups) - len(leaving)
            crowded = left > _MAX_GROUPS * room or (size > _MAX_SIZE * room and left > _MIN_GROUPS)
            if not crowded and key[2] >= self._epoch - 1:
                break
            leaving.append(key)
            size -= group.size
        self._judge_for_good(leaving, learner)

    def _judge_for_good(self, keys: list[Key], learner: Learner) -> None:
        leaving = {key: self._groups.pop(key) for key in keys}
        self._size -= sum(group.size for group in leaving.values())
        until = next((group.since for group in self._groups.values()), self._earned)
        self._settled += _judge(leaving, learner, until)


def _paced(action_set: ActionSet, pacing: dict[str, float]) -> ActionSet:
    values = action_set.values or (1.0,) * len(action_set.ids)
    paced = [value * pacing.get(arm, 1.0) for arm, value in zip(action_set.ids, values, strict=True)]
    return replace(action_set, values=tuple(paced))


def _judge(groups: dict[Key, _Group], learner: Learner, until: tuple[float, float] | None) -> float:
    if not groups:
        return 0.0
    counts = [group.chosen for group in groups.values()]
    total = predicted = 0.0
    for block in blocks(learner, [DrawRequest(action_set, context) for action_set, context, _ in groups]):
        query = block.query
        expected = learner.definition.policy.expected(learner.serving(), query)
        worth = query.worth(expected)
        gaps = np.where(query.eligible, worth, -np.inf).max(1, keepdims=True) - worth
        pairs = zip(block.requests, block.rows, strict=True)
        places = [block.edges[row] + at for group, row in pairs for at in counts[group]]
        weights = [count for group in block.requests for count in counts[group].values()]
        total += float(block.flatten(gaps)[places] @ weights)
        predicted += float(block.flatten(expected)[places] @ weights)
    since = next(iter(groups.values())).since
    if since and until and not learner.low:
        earned, outcomes = until[0] - since[0], max(until[1] - since[1], 0.0)
        evidence = learner.memory.evidence
        prior = _PRIOR_REWARDS * evidence.squares.sum() / max(evidence.total.sum(), 1e-300) + 1e-300
        mean = predicted / sum(sum(chosen.values()) for chosen in counts)
        total *= float((max(earned, 0.0) + prior) / (max(mean, 0.0) * outcomes + prior))
    return total * learner.span
