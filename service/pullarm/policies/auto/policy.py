"""The default policy. It has two models, and the evidence decides which one chooses.

`rates` follows each arm's rate through time. `context` takes over once the context or the arms' features have
proved to matter. docs/auto.md describes both.
"""

import math
from collections.abc import Collection
from typing import ClassVar, Literal

import numpy as np

from pullarm.numerics.arrays import Floats
from pullarm.numerics.features import Features
from pullarm.policies.auto import rewards
from pullarm.policies.auto.context import choice as context_choice
from pullarm.policies.auto.context import learning as context
from pullarm.policies.auto.rates import choice as rates_choice
from pullarm.policies.auto.rates import model as rates
from pullarm.policies.auto.rates.epochs import Epochs
from pullarm.policies.base import Policy
from pullarm.policies.inputs import Issued, Outcomes, Query
from pullarm.policies.memory import Memory
from pullarm.policies.parts.shares import normalised

_EVENTS_A_STEP = 16
"""With fewer, a step would say too little about the level, or about a shock."""
_FEWEST_ROWS, _MOST_ROWS = 512, 20_000


class Auto(Policy):
    """The least regret with no tuning, with or without context."""

    type: Literal["auto"] = "auto"
    contextual: ClassVar[bool] = True
    reuses_probabilities: ClassVar[bool] = True
    takes_sparse_queries: ClassVar[bool] = True

    def probabilities(self, memory: Memory, query: Query) -> Floats:
        if context_choice.is_published(memory):
            return context_choice.probabilities(memory, query)
        if "auto.rates" in memory.notes:
            return rates_choice.probabilities(memory, query)
        return normalised(query.eligible)

    def expected(self, memory: Memory, query: Query) -> Floats:
        if context_choice.is_published(memory):
            return context_choice.expected(memory, query)
        if "auto.rates" in memory.notes:
            return rates_choice.expected(memory, query)
        return np.full(query.eligible.shape, memory.notes["auto.only_reward"])

    def fold(self, memory: Memory, issued: Issued, outcomes: Outcomes) -> None:
        if not len(issued) and not len(outcomes):
            return
        gains, notes = rewards.record(memory, outcomes), memory.notes
        # Where silence is ignored, a decision only counts once its reward comes.
        rows = outcomes if memory.silence is None else issued
        weights = rows.weights * rows.position_bias * (outcomes.first if memory.silence is None else 1.0)
        notes["auto.decisions"] = notes.get("auto.decisions", 0) + len(issued)
        context.fold(memory, issued, outcomes, gains)
        epochs = Epochs(memory)
        epochs.add_decisions(rows, weights)
        epochs.add_gains(outcomes, gains)

    def step_size(self, memory: Memory) -> int:
        """A step holds a few events, and grows with the data and the arms so that it costs little a row."""
        if context.has_model(memory):
            return round(context.longest_step(memory))
        decisions, scale = memory.notes.get("auto.decisions", 0), rewards.scale(memory)
        rows = max(
            _EVENTS_A_STEP / scale.events if scale else _MOST_ROWS,
            2 * math.sqrt(decisions),
            2 * memory.rows,
            _FEWEST_ROWS,
        )
        # The first step is short, to see whether the contexts need short steps.
        young = 512 + decisions if decisions else 48
        return round(min(rows, young, _MOST_ROWS, context.longest_step(memory)))

    def end_step(self, memory: Memory) -> None:
        scale = rewards.scale(memory)
        if scale and not context.has_model(memory):
            rates.learn(memory, scale)
        Epochs(memory).close()
        if context.has_begun(memory):
            context.end_step(memory, scale)

    def serving_memory(self, memory: Memory) -> Memory:
        serving, scale = memory.evidence_only(), rewards.scale(memory)
        if scale is None:
            serving.notes["auto.only_reward"] = rewards.pivot(memory) + memory.notes.get("auto.lowest", 0.0)
        elif context.has_model(memory):
            context_choice.publish(memory, serving, scale)
        else:
            rates_choice.publish(memory, serving, rates.beliefs(memory, scale), scale)
        return serving

    def reads_context(self, serving: Memory) -> bool:
        return context_choice.is_published(serving)

    def erase(self, memory: Memory, contexts: Collection[Features]) -> None:
        if context.has_begun(memory):
            context.erase(memory, contexts, rewards.scale(memory))
