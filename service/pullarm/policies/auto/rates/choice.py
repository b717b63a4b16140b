"""Probabilities without a context, in closed form, so that the log can hold them exactly.

Each arm has an index: its log rate plus a bonus of some deviations. The bonus grows with the traffic that is
left to profit from what a try would teach, as a finite-horizon Gittins index does (Lattimore 2016). No
horizon is known, so the arms are expected to last as long again as they have lasted.

An arm's probability falls like a normal density in how far its index trails the top. That is Maillard
sampling (Bian and Jun 2022). It serves close arms side by side, which compares them at the same level.
"""

import math
from typing import NamedTuple

import numpy as np

from pullarm.numerics.arrays import Floats
from pullarm.policies.auto.rates.model import Beliefs
from pullarm.policies.auto.rewards import Scale, pivot
from pullarm.policies.inputs import Query
from pullarm.policies.memory import Memory
from pullarm.policies.parts.shares import normalised

_SOFTNESS, _BONUS, _BONUS_GROWTH = 0.23, 0.65, 0.1
"""In deviations. The bonus grows by the third each time that the horizon grows e-fold."""
_FIRST_HORIZON = 150.0
"""In events, added to the bandit's age."""
_TURNOVER = 0.25
"""Where arms come and go, what is learned is soon useless. The softness falls by this power of their age."""
_SEARCH, _LEAST_COST = 0.7, 0.11
"""They turn an arm's probability of a comeback, and what trying it costs, into a share of the traffic."""
_UNPROVEN = 0.2
"""A few alike rewards cannot rule out a rare large one, so up to this share goes to arms barely tried."""
_FLOOR = 0.001
"""The share that is spread evenly, so that any other policy can be evaluated on the log."""
_MOST_PARTS, _EVENTS_A_PART = 6, 5.0
"""A large batch is answered in parts, each as if the earlier ones were pending."""


class _Arms(NamedTuple):
    """The rows of the published table."""

    mean: Floats
    shape: Floats
    events: Floats
    """How many events a decision is expected to bring."""
    pending: Floats
    """Decisions whose outcome is not known yet."""
    unproven: Floats
    """1 for an arm never tried, and soon 0."""
    age: Floats
    comeback: Floats


class _Shared(NamedTuple):
    origin: float
    """The reward from which rates are measured."""
    spread: float
    """The root of the scale's variation. Log rates differ, and move, in proportion to it."""
    horizon: float
    """The bandit's age in events."""


def publish(memory: Memory, serving: Memory, beliefs: Beliefs, scale: Scale) -> None:
    """Writes a table with a column for each arm, and then one for a new arm."""
    evidence = memory.evidence
    issued, count = np.zeros((2, memory.rows + 1))
    issued[:-1], count[:-1] = evidence.issued, evidence.count
    # Where silence is ignored, only the usual share of decisions will ever teach anything.
    taught = evidence.outcome_share if memory.silence is None else 1.0
    arms = _Arms(
        beliefs.mean,
        beliefs.shape,
        taught * beliefs.mean / scale.dispersion,
        np.maximum(issued - count / taught, 0.0),
        np.exp(issued / -math.log(3 + issued.sum())),
        beliefs.age,
        beliefs.comeback,
    )
    serving.put("auto.beliefs", np.array(arms))
    horizon = (beliefs.time + _FIRST_HORIZON) / scale.variation
    serving.notes["auto.rates"] = [*_Shared(pivot(memory) - scale.base, scale.variation**0.5, horizon)]


def _published(serving: Memory, query: Query) -> tuple[_Arms, _Shared]:
    table = serving["auto.beliefs"].take(query.by_cell(query.arms), 1, mode="clip")
    return _Arms(*table), _Shared(*serving.notes["auto.rates"])


def expected(serving: Memory, query: Query) -> Floats:
    arms, shared = _published(serving, query)
    return np.broadcast_to(np.minimum(arms.mean + shared.origin, 1.0), query.eligible.shape)


def probabilities(serving: Memory, query: Query) -> Floats:
    arms, shared = _published(serving, query)
    even, pending = normalised(query.eligible), arms.pending + query.by_cell(query.in_flight)
    # It is 1 where the arms are as old as the bandit, and small where they come and go.
    lasting = np.vecdot(even, arms.age)[:, None] * 0.99 + 0.01
    softness, horizon = _SOFTNESS * lasting**_TURNOVER, shared.horizon * lasting
    events = float((query.by_cell(query.totals(query.eligible)) * arms.events).max()) * shared.spread**2
    parts = min(math.ceil(events / _EVENTS_A_PART + 1e-9), _MOST_PARTS)
    shares, rows = even * (_UNPROVEN * arms.unproven), np.arange(len(even))[:, None]
    # What is pending will be learned whatever is chosen now, so it counts as known.
    variances = 1 / (arms.shape + pending * arms.events)
    # Pending outcomes will soon correct a rate, and waiting for them is free. So the rate counts as the
    # median of what it may become, which is below the mean.
    rates = arms.mean * np.exp((variances - 1 / arms.shape) / 2)
    for left in reversed(range(parts)):
        bonuses = np.sqrt(variances) * (_BONUS + _BONUS_GROWTH * np.log1p(horizon * variances))
        gaps = _gaps(query, shared.origin, rates * np.exp(bonuses))
        top = np.where(query.eligible, gaps, np.inf).argmin(axis=1)[:, None]
        of_top = variances[top] if variances.ndim == 1 else variances[rows, top]
        logits = -0.5 * (gaps / softness) ** 2 / (variances + of_top)
        part = normalised(np.exp(np.maximum(logits, -200.0)) * query.eligible) / parts
        shares += part
        if left:
            pending = pending + query.by_cell(query.totals(part))
            variances = 1 / (arms.shape + pending * arms.events)
    gaps = _gaps(query, shared.origin, arms.mean)
    # The power above 1 spends little on a faint suspicion of a comeback, and much on a strong one.
    search = _SEARCH * arms.comeback**1.5 / (_LEAST_COST - np.expm1(-gaps) / shared.spread)
    shares += lasting**2 * search * (gaps > 0)
    return (1 - _FLOOR) * normalised(shares * query.eligible) + _FLOOR * even


def _gaps(query: Query, origin: float, rates: Floats) -> Floats:
    """How far each candidate's log rate would have to rise to be worth the most in its row."""
    scores = query.worth(origin + rates)
    best = np.where(query.eligible, scores, -np.inf).max(axis=1, keepdims=True)
    shortfalls = np.maximum(best - scores, 0.0)
    return np.asarray(np.log1p(shortfalls / (query.by_cell(query.values) * rates + 1e-100)))
