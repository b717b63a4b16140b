"""From each candidate's score and its uncertainty to probabilities."""

from collections.abc import Callable

import numpy as np

from pullarm.numerics.arrays import Floats
from pullarm.policies.inputs import Query
from pullarm.policies.parts.shares import normalised

Rule = Callable[[Floats, Floats], Floats]
"""Takes scores (minus infinity where ineligible) and their standard deviations, rows by columns."""

_GROWTH = 0.1


def highest_bound(scores: Floats, deviations: Floats) -> Floats:
    bounds = scores + deviations
    top = np.maximum.reduce(bounds, 1, keepdims=True)
    return normalised(bounds >= top - 1e-12 * np.abs(top))


def allocate(rule: Rule, query: Query, scores: Floats, deviations: Floats, issued: Floats) -> Floats:
    """Applies the rule, narrowing each column's deviations as decisions go to it, also within this batch.

    Otherwise a new arm would take every request until the next fold. `issued` is what the deviations count.
    """
    scores = np.where(query.eligible, scores, -np.inf)
    known = issued + 1.0
    given = known + query.in_flight
    shares = rule(scores, deviations * query.by_cell(np.sqrt(known / given)))
    if query.repeats.tolist() == [1] or (query.totals(shares) <= np.maximum(_GROWTH * given, 1.0)).all():
        return shares
    totals, waiting, stride = np.zeros(scores.shape), np.repeat(np.arange(len(scores)), query.repeats), 8
    while len(waiting):
        rows, narrowing = waiting[:stride], np.sqrt(known / given)
        if query.columns is None:
            by_column = shares = rule(scores[rows], deviations[rows] * narrowing)
        else:
            columns, by_column = query.columns[rows], np.zeros((len(rows), len(known)), np.float32)
            shares = rule(scores[rows], deviations[rows] * narrowing[columns])
            np.add.at(by_column, (np.arange(len(rows))[:, None], columns), shares.astype(np.float32))
        running = by_column.cumsum(axis=0)
        taken = max(1, int((running <= np.maximum(_GROWTH * given, 1.0)).all(axis=1).sum()))
        np.add.at(totals, rows[:taken], shares[:taken])
        given, waiting, stride = given + running[taken - 1], waiting[taken:], 2 * taken + 2
    return totals / query.repeats[:, None]
