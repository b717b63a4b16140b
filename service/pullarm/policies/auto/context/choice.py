"""Probabilities with a context: a soft maximum of upper confidence bounds, as in GP-UCB (Srinivas 2010)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pullarm.numerics.arrays import Floats
from pullarm.numerics.features import Features
from pullarm.policies.auto import rewards
from pullarm.policies.auto.context.learning import state_of
from pullarm.policies.auto.context.one_right import NEAR
from pullarm.policies.auto.context.predictor import Predictor, sigmoid
from pullarm.policies.inputs import Query
from pullarm.policies.memory import Memory
from pullarm.policies.parts.linear.choice import allocate
from pullarm.policies.parts.shares import normalised

_OPTIMISM, _SOFTNESS = 0.22, 0.025
"""In deviations. Both are low, as varied contexts explore by themselves (Bastani and others 2021)."""
_DOUBT = 0.3
"""An arm's softness grows by this share of its bonus, as in Maillard sampling (Bian and Jun 2022). An arm
that may be the best then keeps a probability that is large enough for `evaluate` to weigh. Where one
arm is right, the bonus is for novelty and says nothing of doubt, so it is left out."""
_NEGLECT = 2.0
"""The squared bonus grows with the log of how far an arm lags in data, as in MOSS (Audibert 2009)."""
_ASPIRATION, _RESTLESSNESS = 0.6, 2.5
"""Where the best known arm earns under this share of a good rate, a better one is probably being missed. The
bounds then widen with the shortfall, as in satisficing (Tamatsukuri and Takahashi 2019). They stay bounds on
the arms' own rates, so visitors who like nothing much still come to get what they like best."""
_PRIOR_REWARDS = 1.0
"""An arm with no data is as well known as one with this many rewards."""
_NOVELTY, _ONE_RIGHT_SOFTNESS = 0.6, 0.02
"""Where one arm is right: the bonus of an arm never tried nearby. An arm likelier right than not is safe."""
_MOST_NOVELTY = 0.8
"""It stays under 1, or a rare arm would be tried even where another is surely right."""
_LEAST_FLOOR, _MOST_FLOOR, _PRECISION = 0.001, 0.01, 2.5e-4
"""The even share is enough to tell the policy's lift from zero in 100,000 decisions, within these bounds."""


def publish(memory: Memory, serving: Memory, scale: rewards.Scale) -> None:
    predictor, model, evidence = Predictor.of(memory), memory.notes["auto.model"], memory.evidence
    predictor.copy_to(serving)
    mean, even, arms = model["mean"], model["even"], len(predictor.fit.weights) - 1

    # Decisions since the fit will be learned whatever is chosen now, so they narrow the bonus.
    taught = evidence.outcome_share if memory.silence is None else 1.0
    counts, outcomes = memory["auto.counts"].T
    fitted = np.append(counts, 0.0) + _PRIOR_REWARDS * model["dispersion"] / mean
    known = fitted + np.append(np.maximum(taught * evidence.issued - outcomes, 0.0), 0.0)
    bonuses = np.sqrt(fitted / known)
    if predictor.fit.one_right:
        lags = np.maximum(counts.sum() / arms / known, 1.0)
        bonuses *= np.minimum(_NOVELTY * np.sqrt(1 + _NEGLECT * np.log(lags)), _MOST_NOVELTY)
    else:
        bonuses *= _OPTIMISM
    serving.put("auto.by_arm", np.array([bonuses, known / taught]).T.copy())

    # The lift's variance comes from the rewards of the arms that are not chosen.
    lift = max(mean - even, 1e-6 * mean)
    others = max(even - lift / max(arms - 1, 1), even / 3)
    floor = min(max(_PRECISION * others * model["dispersion"] / lift**2, _LEAST_FLOOR), _MOST_FLOOR)
    softness = _SOFTNESS * model["deviation"] * mean * (1 - mean) + 1e-9
    serving.notes["auto.choice"] = [
        rewards.pivot(memory) - scale.base,
        model["span"],
        _ONE_RIGHT_SOFTNESS if predictor.fit.one_right else softness,
        floor + state_of(memory)["search"],
        _ASPIRATION * model["good"],
    ]


def is_published(serving: Memory) -> bool:
    return "auto.choice" in serving.notes


