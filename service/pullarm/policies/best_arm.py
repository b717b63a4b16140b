"""Finding the best arm at a fixed confidence, on as little traffic as it can."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from pullarm.policies.base import Policy
from pullarm.policies.comparison import learned
from pullarm.policies.comparison.bounds import TINY
from pullarm.policies.index import arm_means
from pullarm.policies.inputs import Floats, Ints, Issued, Outcomes, Query
from pullarm.policies.memory import Memory

_EVEN_SHARE = 0.02
_FOCUS = 4.0
"""How sharply traffic leaves a rival as the evidence against it grows."""


class BestArm(Policy):
    """Shares traffic between the leader and its closest rivals, and serves the winner once there is one."""

    type: Literal["best_arm"] = "best_arm"
    confidence: float = Field(default=0.95, ge=0.5, lt=1, description="How sure it must be of the winner.")

    learns_from_offers: ClassVar[bool] = True
    refuses: ClassVar[frozenset[str]] = frozenset({"count", "half_life_seconds"})

    def fold(self, memory: Memory, issued: Issued, outcomes: Outcomes) -> None:
        learned.fold(memory, issued, outcomes)

    def probabilities(self, memory: Memory, query: Query) -> Floats:
        shares = np.zeros(query.eligible.shape)
        for row, eligible in zip(shares, query.eligible, strict=True):
            arms, values = query.arms[eligible], query.values[eligible]
            compute = partial(self._shares, memory, arms, values, query.reward_offset)
            row[eligible] = memory.derived((arms.tobytes(), values.tobytes(), memory.winner), compute)
        return shares

    def _shares(self, memory: Memory, arms: Ints, values: Floats, offset: float) -> Floats:
        if len(arms) == 1:
            return np.ones(1)
        alpha = (1 - self.confidence) / (max(int(np.count_nonzero(memory.evidence.issued)), len(arms)) - 1)
        comparison = memory.derived(alpha, partial(learned.comparison, memory, offset, alpha))
        every_value = np.ones(memory.rows)
        every_value[arms] = values
        guess = int((values * (arm_means(memory)[arms] + offset)).argmax())
        leader, leads = comparison.leader(arms, guess, every_value)
        rivals = np.arange(len(arms)) != leader
        strength = np.maximum(leads.strength[rivals], 0.0)
        # Its own sums count open decisions and know no units, so the report must agree before it stops.
        if strength.min() > 1 and memory.winner in (None, arms[leader]):
            return np.where(rivals, 0.0, 1.0)

        shares = np.empty(len(arms))
        unbeaten = strength <= max(strength.min(), 1)
        shares[rivals] = np.exp(_FOCUS * (strength.min() ** 2 - strength**2)) * unbeaten
        # With equal variances, this is the leader's share at which the slowest comparison goes fastest.
        shares[leader] = np.linalg.norm(shares[rivals]) + TINY
        mixed: Floats = (1 - _EVEN_SHARE) * shares / shares.sum() + _EVEN_SHARE / len(arms)
        return mixed
