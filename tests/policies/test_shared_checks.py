"""Every policy in the registry goes through every check here, or has declared that it refuses the feature."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from pullarm.core.draw import distributions
from pullarm.core.events import PINNED
from pullarm.core.learner import Learner
from pullarm.core.queries import expected_rewards
from pullarm.core.serving import ServingModel
from pullarm.numerics.features import pack
from pullarm.policies.memory import Memory
from pullarm.policies.registry import POLICIES, parse_policy
from tests.support.every_policy import MEASURES_ONLY, advice_for, arms_for, policies, spec_for
from tests.support.local import LocalBandit, clicks

USES = {
    "value": {"arms": [{"features": [0.0], "value": 2.0}, {"features": [1.0]}]},
    "open_arms": {"open_arms": True},
    "half_life_seconds": {"half_life_seconds": 10},
    "uniform_share": {"uniform_share": 0.1},
    "aggregation": {"aggregation": "sum"},
}
BOUNDED_BY_THE_RANGE = {"ucb", "ucb_v", "kl_ucb", "linucb", "lipschitz", "exp3", "exp3p", "exp4", "hedge"}
"""Their formulas measure uncertainty in units of `reward_range`."""
MEANS = np.array([0.1, 0.8, 0.2])


def bandit_for(name, arms=3, **settings):
    arms = arms_for(name, arms) if isinstance(arms, int) else arms
    return LocalBandit(spec_for(name), arms, **settings)


def assert_distribution(shares):
    assert np.isfinite(shares).all()
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1, abs=1e-6)


def spy_on(bandit, monkeypatch):
    """The draw masks and normalises, which would hide a policy that does not."""
    kind = type(bandit.learner.definition.policy)
    original = kind.probabilities

    def checked(self, memory, query):
        shares = original(self, memory, query)
        assert shares.shape == query.eligible.shape
        assert not shares[~query.eligible].any()
        for row in shares:
            assert_distribution(row)
        return shares

    monkeypatch.setattr(kind, "probabilities", checked)


@policies()
def test_its_name_alone_is_a_policy_and_its_json_comes_back(name):
    policy = parse_policy(name)
    assert parse_policy(policy.model_dump_json()) == policy
    with pytest.raises(ValidationError, match="no_such_parameter"):
        parse_policy(f'{{"type": "{name}", "no_such_parameter": 1}}')


@policies()
def test_what_it_refuses_is_refused_by_name(name):
    refused = POLICIES[name].refuses
    assert refused <= {*USES, "arms", "count"}
    for field in refused & USES.keys():
        with pytest.raises(ValidationError, match=f"{field}: .* {name}"):
            bandit_for(name, **USES[field])


STEPS = st.lists(
    st.sampled_from(["choose", "choose", "reward", "reward", "wait", "add", "pause"]), min_size=6, max_size=12
)


@policies()
@settings(max_examples=8)
@given(steps=STEPS, seed=st.integers(0, 999))
def test_any_history_gives_distributions_that_a_checkpoint_keeps(name, steps, seed):
    rng, refused = np.random.default_rng(seed), POLICIES[name].refuses
    options = {"reward_range": [-2, 3], "default_reward": ["ignore", -2, 0.5][seed % 3]}
    for field in ("half_life_seconds", "uniform_share"):
        if field not in refused and rng.random() < 0.5:
            options |= USES[field]
    size, paused, waiting = int(rng.integers(1, 4)), None, []
    bandit = bandit_for(name, size, seed=seed, **options)

    def request():
        live = [arm for arm in range(size) if arm != paused]
        among = values = None
        if "arms" not in refused and rng.random() < 0.5:
            live = among = rng.permutation(live)[: rng.integers(1, len(live) + 1)].tolist()
            values = None if "value" in refused else {str(among[0]): float(rng.choice([0, 0.5, 1e6]))}
        advice = None
        if POLICIES[name].takes_advice:
            advice = {
                f"e{each}": rng.dirichlet(np.ones(len(live))).tolist() for each in rng.integers(5, size=3)
            }
        return bandit.ask(among, advice, 1 if "count" in refused else int(rng.integers(1, 4)), values)

    with pytest.MonkeyPatch.context() as monkeypatch:
        spy_on(bandit, monkeypatch)
        for step in steps:
            if step == "choose":
                waiting += bandit.draw([request() for _ in range(3)] * 2)
            elif step == "reward":
                for _ in range(len(waiting) // 2):
                    bandit.reward(waiting.pop(rng.integers(len(waiting))), rng.choice([-2, 0.1, 3], size))
                bandit.fold()
            elif step == "wait":
                bandit.wait(rng.choice([1, 100, 3000]))
                waiting = [ticket for ticket in waiting if bandit.now - ticket.time < 3_000_000]
            else:
                size += step == "add"
                paused = int(rng.integers(size)) if step == "pause" and size > 1 else None
                bandit.set_arms(arms_for(name, size, paused=[arm == paused for arm in range(size)]))
        bandit.wait(0.001)
        asks = [request() for _ in range(3)]
        before = distributions(bandit.learner, asks)
        for ask, alone in zip(asks * 2, distributions(bandit.learner, asks * 2, alone=True), strict=True):
            assert alone == pytest.approx(distributions(bandit.learner, [ask])[0], abs=5e-3)
        bandit.restart()
        for old, new in zip(before, distributions(bandit.learner, asks), strict=True):
            assert new == pytest.approx(old, abs=1e-6)


@policies(seeking=True)
def test_it_learns_from_rewards_that_are_late_out_of_order_or_lost(name):
    bandit, rng, waiting, chosen = bandit_for(name), np.random.default_rng(1), [], []
    for _ in range(30):
        tickets = bandit.choose(20, advice=advice_for(name))
        chosen += [ticket.arm for ticket in tickets]
        waiting += [ticket for ticket in tickets if rng.random() < 0.7]
        for _ in range(len(waiting) // 3):
            bandit.reward(waiting.pop(rng.integers(len(waiting))), rng.random(3) < MEANS)
    assert chosen[-200:].count(1) > 120


@policies(seeking=True)
def test_it_learns_from_clicks_alone_within_the_window_and_across_a_restart(name):
    bandit, chosen = bandit_for(name, default_reward=0), []
    for step, rounds in enumerate(clicks(MEANS, 600).reshape(30, 20, 3)):
        for ticket, rewards in zip(bandit.choose(20, advice=advice_for(name)), rounds, strict=True):
            chosen.append(ticket.arm)
            if rewards[ticket.arm]:
                bandit.reward(ticket, rewards)
        bandit.wait(1)
        if step == 20:
            bandit.restart()
    assert chosen[-200:].count(1) > 120


@policies("open_arms")
def test_a_new_arm_is_tried_and_does_not_take_all_traffic_while_pending(name):
    bandit = bandit_for(name, 2)
    bandit.play(clicks([0.5, 0.55], 200), 20, advice=advice_for(name, 2))
    bandit.set_arms(arms_for(name, 3))
    chosen = [ticket.arm for _ in range(6) for ticket in bandit.choose(50, advice=advice_for(name))]
    assert 0 < chosen.count(2) < 285


@policies("arms", seeking=True)
def test_a_subset_gets_its_own_best_arm(name):
    bandit = bandit_for(name)
    bandit.play(clicks([0.1, 0.95, 0.8], 100), 20, advice=advice_for(name))
    chosen = bandit.play(clicks([0.1, 0.95, 0.8], 400), 25, among=[0, 2], advice=advice_for(name, 2))
    assert 1 not in chosen
    assert (chosen[-100:] == 2).mean() > 0.6
    assert bandit.probabilities(among=[0], advice=advice_for(name, 1)) == pytest.approx([1])


@policies("value", seeking=True)
def test_it_maximises_value_times_reward(name):
    bandit = bandit_for(name, arms_for(name, 2, value=[1.0, 5.0]))
    assert bandit.play(clicks([0.8, 0.4], 300), 20)[-100:].mean() > 0.7


@policies("count")
def test_a_page_has_distinct_arms(name):
    bandit = bandit_for(name)
    for rewards in clicks(MEANS, 5):
        page = bandit.choose(count=5, advice=advice_for(name))
        assert sorted(ticket.arm for ticket in page) == [0, 1, 2]
        assert page[-1].probability == pytest.approx(1)
        for ticket in page:
            bandit.reward(ticket, rewards)


@policies("half_life_seconds", seeking=True)
def test_the_half_life_lets_it_follow_a_change(name):
    bandit = bandit_for(name, 2, half_life_seconds=10)
    bandit.play(clicks([0.9, 0.1], 600), 50, advice=advice_for(name, 2))
    bandit.wait(300)
    assert bandit.play(clicks([0.2, 0.8], 240), 20, advice=advice_for(name, 2))[-60:].mean() > 0.6


@policies("aggregation")
def test_a_sum_in_two_reports_teaches_what_one_report_would(name):
    found = []
    for in_parts in (False, True):
        bandit = bandit_for(name, aggregation="sum", default_reward=0)
        for ticket in bandit.choose(60, advice=advice_for(name)):
            whole = MEANS[ticket.arm]
            if in_parts:
                bandit.reward(ticket, whole / 4)
            bandit.reward(ticket, whole, previous=whole / 4 if in_parts else None)
        bandit.wait(4000)
        found.append(bandit.probabilities(30, advice=advice_for(name)))
    assert found[1] == pytest.approx(found[0], abs=0.02)


def varied_log(name, seed):
    """Traffic with as much variety as the policy takes: pages, subsets, pins, contexts, pauses and delay."""
    rng, kind, waiting, log = np.random.default_rng(seed), POLICIES[name], [], []
    options = {"default_reward": ["ignore", 0, 0.25][seed % 3], "reward_window_seconds": 20}
    if seed % 2 and "half_life_seconds" not in kind.refuses:
        options["half_life_seconds"] = 30
    bandit = bandit_for(name, 4, seed=seed, **options)

    def request():
        among = None if "arms" in kind.refuses or rng.random() < 0.5 else rng.permutation(4)[:3].tolist()
        count = 1 if "count" in kind.refuses else int(rng.integers(1, 3))
        each = bandit.ask(among, advice_for(name, len(among or range(4))), count)
        each.context = pack({"device": f"d{rng.integers(1 + len(log) // 30)}", "age": int(rng.integers(80))})
        if rng.random() < 0.1:
            each.fixed = {0: (0, PINNED)}
        return each

    for _ in range(25):
        waiting += bandit.draw([request() for _ in range(rng.integers(1, 25))])
        bandit.now += int(rng.integers(1, 400))
        for _ in range(len(waiting) // 4):
            bandit.reward(waiting.pop(rng.integers(len(waiting))), rng.random(4) < [0.2, 0.6, 0.3, 0.5])
        log += bandit.unfolded
        bandit.wait(rng.random())
        waiting = [ticket for ticket in waiting if bandit.now - ticket.time < 18_000]
    return bandit, log, [request() for _ in range(4)]


@policies()
@pytest.mark.parametrize("seed", [1, 2])
def test_it_learns_the_same_however_the_log_is_cut(name, seed):
    bandit, log, requests = varied_log(name, seed)
    bandit.restart()
    at_once, halved = Learner(bandit.learner.definition), Learner(bandit.learner.definition)
    at_once.fold(log, bandit.now)
    halved.fold(log[: len(log) // 2], log[len(log) // 2].time)
    halved.fold(log[len(log) // 2 :], bandit.now)
    for learner in (at_once, halved):
        for answer in (distributions, expected_rewards):
            for own, other in zip(answer(learner, requests), answer(bandit.learner, requests), strict=True):
                assert own == pytest.approx(other, abs=1e-6)


@policies()
def test_a_worker_draws_as_the_learner_would_also_with_new_arms(name):
    bandit, _, requests = varied_log(name, 0)
    learner = bandit.learner
    worker = ServingModel(learner.definition, learner.arm_index, Memory.unpack(learner.serving().pack()))
    for _ in ("the arms that the learner knew", "and one more"):
        for answer in (distributions, expected_rewards):
            for own, other in zip(answer(worker, requests), answer(learner, requests), strict=True):
                assert own == pytest.approx(other, abs=1e-9)
        bandit.set_arms(arms_for(name, 5))
        requests = [bandit.ask(advice=advice_for(name, 5))]


@pytest.mark.parametrize("name", sorted(POLICIES.keys() - BOUNDED_BY_THE_RANGE - MEASURES_ONLY))
@pytest.mark.parametrize(("limit", "default"), [(1e6, 0), (1e9, "ignore")])
def test_it_finds_the_best_arm_when_rewards_are_tiny_beside_their_range(name, limit, default):
    bandit = bandit_for(name, reward_range=[-limit, limit], default_reward=default)
    rewards = 10 * clicks(MEANS, 1500) - 5
    assert (bandit.play(rewards, 50)[-300:] == 1).mean() > 0.85


def test_loading_the_policies_does_not_load_scipy():
    code = "import sys, pullarm.core.draw; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
