"""Quick tests of whether features tell anything of the rewards, and of whether a fit has gone out of date.

Both are Rao's score test, as a Bayes factor: for each arm and column, the sum of residual x column is weighed
against what chance would give. It needs one pass over the rows and no fit, and the sums can outlive the rows.
"""

import numpy as np

from pullarm.numerics.arrays import Bools, Floats
from pullarm.policies.auto.context.basis import Singles
from pullarm.policies.auto.context.observations import Observations
from pullarm.policies.features.encoder import Encoder, realigned
from pullarm.policies.memory import Memory

_VARIANCES = np.array([0.01, 0.1, 1.0], np.float32)
"""Of a feature's effect on the log odds: faint, middling and strong."""
_WAVES = 16
"""So many random Fourier features (Rahimi and Recht 2007) show curves and interactions."""
_BORROWED = 2.0
"""An arm's mean starts from this many rewards at the mean of all arms."""
_MOST_ARMS = 64
"""Only the busiest are tested. The rest have so few rewards that they would add mostly noise."""
_FADING = 0.9 ** np.array([[1], [2], [2]], np.float32)
"""The sums fade each time that they are kept, so that a long past cannot hide what is new."""


class ScoreTest:
    """Arms by sums by columns. The sums are the scores, their variances, and each row's own squared score."""

    def __init__(
        self, memory: Memory, seen: Observations, rates: Floats, tested: Bools, *, by_arm: bool
    ) -> None:
        """The columns are measured from their means, `by_arm` or over all the tested rows."""
        encoder = Encoder.of(memory, "auto.context")
        self._memory, self._served, self._groups = memory, seen.served, encoder.groups
        self._features = max(len(set(self._groups)), 1)
        self._keys = [*encoder.keys, *(f"wave {at}/{len(encoder.keys)}" for at in range(_WAVES)), "arm"]

        table, exposures = seen.table, seen.exposures * tested
        residuals = (seen.rewards * tested - exposures * rates) / seen.dispersion
        variances = exposures * rates * (1 - rates) / seen.dispersion
        # Where rewards are rare, one decision's squared residual is mostly chance, so only pairs are trusted.
        as_clicks = (seen.rewards * tested * (1 - 2 * rates) + exposures * rates**2) / seen.dispersion
        squares = np.where(_is_joined(seen), np.maximum(as_clicks, 0.0), residuals**2)
        # A row that stands for many is noisier than they would be. This is the design effect (Kish 1965).
        worth = min((variances.sum() + 1) / (squares.sum() + 1), 1.0)
        by_row = np.array([worth * residuals, worth * variances, worth**2 * squares], np.float32)[:, :, None]

        frequencies = np.random.default_rng(0).standard_normal((table.shape[1], _WAVES), np.float32)
        angles = table @ (frequencies * 1.5 / self._features**0.5) + np.arange(_WAVES, dtype=np.float32)
        columns = np.hstack([table, np.cos(angles), np.ones((len(table), 1), np.float32)])
        if by_arm:
            shares = (exposures / (seen.sum_by_arm(exposures)[seen.arms] + 1e-100)).astype(np.float32)
            columns[:, :-1] -= seen.sum_by_arm(columns[:, :-1] * shares[:, None])[seen.arms]
        else:
            columns[:, :-1] -= (exposures / exposures.sum()).astype(np.float32) @ columns[:, :-1]
        self._sums = np.zeros((memory.rows, 3, len(self._keys)), np.float32)
        self._sums[seen.served] = np.stack([seen.sum_by_arm(each) for each in _parts(columns, by_row)], 1)
        if not by_arm:
            self._sums[seen.served, 1:] -= _spent_on_means(seen, columns, by_row[1])[:, None]
        if keys := memory.notes.get("auto.scores"):
            past = realigned(memory["auto.scores"].reshape(-1, len(keys)), keys, self._keys)
            self._sums += past.reshape(self._sums.shape)

        self._crossed = np.zeros((0, 3, 0), np.float32)
        if (features := seen.arm_features).size:
            crossed = _parts(np.hstack([table - table.mean(axis=0), columns[:, -1:]]), by_row)
            self._crossed = np.stack(
                [(features ** min(at, 2)).T @ each for at, each in enumerate(crossed, 1)], 1
            )

    @classmethod
    def of_relevance(cls, memory: Memory, seen: Observations) -> "ScoreTest":
        """Against each arm's mean."""
        borrowed = _BORROWED * seen.dispersion
        means = (seen.sum_by_arm(seen.rewards) + borrowed) / (
            seen.sum_by_arm(seen.exposures) + borrowed / seen.mean
        )
        # If the columns too were measured from an arm's mean, they would line up with few rows' residuals.
        test = cls(memory, seen, np.minimum(means, 1 - 1e-6)[seen.arms], seen.places >= 0, by_arm=False)
        test._sums[:, :, -1] = 0.0
        return test

    def log_odds(self) -> float:
        """That the residuals follow something. Beforehand, all features are as likely as any one."""
        width, sums = len(self._groups), self._sums[self._sums[:, 1].sum(axis=1).argsort()[-_MOST_ARMS:]]
        _, groups = np.unique(self._groups, return_inverse=True)
        alone = [np.bincount(groups, each) for each in _log_bayes_factors(sums[:, :, :width], 1.0)]
        together = _log_bayes_factors(sums[:, :, :width], 4 / max(self._features, 4)).sum(axis=1)
        others = [
            (sums[:, :, width:-1], 4 / _WAVES),
            (sums[:, :, -1:], 1.0),
            (self._crossed, 1 / self._features),
        ]
        factors = np.concatenate(
            [
                *alone,
                together.repeat(self._features),
                *(_log_bayes_factors(*each).sum(axis=1) for each in others if each[0].any()),
            ]
        )
        return float(np.logaddexp.reduce(factors) - np.log(len(factors)))

    def keep(self) -> None:
        """The next test adds to these sums, so it must be of other rows."""
        self._memory.put("auto.scores", self._sums * _FADING, per_arm=True)
        self._memory.notes["auto.scores"] = self._keys

    @staticmethod
    def start_afresh(memory: Memory) -> None:
        memory.notes.pop("auto.scores", None)


def _parts(columns: Singles, by_row: Singles) -> list[Singles]:
    squared = columns * columns
    return [columns * by_row[0], squared * by_row[1], squared * by_row[2]]


def _is_joined(seen: Observations) -> Bools:
    """Which rows surely hold several decisions. A silent row may be one that stands for others."""
    return (seen.weights > 1.5) & (seen.rewards > 0)


def _spent_on_means(seen: Observations, columns: Singles, variances: Singles) -> Singles:
    """The information that an arm's own mean takes up, where the arm is mostly shown to one kind of visitor.

    Only pairs of decisions count, so it averages zero where visitors get their arms at random.
    """
    weighted = columns * variances
    pairs = seen.sum_by_arm(weighted) ** 2 - seen.sum_by_arm(weighted**2 * ~_is_joined(seen)[:, None])
    return np.asarray(pairs / (seen.sum_by_arm(variances) + _BORROWED))


def _log_bayes_factors(sums: Singles, share: float) -> Floats:
    """Variances by columns. Each weight's prior is normal, with this share of the variance."""
    (scores, information, squares), prior = sums.swapaxes(0, 1), share * _VARIANCES[:, None, None]
    gain, paired = prior * information, scores**2 - squares + information
    return np.asarray(0.5 * (prior * paired / (1 + gain) - np.log1p(gain)).sum(axis=1, dtype=np.float64))
