"""Fits a model to the observations, starting from the last fit, and stores it for the predictor."""

import math
from typing import Any

import numpy as np

from pullarm.numerics.arrays import Floats
from pullarm.policies.auto.context import one_right
from pullarm.policies.auto.context.arm_features import Described
from pullarm.policies.auto.context.basis import INTERCEPT, KERNEL, NOTHING, Basis, Singles
from pullarm.policies.auto.context.logistic import COMMON, FEATURES, OWN, Likelihood
from pullarm.policies.auto.context.observations import Observations
from pullarm.policies.auto.context.predictor import Fit, Predictor
from pullarm.policies.auto.context.prior import Prior
from pullarm.policies.auto.context.sample import Sample, room_for
from pullarm.policies.features.encoder import Encoder, realigned
from pullarm.policies.memory import Memory

_MOST_RIVALS = 64
"""Among more arms, one's gain hardly costs any other, and scoring them all for each row would be slow."""
_LANDMARKS, _QUICK_CELLS = 64, 330_000
"""There are fewer landmarks where arms x columns squared would pass the second: each arm has little data."""
_DAMPING = 0.75
"""A feature that counts for more gets steeper slopes. This power keeps that from running away."""
_FIRST_ROUNDS = 3
"""With no fit to start from, the approximation and the prior take a few rounds to settle."""
_GOOD = 0.8
"""A good rate is more than the best arm earns from this share of visitors."""
_SOME_ROWS = 1000
"""Enough to carry a fit over to new columns."""


def _last_columns(memory: Memory, table: Singles) -> Singles:
    """As the last fit knew them. The encoder may have changed since."""
    keys = Encoder.of(memory, "auto.context").keys
    return Predictor.of(memory).basis.columns(realigned(table, keys, memory.notes["auto.model"]["keys"]))


def _last_offsets(memory: Memory, described: Described) -> Singles:
    """What the last fit adds to an arm's weights, for each set of features."""
    fit, keys = Predictor.of(memory).fit, Encoder.of(memory, "auto.arm").keys
    if not fit.coefficients.size:
        return np.zeros((len(described.table), fit.weights.shape[1]), np.float32)
    table = realigned(described.table, keys, memory.notes["auto.model"]["arm_keys"])
    return np.asarray(table @ fit.coefficients[:-1] + fit.coefficients[-1])


def predict_new_rows(memory: Memory, sample: Sample, described: Described | None) -> None:
    predictor, rows = Predictor.of(memory), sample.rows
    new = np.flatnonzero(rows["predicted"] == 0)
    columns = _last_columns(memory, sample.table(new))
    weights = predictor.fit.weights[predictor.places(rows["arm"][new])]
    if described:
        weights += _last_offsets(memory, described)[described.places[new]]
    rates = predictor.fit.rates(columns, np.vecdot(columns, weights)[:, None])
    rows["predicted"][new] = np.maximum(rates[:, 0], 1e-9)


