"""The interface of a policy, which holds only its parameters. Its state is in a `Memory`.

The learner calls `fold` and `end_step` with the log's rows, and publishes the result of `serving_memory`.
Workers call `probabilities` and `expected` with that.
"""

from abc import abstractmethod
from collections.abc import Collection, Hashable, Sequence
from typing import ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from pullarm.numerics.arrays import Floats
from pullarm.numerics.features import Features
from pullarm.policies.inputs import Issued, Outcomes, Query
from pullarm.policies.memory import Memory

MAX_LIVE_ARMS = 10_000


class Policy(BaseModel):
    """A subclass whose `type` field has a default, in any module of this package, can be used."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)

    type: str

    contextual: ClassVar[bool] = False
    """Reads contexts and arm features. Other policies leave them to the log."""
    learns_from_distributions: ClassVar[bool] = False
    """Needs `distributions` in what it folds."""
    folds_whole_steps: ClassVar[bool] = False
    """`fold` is called once for each step, at its end. See `SteppedPolicy`."""
    full_information: ClassVar[bool] = False
    """Is told every arm's reward, through `arm_rewards`."""
    takes_advice: ClassVar[bool] = False
    needs_advice: ClassVar[bool] = False
    lasting_units: ClassVar[bool] = False
    """A unit keeps its arm after the window."""
    reuses_probabilities: ClassVar[bool] = False
    """A worker may cache its answer for requests without a context, until the decisions in flight have
    doubled some arm's count."""
    takes_sparse_queries: ClassVar[bool] = False
    """It reads `Query.columns`, which is quicker where each request lists a few of many arms."""
    refuses: ClassVar[frozenset[str]] = frozenset()
    """What has no sound meaning for it, of: `arms` (in a request), `value`, `count`, `open_arms`,
    `half_life_seconds`, `uniform_share`, `aggregation`."""

    @abstractmethod
    def probabilities(self, memory: Memory, query: Query) -> Floats:
        """Rows by columns. A row sums to 1 over its eligible columns, and is 0 elsewhere."""

    def fold(self, memory: Memory, issued: Issued, outcomes: Outcomes) -> None:
        """Learns what the evidence does not hold. The evidence already includes both, which may be empty.

        Two folds must leave what one fold of both would. Work that is not so belongs in `end_step`.
        """

    def step_size(self, memory: Memory) -> int | None:
        """How many decisions and rewards the next step takes, or None for a policy without steps.

        It is asked when a step begins. So steps end at the same rows, however the log is read.
        """
        return None

    def end_step(self, memory: Memory) -> None:
        """Fits or filters, with the evidence as it was at the step's last row."""

    def serving_memory(self, memory: Memory) -> Memory:
        """All that `probabilities` and `expected` need, solved and ready, and little else.

        Its arrays, notes and evidence are sent to every worker. There it gets rows of zeros for new arms.
        """
        return memory

    def reads_context(self, serving: Memory) -> bool:
        """Whether contexts change the answers of this serving memory."""
        return self.contextual

    def erase(self, memory: Memory, contexts: Collection[Features]) -> None:
        """Removes what it keeps of these contexts, which belonged to an erased user. Sums may stay."""

    def reads_issued_distributions(self, memory: Memory) -> bool:
        """Whether `fold` needs `distributions` for decisions, and not only for rewards. They are costly."""
        return self.learns_from_distributions

    def expected(self, memory: Memory, query: Query) -> Floats:
        """The best guess at each column's scaled reward, for each row. Regret is judged by it."""
        evidence = memory.evidence
        pooled = evidence.total.sum() / max(evidence.count.sum(), 1e-12)
        # One typical reward's worth of the pooled mean, so that a lucky newcomer is not taken for the best.
        prior = min(evidence.squares.sum() / max(evidence.total.sum() * pooled, 1e-12), 1e6) + 1e-9
        means = (evidence.total + prior * pooled) / (evidence.count + prior)
        return np.broadcast_to(means[query.arms], query.eligible.shape)

    def stops_at(self) -> float | None:
        """The confidence at which it wants the report's winner in `memory.winner`, if it stops at one."""
        return None

    def statistics_key(self) -> Hashable:
        """What its own arrays depend on, or None if it needs only the evidence.

        A bandit with data may move to a policy with the same key, or with None.
        """
        return None if self.__class__.fold is Policy.fold else self.type

    def check_arms(self, ids: Sequence[str], features: Sequence[Features]) -> None:
        """Raises ValueError, with the cause and the remedy, if it cannot choose among these arms."""

    def check_context(self, context: Features) -> None:
        """Raises ValueError, with the cause and the remedy. Runs for each request, so it must be quick."""

    def arm_capacity(self, context_length: int, arm_feature_length: int) -> int:
        """How many live arms its model has room for, given the vectors' lengths (0 without vectors)."""
        return MAX_LIVE_ARMS


class SteppedPolicy(Policy):
    """A policy whose `fold` depends on which rows it gets together. It gets each step whole.

    The learner keeps the rows of the open step. It builds the serving memory from a copy that has folded
    them too, so a reward moves choices at once.
    """

    folds_whole_steps: ClassVar[bool] = True
    longest_step: ClassVar[int] = 256
    """Bounds the rows that a checkpoint keeps, and that are folded again for each serving memory."""

    def step_size(self, memory: Memory) -> int:
        """An eighth of the rows so far, so that steps are short while each row still matters."""
        rows = round(memory.evidence.issued.sum() + memory.evidence.reported.sum())
        return int(min(1 + rows // 8, self.longest_step))