class _Candidates:
    """What the queries for one set of candidates share."""

    def __init__(self, serving: Memory, query: Query) -> None:
        self._predictor = predictor = Predictor.of(serving)
        origin, span, softness, self._floor, self._aspiration = serving.notes["auto.choice"]
        bonuses, self._known = serving["auto.by_arm"].take(query.arms, 0, mode="clip").T
        self._weights = predictor.weights(query.arms, query.arm_features).T
        self._spreads = predictor.fit.spreads[predictor.places(query.arms)].T
        values = query.values / (softness * query.values.max() + 1e-300)
        offsets = (values - values[0]) * (origin + query.reward_offset) / span
        self._values, self._offsets, self._bonuses = np.array([values, offsets, bonuses], np.float32)
        self._calm = 0.05 * self._known + 2
        """So few new decisions teach too little to narrow an arm's bonus."""
        self._rule = partial(_soft_maximum, doubt=0.0 if predictor.fit.one_right else _DOUBT)
        self._last: tuple[Sequence[Features], Floats, Floats] | None = None

    def rates(self, contexts: Sequence[Features]) -> Floats:
        columns = self._predictor.columns(contexts)
        return self._predictor.fit.rates(columns, columns.dot(self._weights)).astype(np.float64)

    def _scores(self, query: Query) -> tuple[Floats, Floats]:
        """Rows by candidates, and the bonuses likewise, in units of the softness."""
        columns, fit = self._predictor.columns(query.contexts), self._predictor.fit
        rates, scales = query.cells_of(columns.dot(self._weights)), query.by_cell(self._bonuses)
        if fit.one_right:
            tries = (columns[:, -len(self._spreads) :] ** NEAR).dot(self._spreads)
            bonuses = scales / np.sqrt(1 + query.cells_of(tries))
        else:
            log_odds, along = rates + fit.baseline(columns), columns.dot(fit.axes)
            rates, variances = sigmoid(log_odds), query.cells_of((along * along).dot(self._spreads))
            least = np.minimum.reduce(variances, 1, keepdims=True, where=query.eligible, initial=np.inf)
            best = np.maximum.reduce(rates, 1, keepdims=True, where=query.eligible, initial=0.0)
            margins = scales * np.sqrt(variances * (1 + _NEGLECT * np.log(np.maximum(variances / least, 1))))
            margins *= 1 + _RESTLESSNESS * np.maximum(1 - best / self._aspiration, 0)
            bonuses = sigmoid(log_odds + margins) - rates
        values = query.by_cell(self._values)
        return rates * values + query.by_cell(self._offsets), bonuses * values

    def probabilities(self, query: Query) -> Floats:
        eligible, last = query.eligible, self._last
        # The slots of a page ask about the very same contexts.
        if last is None or last[0] is not query.contexts:
            last = self._last = query.contexts, *self._scores(query)
        _, scores, bonuses = last
        shares = self._rule(np.where(eligible, scores, -np.inf), bonuses)
        if (query.totals(shares) + query.in_flight > self._calm).any():
            shares = allocate(self._rule, query, scores, bonuses, self._known)
        shares += self._floor / np.count_nonzero(eligible, axis=1, keepdims=True)
        return normalised(shares * eligible)


def _soft_maximum(scores: Floats, bonuses: Floats, doubt: float) -> Floats:
    bounds = scores + bonuses
    bounds -= np.maximum.reduce(bounds, 1, keepdims=True)
    bounds /= 1 + doubt * bonuses
    np.exp(np.maximum(bounds, -80, out=bounds), out=bounds)  # Lower ones would be slow to work out.
    bounds /= np.add.reduce(bounds, 1, keepdims=True)
    return bounds


def _candidates(serving: Memory, query: Query) -> _Candidates:
    if _Candidates not in query.cache:
        query.cache[_Candidates] = _Candidates(serving, query)
    candidates: _Candidates = query.cache[_Candidates]
    return candidates


def probabilities(serving: Memory, query: Query) -> Floats:
    return _candidates(serving, query).probabilities(query)


def expected(serving: Memory, query: Query) -> Floats:
    origin, span, *_ = serving.notes["auto.choice"]
    rates = query.cells_of(_candidates(serving, query).rates(query.contexts))
    return np.asarray(np.minimum(origin + span * rates, 1.0))
