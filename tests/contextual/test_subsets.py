"""Requests that list their own arms share a sparse query, which must answer as a query for each would."""

import numpy as np
import pytest

from pullarm.core.draw import distributions, draw
from pullarm.core.queries import DrawRequest, blocks, expected_rewards
from pullarm.core.subsets import subset_of
from pullarm.numerics.features import pack
from pullarm.policies.auto.context.learning import has_model
from tests.support.contextual import Bandit

ARMS = 30


def taught(signal):
    bandit, rng = Bandit("auto", ARMS), np.random.default_rng(0)
    rates = rng.uniform(0.02, 0.2, (4, ARMS)) if signal == "clicks" else np.eye(4, ARMS)
    for _ in range(30):
        kinds = rng.integers(4, size=300)
        contexts = [{"kind": f"k{kind}"} if signal else {} for kind in kinds]
        bandit.play(contexts, rates[kinds] if signal else np.tile(np.linspace(0.05, 0.1, ARMS), (300, 1)))
    assert has_model(bandit.learner.memory) == bool(signal)
    return bandit


def requests_for(bandit, how_many, count=1):
    rng = np.random.default_rng(1)
    return [
        DrawRequest(
            subset_of(bandit.action_set, rng.permutation(ARMS)[: rng.integers(8, 16)].tolist()),
            pack({"kind": f"k{number % 4}"}),
            count,
        )
        for number in range(how_many)
    ]


@pytest.mark.parametrize("signal", [None, "clicks", "one right arm"])
def test_a_sparse_query_gives_each_request_what_it_would_get_alone(signal):
    bandit = taught(signal)
    learner, requests = bandit.learner, requests_for(bandit, 12)
    (block,) = blocks(learner, requests)
    assert block.query.columns is not None
    together = zip(
        distributions(learner, requests, alone=True), expected_rewards(learner, requests), strict=True
    )
    for request, (shares, expected) in zip(requests, together, strict=True):
        assert shares == pytest.approx(distributions(learner, [request])[0], abs=1e-3)
        assert expected == pytest.approx(expected_rewards(learner, [request])[0], abs=1e-4)


@pytest.mark.parametrize("signal", [None, "clicks"])
def test_pages_from_a_sparse_query_are_drawn_as_stated(signal):
    bandit = taught(signal)
    decisions = draw(bandit.learner, requests_for(bandit, 2000, count=3), bandit.rng).decisions
    arms = np.array(decisions.arm_ids(), int)
    assert all(len(set(page)) == 3 for page in arms.reshape(-1, 3).tolist())
    assert bandit.learner.in_flight[bandit.learner.arm_index.rows_of(bandit.action_set.ids)] == pytest.approx(
        np.bincount(arms, minlength=ARMS)
    )
    stated = np.zeros(ARMS)
    for row in range(0, len(arms), 3):
        logged = decisions.logged_distribution(row)
        stated[np.array(logged.ids, int)] += logged.probabilities
    assert (abs(np.bincount(arms[::3], minlength=ARMS) - stated) < 4 * np.sqrt(stated + 1)).all()
