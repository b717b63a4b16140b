"""The model for any rewards: a Bayesian logistic regression on the basis's columns.

    log odds = common . x + score(arm) - log(sum of exp(score) over the rivals)
    score(arm) = (the arm's own weights + what its features predict) . x

The rivals are all the arms, or none. With them, the first term is the visitor's appetite and the rest is the
arm's share of it, as in a nested logit (McFadden 1978). Then one arm's gain is the others' loss, so every
reward teaches all arms, unless the evidence says that appetites vary.

The uncertainty is Laplace's approximation. It is taken to be diagonal along axes that all arms share, so no
arm needs a whole matrix of its own.
"""

from typing import NamedTuple

import numpy as np

from pullarm.numerics.arrays import Floats
from pullarm.policies.auto.context.basis import Singles
from pullarm.policies.auto.context.lbfgs import minimise
from pullarm.policies.auto.context.observations import Observations
from pullarm.policies.auto.context.predictor import sigmoid, softmax

COMMON, OWN, FEATURES = range(3)
"""The terms. Their weights have one row, a row for each arm, and a row for each component of arm features."""
_OWN_AXES, _ALL_OWN_AXES = 16, 160
"""The most for one arm, and for all together, since each costs time in every choice."""
_STEPS = 15
"""A fit starts from the last one, so what these leave undone is not lost."""


class Term(NamedTuple):
    weights: Singles
    axes: Singles
    """Columns by directions. The prior's variance is 1 along each."""
    spreads: Singles
    """The posterior's variances along the axes, for each row of weights."""

    def total_variances(self) -> Floats:
        """For each column, over all rows."""
        return np.asarray(self.axes**2 @ self.spreads.sum(axis=0), np.float64)


class Likelihood:
    """Of the observations, whose columns are `x`."""

    def __init__(self, seen: Observations, x: Singles, *, rivals: bool) -> None:
        self._seen, self._x, self._rivals = seen, x, rivals
        self._cells = seen.arms * len(x) + np.arange(len(x))
        self._rewards = (seen.rewards / seen.dispersion).astype(np.float32)
        self._exposures = (seen.exposures / seen.dispersion).astype(np.float32)

    def log_odds(self, weights: list[Singles]) -> tuple[Singles, Singles]:
        """Also, if there are rivals, the slopes of the log odds in the scores, as arms by rows."""
        seen, x = self._seen, self._x
        if self._rivals:
            scores = weights[OWN] @ x.T
            shares, totals = softmax(scores, axis=0)
            shares.ravel()[self._cells] -= 1
            return x @ weights[COMMON][0] + scores.take(self._cells) - totals, -shares
        own = (weights[COMMON] + weights[OWN])[seen.arms]
        if len(weights) > FEATURES:
            own += seen.arm_features @ weights[FEATURES]
        return np.vecdot(x, own), x[:0, 0]

    def _sums(self, term: int, slopes: Singles, factors: Singles, table: Singles, power: int = 1) -> Singles:
        """For each row of the term's weights, adds up factor x table, as far as that row acts on each."""
        if term == COMMON:
            return factors[None] @ table
        if term == OWN and not self._rivals:
            return self._seen.sum_by_arm(factors[:, None] * table)
        return ((slopes if term == OWN else self._seen.arm_features.T) ** power * factors) @ table

    def leverages(self, terms: list[Term]) -> tuple[Floats, Floats]:
        """Each row's rate, and the share of what is known of the arms' scores that rests on the row."""
        log_odds, slopes = self.log_odds([term.weights for term in terms])
        rates, squares = sigmoid(log_odds), (self._x @ terms[OWN].axes) ** 2
        if self._rivals:
            variances = np.vecdot((slopes**2).T @ terms[OWN].spreads, squares)
        else:
            variances = np.vecdot(terms[OWN].spreads[self._seen.arms], squares)
        return rates.astype(np.float64), (self._exposures * rates * (1 - rates) * variances).astype(
            np.float64
        )

    def uncertainty(self, terms: list[Term], rates: Floats) -> tuple[Singles, Singles]:
        """Axes, and each arm's variances along them, with a last row for a new arm.

        On shared axes, an arm that is well known for some visitors seems known for all, and is never tried
        on the others. So in the directions that matter most, each arm has axes of its own. They come
        from its own rows alone: what its rivals' rows suggest is no proof.
        """
        own = terms[OWN]
        arms, width = own.spreads.shape
        count = min(_OWN_AXES, _ALL_OWN_AXES // arms, width)
        leading, spreads = own.axes[:, width - count :], np.vstack([own.spreads, np.ones(width, np.float32)])
        if not count:
            return own.axes, spreads
        scaled = self._x @ leading * np.sqrt(self._exposures * rates * (1 - rates))[:, None]
        information = np.array([rows.T @ rows for rows in np.split(scaled, self._seen.starts[1:])])
        roots = np.linalg.inv(np.linalg.cholesky(information + np.eye(count)))
        axes = np.hstack([own.axes, leading @ roots.reshape(arms * count, count).T])
        spreads[:-1, width - count :] = 0.0
        return axes, np.hstack([spreads, np.eye(arms + 1, arms).repeat(count, axis=1)])

    def _approximate(self, weights: list[Singles], priors: Floats) -> list[Term]:
        """Laplace's approximation around these weights."""
        log_odds, slopes = self.log_odds(weights)
        rates, x, terms = sigmoid(log_odds), self._x, []
        curvatures = self._exposures * rates * (1 - rates)
        for term, (start, sizes) in enumerate(zip(weights, np.sqrt(priors, dtype=np.float32), strict=False)):
            reach = (slopes**2).sum(axis=0) if term == OWN and self._rivals else 1.0
            scaled = x * np.sqrt(curvatures * reach)[:, None]
            axes = np.linalg.eigh(scaled.T @ scaled * np.outer(sizes, sizes))[1] * sizes[:, None]
            information = self._sums(term, slopes, curvatures, (x @ axes) ** 2, power=2)
            terms.append(Term(start, axes, np.reciprocal(1 + information)))
        return terms

    def posterior(self, start: list[Singles], priors: Floats) -> list[Term]:
        """`priors` holds the variances, as terms by columns."""
        terms = self._approximate(start, priors)
        # The search runs in units of the posterior's deviations, where the loss is nearly round.
        deviations = np.sqrt(np.vstack([term.spreads for term in terms]))
        ends = np.cumsum([len(each) for each in start]).tolist()
        parts = [
            (term.axes, slice(end - len(term.weights), end)) for term, end in zip(terms, ends, strict=True)
        ]

        def loss(point: Singles) -> tuple[float, Singles]:
            along = point.reshape(deviations.shape) * deviations
            log_odds, slopes = self.log_odds([along[rows] @ axes.T for axes, rows in parts])
            errors = self._exposures * sigmoid(log_odds) - self._rewards
            pulls = [self._sums(term, slopes, errors, self._x) @ axes for term, (axes, _) in enumerate(parts)]
            softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
            misfit = (self._exposures * softplus - self._rewards * log_odds).sum(dtype=np.float64)
            return float(misfit + np.vdot(along, along) / 2), (
                (np.vstack(pulls) + along) * deviations
            ).ravel()

        along = np.vstack([term.weights / priors[at] @ term.axes for at, term in enumerate(terms)])
        point = minimise(loss, (along / deviations).astype(np.float32).ravel(), _STEPS)
        found = point.reshape(deviations.shape) * deviations
        return [
            term._replace(weights=found[rows] @ axes.T)
            for term, (axes, rows) in zip(terms, parts, strict=True)
        ]
