"""What a policy is given. Arms are row numbers in its memory; rewards are scaled to [0, 1]."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pullarm.numerics.arrays import Bools, Floats, Ints
from pullarm.numerics.features import Features

N = TypeVar("N", bound=np.generic)
Advice = dict[str, list[float]]
"""Each expert's distribution: over a query's columns, or over an action set in the log."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """What is known of each arm, with delay, position and the half-life allowed for.

    The arrays may be longer than the list of arms. A spare row looks like an arm never tried.
    """

    issued: Floats
    """Decisions made, whether their outcome is known or not. Exploration bonuses count these."""
    reported: Floats
    """Decisions with a reward."""
    count: Floats
    """Outcomes: the reported ones, and the silence that has lasted long enough to mean something."""
    total: Floats
    squares: Floats
    origin: float = 0.0
    origin_squares: Floats | None = None
    """Squared distances from `origin`. They keep the variance where rewards are tiny beside their range."""

    @property
    def mean(self) -> Floats:
        """0 for an arm with no outcome."""
        return np.clip(self.total / np.maximum(self.count, 1e-12), 0.0, 1.0)

    @property
    def variance(self) -> Floats:
        mean, squares = self.mean, self.squares if self.origin_squares is None else self.origin_squares
        second_moment = squares / np.maximum(self.count, 1e-12)
        variance = np.minimum(second_moment - (mean - self.origin) ** 2, mean * (1 - mean))
        # Equal rewards leave only the rounding of their scaled values.
        return np.where(variance > 1e-12 * second_moment + 1e-15 * np.sqrt(second_moment), variance, 0.0)

    def pooled_variance(self) -> float:
        """The variance of all outcomes together. It is above 0 even while they are all alike."""
        count, means = float(self.count.sum()), self.mean
        mean = float(self.total.sum()) / max(count, 1e-12)
        scatter = float(self.count @ (self.variance + (means - mean) ** 2))
        # Two imagined outcomes, a whole range apart, keep a few poor arms from ending the search. In a range
        # that is far wider than the rewards, they are at most 30 times as far apart as the real ones reach.
        reach = abs(mean - self.origin) + (scatter / max(count, 1e-12)) ** 0.5
        apart = min(30 * reach, 1.0) if count and reach > 1e-15 else 1.0
        return (scatter + apart**2 / 2) / (count + 2)

    @property
    def outcome_share(self) -> float:
        """Of all decisions, the share that has become outcomes."""
        return float((self.count.sum() + 1) / (self.issued.sum() + 1))

    @property
    def silence_share(self) -> Floats:
        """The weight with which each arm's unreported decisions count as the default reward."""
        return np.clip((self.count - self.reported) / np.maximum(self.issued - self.reported, 1e-9), 0.0, 1.0)


@dataclass(slots=True)
class Query:
    """Requests to answer: one row for each distinct request, one column for each candidate.

    An arm has several columns when requests give it different features or values.
    """

    arms: Ints
    arm_ids: Sequence[str]
    arm_features: Sequence[Features]
    values: Floats
    in_flight: Floats
    """For each column, this worker's decisions that the evidence does not hold yet."""
    contexts: Sequence[Features]
    """All empty unless the policy is `contextual`."""
    eligible: Bools
    """Rows by columns. Each row has at least one."""
    repeats: Ints
    """How many decisions will be drawn from each row. With 0, it is answered as a lone request would be."""
    reward_offset: float = 0.0
    advice: Sequence[Advice] = ()
    cache: dict[Hashable, Any] = field(default_factory=dict)
    """For what depends only on the memory and the columns. Queries that share both may share it."""
    columns: Ints | None = None
    """Makes the query sparse: in `eligible` and the answer, each row has cells for these columns only."""

    def worth(self, rewards: Floats) -> Floats:
        """Scores in the order of value x reward, from scaled rewards with columns on the last axis."""
        return self.by_cell(self.values) * (rewards + self.reward_offset)

    def by_cell(self, by_column: NDArray[N]) -> NDArray[N]:
        """A number for each column, laid out to broadcast against `eligible`."""
        return by_column if self.columns is None else by_column.take(self.columns)

    def cells_of(self, matrix: NDArray[N]) -> NDArray[N]:
        """From all the columns for each row, to the shape of `eligible`."""
        return matrix if self.columns is None else np.take_along_axis(matrix, self.columns, 1)

    def totals(self, shares: Floats | Bools) -> Floats:
        """How many of the query's decisions each column may expect."""
        if self.columns is None:
            return np.asarray(self.repeats.dot(shares))
        expected = shares * self.repeats[:, None]
        return np.asarray(np.bincount(self.columns.ravel(), expected.ravel(), len(self.arms)), np.float64)


@dataclass(slots=True)
class LoggedDistributions:
    """Every eligible arm at each row's decision, for policies with `learns_from_distributions`."""

    arms: Ints
    eligible: Bools
    probabilities: Floats
    advice: Sequence[Advice]
    arm_rewards: Floats | None
    """Every column's reward, in the outcomes of a `full_information` policy."""


@dataclass(slots=True)
class Issued:
    """Decisions that begin to count: at once, or at exposure where that is required."""

    arms: Ints
    probabilities: Floats
    """As logged when the arm was drawn."""
    weights: Floats
    """The half-life's discount since the decision."""
    position_bias: Floats
    """How much reward the decision's slot earns, relative to a first slot."""
    times: Ints
    """When each decision was made, in milliseconds."""
    contexts: Sequence[Features]
    arm_features: Sequence[Features]
    """Those that the chosen arm had at the decision. Both are empty lists unless `contextual`."""
    distributions: LoggedDistributions | None
    """None where there are no rows, or the policy does not read them."""
    slots: Ints = field(default_factory=lambda: np.zeros(0, np.int64), kw_only=True)
    """Each decision's place on its page, from 0."""

    def __len__(self) -> int:
        return len(self.arms)


@dataclass(slots=True)
class Outcomes(Issued):
    """Rewards, each with its decision, which was issued in this fold or an earlier one."""

    rewards: Floats
    """The decision's whole reward so far."""
    first: Bools
    """False for a further reward for the same decision, under `sum`."""
    previous: Floats
    """The decision's reward before this one; 0 where `first`."""