def refit(memory: Memory, seen: Observations, described: Described | None) -> tuple[Floats, Floats]:
    """Returns each observation's rate, and how much the fit rests on it."""
    sample, learned = (
        Sample(memory),
        memory.notes.setdefault("auto.learned", {"variances": {}, "relevance": {}}),
    )
    basis = Basis.of(seen.table, seen.weights, sample.encoder.vector, room_for(len(seen.served)))
    groups, linear = basis.groups(sample.encoder.groups), basis.linear(seen.table)
    basis = basis.stretched(linear, np.array([learned["relevance"].get(group, 1.0) for group in groups]))
    varies = len(np.unique(seen.rows["arm_features"])) > 2 * len(seen.served)
    if groups and one_right.holds(memory, seen) and not varies:
        basis, fit = one_right.fit_one_right(seen, basis)
        sample.rows["predicted"][seen.places] = seen.rows["predicted"]
        rates, leverages = np.clip(seen.rewards / seen.weights, 0.1, 0.9), one_right.surprises(seen)
    else:
        count = min(
            _LANDMARKS, math.isqrt(_QUICK_CELLS // len(seen.served)) - linear.shape[1], len(linear) // 6
        )
        # Categories of one field have no curves and nothing to interact with.
        if count >= 4 and (len(set(groups)) > 1 or len(np.unique(linear[:64], axis=0)) > linear.shape[1]):
            basis = basis.with_landmarks(basis.spread_out(linear, count))
        fit, rates, leverages = _fit_logistic(memory, seen, described, basis, linear, groups, learned)
    sample.rows["fitted"][seen.places] = rates

    rng = np.random.default_rng(0)
    if basis.landmarks.size:
        rewarded = rng.choice(len(linear), 200, p=seen.rewards / seen.rewards.sum())
        slopes, (_, places) = (
            basis.relevance(linear[rewarded], fit.weights[:-1]),
            np.unique(groups, return_inverse=True),
        )
        slopes = (np.bincount(places, slopes) / np.bincount(places))[places] ** _DAMPING
        learned["relevance"] = dict(zip(groups, (slopes / (slopes.mean() + 1e-300)).tolist(), strict=True))
    typical = basis.columns(seen.table[rng.choice(len(linear), 64, p=seen.weights / seen.weights.sum())])
    typical_rates = fit.rates(typical, typical @ fit.weights[:-1].T)
    Predictor.store(memory, seen.served, basis, fit)
    memory.notes["auto.model"] = {
        "keys": sample.encoder.keys,
        "arm_keys": Encoder.of(memory, "auto.arm").keys,
        "mean": seen.mean,
        "even": float(typical_rates.mean()),
        "good": float(np.quantile(typical_rates.max(axis=1), _GOOD)),
        "deviation": math.sqrt(leverages.sum() * seen.dispersion / (seen.exposures @ (rates * (1 - rates)))),
        "dispersion": seen.dispersion,
        "span": seen.span * seen.level,
    }
    counts = memory.per_arm("auto.counts", (2,), fades=True)
    counts[:, 0], counts[:, 1] = 0.0, memory.evidence.count
    counts[seen.served, 0] = seen.sum_by_arm(seen.weights)
    return rates, leverages


def _fit_logistic(
    memory: Memory,
    seen: Observations,
    described: Described | None,
    basis: Basis,
    linear: Singles,
    groups: list[str],
    learned: dict[str, Any],
) -> tuple[Fit, Floats, Floats]:
    x, change = basis.whitened(linear)
    groups = [INTERCEPT, *groups, *[KERNEL] * (x.shape[1] - linear.shape[1])]
    rivals = not described and 1 < len(seen.served) <= _MOST_RIVALS
    likelihood, prior = Likelihood(seen, x, rivals=rivals), Prior(learned["variances"], groups)
    last, rounds = Predictor.of(memory).fit if "auto.model" in memory.notes else None, 1
    if last and not last.one_right and rivals == (len(last.shared) > 1):
        weights = _carried_over(memory, seen, described, x, prior.variances[OWN])
    else:
        heights = [1, len(seen.served), *([seen.arm_features.shape[1]] if described else [])]
        weights, rounds = [np.zeros((height, len(groups)), np.float32) for height in heights], _FIRST_ROUNDS
        weights[COMMON][0, 0] = math.log(seen.mean / (1 - seen.mean) * (len(seen.served) if rivals else 1))
    for _ in range(rounds):
        terms = likelihood.posterior(weights, prior.variances)
        weights, learned["variances"] = [term.weights for term in terms], prior.refitted(terms)
        prior = Prior(learned["variances"], groups)
    own, (rates, leverages) = weights[OWN] @ change.T, likelihood.leverages(terms)
    axes, spreads = likelihood.uncertainty(terms, rates)
    # A new arm is taken to be like those served lately, since older ones may have gone stale.
    fit = Fit(
        np.vstack([own, own[np.unique(seen.arms[seen.places >= len(x) - _SOME_ROWS])].mean(axis=0)]),
        spreads,
        change @ axes,
        np.vstack([weights[COMMON] @ change.T, own if rivals else own[:0]]),
        described.projection @ weights[FEATURES] @ change.T if described else NOTHING,
    )
    return fit, rates, leverages


def _carried_over(
    memory: Memory, seen: Observations, described: Described | None, x: Singles, prior: Floats
) -> list[Singles]:
    """The weights on the columns `x` that best imitate the last fit, by ridge regression."""
    predictor, some = Predictor.of(memory), slice(None, None, 1 + len(x) // _SOME_ROWS)
    new, old = x[some].astype(np.float64), _last_columns(memory, seen.table[some])
    translation = np.linalg.solve(new.T @ new + np.diag(0.1 / prior), new.T @ old).T
    weights = [predictor.fit.shared[:1], predictor.fit.weights[predictor.places(seen.served)]]
    if described:
        components, offsets = described.components, _last_offsets(memory, described)
        weights[COMMON] = weights[COMMON] + offsets.mean(axis=0)
        # Principal components are uncorrelated, so each is regressed alone.
        weights.append(components.T @ offsets / ((components**2).sum(axis=0)[:, None] + 1e-3))
    return [(each @ translation).astype(np.float32) for each in weights]
