import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import rel_entr

from pullarm.core.draw import distributions
from pullarm.policies.kl_ucb import kl_upper_bound
from pullarm.policies.parts.index import water_fill
from tests.support.local import LocalBandit, clicks, regret


def kl(mean, q):
    return rel_entr(mean, q) + rel_entr(1 - mean, 1 - q)


def kl_root(mean, divergence):
    top = 1 - 1e-15
    return (
        1.0
        if mean >= top or kl(mean, top) < divergence
        else brentq(lambda q: kl(mean, q) - divergence, mean, top, xtol=1e-15)
    )


RULES = [
    ({"type": "ucb"}, lambda m, v, n, t: m + math.sqrt(math.log(t) / (2 * n))),
    (
        {"type": "ucb", "rho": 2, "horizon": 10**6},
        lambda m, v, n, t: m + 2 * math.sqrt(math.log(1e6) / (2 * n)),
    ),
    (
        {"type": "ucb_v"},
        lambda m, v, n, t: m + math.sqrt(2 * v * math.log(t) / n) + 8 * math.log(t) / (3 * n),
    ),
    ({"type": "kl_ucb"}, lambda m, v, n, t: kl_root(m, math.log(t) / n)),
]


@pytest.mark.parametrize(("policy", "rule"), RULES)
@pytest.mark.parametrize("decisions", [1, 200])
def test_a_batch_gets_what_the_rule_gives_one_decision_at_a_time(policy, rule, decisions):
    rng = np.random.default_rng(0)
    history = [rng.beta(a, b, n) for a, b, n in [(2, 3, 30), (1, 1, 90), (9, 9, 14), (1, 4, 5)]]
    values = [1.0, 0.9, 1.1, 1.0]
    bandit = LocalBandit(policy, [{"value": value} for value in values], reward_range=[1, 3])
    bandit.teach([1 + 2 * rewards for rewards in history])

    before = np.array([len(rewards) for rewards in history])
    pulls, t = before.copy(), before.sum() + decisions - 1
    for _ in range(decisions):
        bounds = np.array(
            [rule(each.mean(), each.var(), n, t) for each, n in zip(history, pulls, strict=True)]
        )
        pulls[np.argmax(values * (1 + 2 * bounds))] += 1
    assert bandit.probabilities(decisions) == pytest.approx((pulls - before) / decisions)


@pytest.mark.parametrize(("policy", "rule"), RULES)
def test_requests_with_their_own_arms_get_what_the_rule_gives_in_turn(policy, rule):
    rng = np.random.default_rng(1)
    history = [rng.beta(2, 3, size) for size in rng.integers(5, 15, 12)]
    bandit = LocalBandit(policy, 12)
    bandit.teach(history)
    bandit.fold()
    action_sets = [rng.choice(12, 5, replace=False).tolist() for _ in range(40)]

    pulls, wanted = [len(rewards) for rewards in history], []
    t = sum(pulls) + len(action_sets) - 1
    for action_set in action_sets:
        wanted.append(
            max(action_set, key=lambda arm: rule(history[arm].mean(), history[arm].var(), pulls[arm], t))
        )
        pulls[wanted[-1]] += 1
    assert [
        ticket.arm for ticket in bandit.draw([bandit.ask(action_set) for action_set in action_sets])
    ] == wanted


@settings(max_examples=30)
@given(arms=st.integers(1, 3000), decisions=st.integers(1, 1000), spread=st.sampled_from([0.01, 1, 100]))
def test_water_filling_equals_the_greedy_loop(arms, decisions, spread):
    rng = np.random.default_rng(arms)
    means, before = spread * rng.random(arms), rng.uniform(1, 20, arms)
    taken = water_fill(lambda columns, n: means[columns] + n**-0.5, np.arange(arms), before, decisions)
    pulls = before.copy()
    for _ in range(decisions):
        pulls[np.argmax(means + pulls**-0.5)] += 1
    assert taken == pytest.approx(pulls - before)


@pytest.mark.parametrize("mean", [0, 1e-7, 0.001, 0.05, 0.5, 0.9, 0.9999, 1])
def test_the_kl_bound_equals_a_root_finders(mean):
    divergences = np.logspace(-9, 3, 40)
    found = kl_upper_bound(np.full(40, float(mean)), divergences)
    wanted = np.array([kl_root(mean, divergence) for divergence in divergences])
    assert found - mean == pytest.approx(wanted - mean, rel=1e-5, abs=1e-10)


def test_ties_share_the_probability_even_when_the_index_is_flat():
    bandit = LocalBandit({"type": "ucb", "rho": 0}, 3)
    bandit.teach([[1, 0], [0], [0, 1]])
    assert bandit.probabilities() == pytest.approx([0.5, 0, 0.5])
    assert bandit.probabilities(999) == pytest.approx([0.5, 0, 0.5])


@pytest.mark.parametrize("name", ["ucb", "ucb_v", "kl_ucb"])
def test_decisions_without_rewards_are_spread_whether_folded_or_in_flight(name):
    bandit = LocalBandit(name, 3, default_reward=0)
    in_flight = [bandit.draw([bandit.ask()])[0].arm for _ in range(150)]
    folded = [bandit.choose()[0].arm for _ in range(30)]
    assert np.bincount(in_flight).tolist() == [50, 50, 50]
    assert np.bincount(folded).tolist() == [10, 10, 10]
    bandit.set_arms(4)
    assert bandit.probabilities() == pytest.approx([0, 0, 0, 1])
    assert bandit.probabilities(300) == pytest.approx([0.2, 0.2, 0.2, 0.4])


