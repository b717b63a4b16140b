import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from pullarm.offline.simulation import Round, Scenario, fixed_rates, names, simulate
from pullarm.policies.parts.posterior import beta_best, normal_best
from tests.support.local import LocalBandit


def by_integration(beliefs):
    """Each one's chance of being the largest, integrated over its own quantiles."""
    levels = np.linspace(0, 1, 4001)[1:-1]
    return [
        integrate.trapezoid(
            np.prod([other.cdf(own.ppf(levels)) for other in beliefs if other is not own], axis=0), levels
        )
        for own in beliefs
    ]


def everyone(arms):
    return np.ones((1, arms), bool)


@pytest.mark.parametrize(
    "counts",
    [
        [(1, 1), (2, 1), (1, 2)],
        [(3, 97), (12, 300), (1, 20), (45, 1000)],
        [(1, 1), (50_000, 950_000), (50_100, 949_900)],
        [(5e10, 95e10), (5e10 + 2e5, 95e10), (4, 100)],
        [(900, 1), (400, 2), (40, 1)],
    ],
)
def test_beta_chances_match_integration(counts):
    chances = beta_best(*np.array(counts, float).T, everyone(len(counts)))[0]
    assert chances == pytest.approx(by_integration([stats.beta(*each) for each in counts]), abs=3e-3)


def test_values_and_an_offset_scale_the_beliefs():
    counts, values, offset = np.array([(30.0, 70), (8, 40), (2, 3)]), np.array([1, 1.25, 0.9]), 0.5
    scaled = [stats.beta(*each, loc=v * offset, scale=v) for each, v in zip(counts, values, strict=True)]
    chances = beta_best(*counts.T, everyone(3), values, offset)[0]
    assert chances == pytest.approx(by_integration(scaled), abs=2e-3)


def test_each_row_is_judged_among_its_eligible_arms():
    means, spreads = np.array([9.0, 0.1, 0.0, 0.102]), np.array([0.1, 1e-3, 1.0, 2e-3])
    eligible = np.array([[1, 1, 1, 1], [0, 1, 1, 1], [0, 1, 0, 1], [0, 0, 1, 0]], bool)
    chances = normal_best(means, spreads, eligible)
    assert not chances[~eligible].any()
    for row, own in zip(chances[:3], eligible, strict=False):
        beliefs = [stats.norm(*each) for each in zip(means[own], spreads[own], strict=True)]
        assert row[own] == pytest.approx(by_integration(beliefs), abs=3e-3)
    assert chances[3, 2] == 1


def test_rows_that_share_a_grid_each_match_integration():
    counts = np.array([(500, 9500), (52, 950), (4, 70), (1, 1), (30, 500), (5e4, 1e6)])
    eligible = np.array([row for row in itertools.product([False, True], repeat=6) if sum(row) == 3])
    chances = beta_best(*counts.T, eligible)
    assert not chances[~eligible].any()
    for row, own in zip(chances, eligible, strict=True):
        assert row[own] == pytest.approx(
            by_integration([stats.beta(*each) for each in counts[own]]), abs=3e-3
        )


def test_ten_thousand_arms_match_the_closed_form():
    """Among Beta(a, 1) beliefs, the chance of being best is in proportion to a."""
    successes = np.random.default_rng(0).integers(1, 5, 10_000).astype(float)
    chances = beta_best(successes, np.ones(10_000), everyone(10_000))[0]
    assert chances == pytest.approx(successes / successes.sum(), rel=0.05)


COUNT = st.floats(1, 1e12)


@given(st.lists(st.tuples(COUNT, COUNT, st.floats(0, 1e15)), min_size=1, max_size=6), st.floats(-2, 1e6))
def test_any_beliefs_give_a_distribution(arms, offset):
    successes, failures, values = np.array(arms).T
    chances = beta_best(successes, failures, everyone(len(arms)), values, offset)
    assert chances.min() >= 0
    assert chances.sum() == pytest.approx(1)


def test_clicks_give_the_beta_posterior():
    bandit = LocalBandit("thompson", 3)
    record = [(4, 36), (11, 69), (0, 6)]
    bandit.teach([[1] * clicks + [0] * misses for clicks, misses in record])
    posteriors = [stats.beta(1 + clicks, 1 + misses) for clicks, misses in record]
    assert bandit.probabilities() == pytest.approx(by_integration(posteriors), abs=1e-3)


def test_steady_rewards_are_believed_as_their_variance_allows():
    rewards = np.random.default_rng(3).normal([[0.5], [0.504]], 0.1, (2, 2000))
    bandit = LocalBandit("thompson", 2)
    bandit.teach(rewards)
    z = np.diff(rewards.mean(1))[0] / np.sqrt(rewards.var(1).sum() / 2000)
    assert bandit.probabilities()[1] == pytest.approx(stats.norm.cdf(z), abs=0.01)


def test_a_generous_reward_range_costs_little():
    def regret(top):
        rng, means = np.random.default_rng(0), np.tile([2.0, 3.0, 2.4], (100, 1))
        rounds = (Round(names(3), means, (rng.random((100, 3)) < means / 20) * 20.0) for _ in range(100))
        return simulate("thompson", Scenario(rounds, top)).regret[-1]

    assert regret(100_000) < 2 * regret(20)


@pytest.mark.parametrize("policy", ["thompson", "auto"])
def test_small_rewards_in_the_middle_of_a_wide_range_are_told_apart(policy):
    bandit = LocalBandit(policy, 2, reward_range=[-1000, 1000])
    bandit.teach(np.random.default_rng(0).normal([[0.0], [0.5]], 1, (2, 500)))
    assert bandit.probabilities()[1] > 0.95


@pytest.mark.parametrize("policy", ["thompson", "auto"])
def test_a_few_alike_rewards_do_not_rule_out_a_rare_large_one(policy):
    bandit = LocalBandit(policy, 2)
    bandit.teach([[0.5] * 500, [0.45] * 10])
    assert bandit.probabilities()[1] > 0.01


def test_regret_is_logarithmic_and_near_the_lai_robbins_line():
    rates = [0.5, 0.4, 0.3]
    slope = sum((0.5 - rate) / stats.entropy([rate, 1 - rate], [0.5, 0.5]) for rate in rates[1:])
    regret = np.mean([simulate("thompson", fixed_rates(rates, s, 200, 100), s).regret for s in range(5)], 0)
    assert 0.3 < regret[-1] / (slope * np.log(20_000)) < 1.2
    assert regret[-1] - regret[19] < 1.5 * slope * np.log(10)


def test_a_new_arm_leaves_room_in_its_very_first_batch():
    bandit = LocalBandit("thompson", 3, default_reward=0)
    bandit.teach([[1] * 10 + [0] * 190] * 3)
    bandit.set_arms(4)
    assert 0.1 < bandit.probabilities(300)[3] < 0.6