def test_requests_for_different_subsets_in_one_batch_see_each_other():
    bandit = LocalBandit("ucb", 3)
    bandit.teach([[0.5] * 10] * 3)
    bandit.fold()
    asks = [bandit.ask([0, 1])] * 20 + [bandit.ask([1, 2])] * 20
    found = distributions(bandit.learner, asks)
    assert found[0] == pytest.approx([0.5, 0.5])
    assert found[-1] == pytest.approx([0.25, 0.75])


def test_ucb_at_rho_2_has_logarithmic_regret():
    means, rounds = np.array([0.7, 0.4, 0.2]), 16_000
    lost = regret(means, LocalBandit({"type": "ucb", "rho": 2}, 3).play(clicks(means, rounds), 50))
    gaps = means[0] - means[1:]
    assert lost[-1] < (8 * math.log(rounds) / gaps + (1 + math.pi**2 / 3) * gaps).sum()
    # Four times the decisions would double a regret that grew as the square root.
    assert lost[-1] < 1.6 * lost[rounds // 4]


def test_ucb_v_beats_ucb_when_variance_is_low():
    means = np.array([0.5, 0.45, 0.42])
    rewards = means + np.random.default_rng(0).uniform(-0.02, 0.02, (10_000, 3))
    with_variance, without = (
        regret(means, LocalBandit(policy, 3).play(rewards, 100))[-1]
        for policy in ("ucb_v", {"type": "ucb", "rho": 2})
    )
    assert with_variance < 0.5 * without


def test_kl_ucb_is_near_the_lai_robbins_line_where_ucb_is_not():
    means, rounds = np.array([0.1, 0.05, 0.02, 0.01]), 8000
    line = sum((means[0] - mean) * math.log(rounds) / kl(mean, means[0]) for mean in means[1:])

    def lost(policy, seed):
        return regret(means, LocalBandit(policy, 4, seed).play(clicks(means, rounds, seed), 50))[-1]

    assert 0.4 * line < np.mean([lost("kl_ucb", seed) for seed in range(3)]) < 1.3 * line
    assert lost("ucb", 0) > 1.5 * line


def test_epsilon_greedy_spreads_epsilon_over_the_eligible_arms():
    bandit = LocalBandit({"type": "epsilon_greedy", "epsilon": 0.2}, 4)
    bandit.teach([[0.2], [0.9, 0.5], [0.4], [0.4]])
    assert bandit.probabilities() == pytest.approx([0.05, 0.85, 0.05, 0.05])
    assert bandit.probabilities(among=[0, 2, 3]) == pytest.approx(np.array([0, 0.4, 0.4]) + 0.2 / 3)


def test_epsilon_greedy_loses_epsilon_times_the_mean_gap():
    means = np.array([0.2, 0.8, 0.4])
    lost = regret(means, LocalBandit("epsilon_greedy", 3).play(clicks(means, 5000), 100))
    assert (lost[-1] - lost[999]) / 4000 == pytest.approx(0.1 * (0.8 - means).mean(), rel=0.25)


def test_explore_then_commit_tries_each_arm_so_many_times_and_never_looks_back():
    rewards = np.vstack([clicks([0.2, 0.8, 0.4], 45), clicks([1, 0, 1], 100)])
    chosen = LocalBandit({"type": "explore_then_commit", "rounds": 15}, 3).play(rewards)
    trial = chosen[:45]
    assert np.bincount(trial).tolist() == [15, 15, 15]
    assert (
        set(chosen[45:]) == {np.argmax([rewards[:45][trial == arm, arm].mean() for arm in range(3)])} == {1}
    )


def test_explore_then_commit_waits_for_outcomes_before_it_commits():
    bandit = LocalBandit({"type": "explore_then_commit", "rounds": 2}, 3)
    bandit.teach([[0.5, 0.5], [0.1, 0.1]])
    assert bandit.probabilities(2) == pytest.approx([0, 0, 1])
    late = bandit.choose(2)
    assert bandit.probabilities() == pytest.approx([0.5, 0, 0.5])
    for ticket in late:
        bandit.reward(ticket, 0.9)
    assert bandit.probabilities() == pytest.approx([0, 0, 1])


def test_explore_then_commit_counts_trial_rewards_that_come_later_than_usual():
    bandit = LocalBandit({"type": "explore_then_commit", "rounds": 20}, 2, default_reward=0)
    bandit.teach([[0.2] * 20])
    slow = bandit.choose(20, among=[1])
    bandit.wait(60)
    assert bandit.probabilities() == pytest.approx([1, 0])
    for ticket in slow:
        bandit.reward(ticket, 0.9)
    assert bandit.probabilities() == pytest.approx([0, 1])


@pytest.mark.parametrize("silence", [0, "ignore"])
@pytest.mark.parametrize("in_one_fold", [False, True])
def test_explore_then_commit_reaches_one_verdict_however_the_log_is_read(silence, in_one_fold):
    bandit = LocalBandit({"type": "explore_then_commit", "rounds": 3}, 2, default_reward=silence)
    for first, second in [(0.6, 0.4)] * 3 + [(0, 1)] * 3:
        bandit.teach([[first], [second]])
        bandit.now += 5
        if not in_one_fold:
            bandit.fold()
    assert bandit.probabilities() == pytest.approx([1, 0])
