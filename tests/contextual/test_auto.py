import dataclasses

import msgspec
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit, logsumexp

from pullarm.core.events import ActionSet, FeedbackBatch
from pullarm.core.queries import expected_rewards
from pullarm.numerics.features import pack
from pullarm.offline.simulation import LearnerPlayer, play, simulate
from pullarm.offline.simulation.articles import articles
from pullarm.offline.simulation.scenarios import SCENARIOS
from pullarm.policies.auto.context import fitting
from pullarm.policies.auto.context.learning import has_model, state_of
from pullarm.policies.auto.context.logistic import Likelihood
from pullarm.policies.auto.context.observations import Observations
from pullarm.policies.auto.context.predictor import Predictor
from tests.support.contextual import Bandit

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def segments(rng, rates, size=200):
    """Contexts, and the rates of each one's arms, from a table of segments by arms."""
    drawn = rng.integers(len(rates), size=size)
    return [{"segment": f"s{each}"} for each in drawn.tolist()], np.asarray(rates)[drawn]


@pytest.mark.parametrize(
    ("name", "rounds", "most"),
    [
        ("mushroom", 30, 0.7),
        ("shuttle", 40, 0.4),
        ("pendigits", 30, 0.7),
        ("mushroom", 60, 0.8),
        ("shuttle", 60, 0.4),
        ("pendigits", 100, 0.55),
    ],
)
def test_it_has_far_less_regret_than_linucb(name, rounds, most):
    auto, linucb = (
        simulate(policy, SCENARIOS[name](7, rounds=rounds)).regret[-1] for policy in ("auto", "linucb")
    )
    assert auto < most * linucb


def test_it_has_less_regret_than_linucb_on_rare_clicks():
    """One run's regret varies by half, so eight are added."""
    auto, linucb = (
        sum(simulate(policy, SCENARIOS["news"](seed, rounds=100)).regret[-1] for seed in range(7, 15))
        for policy in ("auto", "linucb")
    )
    assert auto < 0.8 * linucb


def test_regret_flattens_on_a_long_run_with_clicks_only():
    rng = np.random.default_rng(1)
    bandit, rates = Bandit("auto", 6), rng.uniform(0.02, 0.1, (4, 6))
    regrets = [bandit.play(*segments(rng, rates, 400), zeros=False) for _ in range(300)]
    assert sum(regrets) < 4 * sum(regrets[:30])
    assert sum(regrets[-100:]) < sum(regrets[:30])


@pytest.mark.parametrize("seed", range(3))
def test_visitors_who_seldom_click_get_their_best_arm_too(seed):
    bandit, rng = Bandit("auto", 4, seed=seed), np.random.default_rng(seed)
    rates = [[0.5, 0.3, 0.2, 0.2], [0.2, 0.3, 0.5, 0.2], [0.005, 0.02, 0.005, 0.005]]
    for _ in range(60):
        bandit.play(*segments(rng, rates, 400))
    assert bandit.chances({"segment": "s2"})[1] > 0.7


def test_it_notices_when_the_best_arms_change():
    bandit, rng = Bandit("auto", 3), np.random.default_rng(0)
    rates = np.array([[0.3, 0.1, 0.1], [0.1, 0.3, 0.1]])
    for _ in range(60):
        bandit.play(*segments(rng, rates))
    regrets = [bandit.play(*segments(rng, np.roll(rates, 1, axis=1))) for _ in range(30)]
    assert sum(regrets[-10:]) < 0.1 * 0.2 * 2000


def test_a_better_arm_that_comes_late_is_found():
    bandit, rng = Bandit("auto", 4), np.random.default_rng(0)
    rates = np.array([[0.3, 0.1, 0.1, 0.45], [0.1, 0.3, 0.1, 0.45]])
    for _ in range(40):
        bandit.play(*segments(rng, rates), bandit.only([0, 1, 2]))
    regrets = [bandit.play(*segments(rng, rates)) for _ in range(20)]
    assert sum(regrets[-5:]) < 0.1 * 0.15 * 1000


def test_an_outage_teaches_nothing_wrong():
    bandit, rng, rates = (
        Bandit("auto", 3),
        np.random.default_rng(0),
        np.array([[0.3, 0.1, 0.1], [0.1, 0.3, 0.1]]),
    )
    for level in [1.0] * 30 + [0.0] * 20:
        bandit.play(*segments(rng, rates * level))
    assert sum(bandit.play(*segments(rng, rates)) for _ in range(10)) < 0.1 * 0.2 * 2000


@pytest.mark.parametrize(
    ("rates", "one_right"), [(np.eye(4), True), (0.85 + np.eye(4) / 10, False), (np.eye(4) / 10, False)]
)
def test_it_tells_from_the_data_whether_one_arm_is_right(rates, one_right):
    bandit, rng = Bandit("auto", 4), np.random.default_rng(0)
    for _ in range(4):
        bandit.play(*segments(rng, rates, 50))
    memory = bandit.learner.memory
    assert (has_model(memory) and Predictor.of(memory).fit.one_right) == one_right


def test_silence_teaches_as_a_zero_does():
    told = SCENARIOS["pendigits"](3, rounds=25)
    silent = dataclasses.replace(SCENARIOS["pendigits"](3, rounds=25), window=20)
    assert simulate("auto", silent).regret[-1] < 1.3 * simulate("auto", told).regret[-1]


def test_lucky_first_clicks_do_not_hide_that_one_arm_is_right():
    for seed in range(24):
        bandit, rng = Bandit("auto", 10, seed=seed), np.random.default_rng(seed)
        for _ in range(10):
            bandit.play(*segments(rng, np.eye(10), 40), zeros=False)
        assert has_model(bandit.learner.memory)


def test_a_context_is_found_in_a_history_that_nearly_always_chose_well():
    bandit, rng = Bandit("auto", 2), np.random.default_rng(0)
    for kinds in rng.integers(2, size=(40, 100)):
        arms = np.where(rng.random(100) < 0.02, 1 - kinds, kinds)
        clicks = rng.random(100) < np.where(arms == kinds, 0.2, 0.05)
        bandit.teach([{"kind": kind} for kind in kinds.tolist()], arms.tolist(), clicks)
    assert has_model(bandit.learner.memory)


def test_every_eligible_arm_keeps_a_chance_and_value_counts():
    bandit, rng = Bandit("auto", 3, values=[1.0, 1.0, 5.0]), np.random.default_rng(0)
    for _ in range(20):
        bandit.play(*segments(rng, [[0.6, 0.0, 0.3]] * 2))
    chances = bandit.chances({"segment": "s0"})
    assert chances.min() > 0
    assert chances[2] > 0.97
    assert bandit.chances({"segment": "s0"}, bandit.only([0, 1]))[0] > 0.9


def test_a_new_arm_does_not_take_all_traffic_while_its_rewards_are_pending():
    bandit, rng = Bandit("auto", 4, default_reward="ignore"), np.random.default_rng(0)
    rates = [[0.3, 0.2, 0.2, 0.2]] * 2
    for _ in range(20):
        bandit.play(*segments(rng, rates), bandit.only([0, 1, 2]))
    served = []
    for _ in range(10):
        arms, decisions = bandit.choose(segments(rng, rates)[0])
        bandit.fold(decisions)
        served += arms.tolist()
    assert 0 < served.count(3) < len(served) / 2


@pytest.mark.parametrize("rates", [[0.6, 0.35, 0.1, 0.05], [0.7, 0.35]])
def test_it_allows_for_position(rates):
    """With two arms, each leads the page only for those whom it suits, which makes position look larger."""
    bandit, rng = Bandit("auto", len(rates), uniform_share=0.2), np.random.default_rng(0)
    rates, position_bias = np.array([rates, rates[::-1]]), np.array([1.0, 0.4])
    for _ in range(30):
        contexts, means = segments(rng, rates, 100)
        arms, decisions = bandit.choose(contexts, count=2)
        clicks = rng.random(200) < means.repeat(2, axis=0)[np.arange(200), arms] * np.tile(position_bias, 100)
        bandit.fold(
            decisions,
            FeedbackBatch([decisions.feedback(row, bandit.now, 1.0) for row in np.flatnonzero(clicks)]),
        )
    # The second arm is nearly always in the second slot, where it earns 0.14.
    assert bandit.expected([{"segment": "s0"}])[0, :2] == pytest.approx(rates[0, :2], abs=0.1)


def test_an_article_never_served_starts_from_its_embedding():
    scenario = articles(0, rounds=50, batch=300, live=300, length=64)
    *rounds, last = scenario.rounds
    player = LearnerPlayer("auto", scenario)
    play(player, dataclasses.replace(scenario, rounds=rounds))
    strangers = dataclasses.replace(
        last,
        arms=[f"new {arm}" for arm in last.arms],
        arm_features={f"new {arm}": last.arm_features[arm] for arm in last.arms},
    )
    assert last.means[np.arange(300), player.choose(strangers)].mean() > 2 * last.means.mean()


def test_arm_features_that_change_with_each_request_are_crossed_with_the_context():
    bandit, rng, regrets = Bandit("auto", 4), np.random.default_rng(0), []
    for _ in range(150):
        prices, rich = rng.uniform(10, 90, 4), rng.integers(2, size=10)
        action_set = ActionSet(
            bandit.action_set.ids, tuple(pack({"price": price}) for price in prices.tolist())
        )
        means = np.where(rich[:, None], prices, 100 - prices) / 100
        regrets.append(bandit.play([{"rich": bool(each)} for each in rich], means, action_set))
    assert sum(regrets[-50:]) < 0.03 * 500


def test_an_embedding_as_the_context_is_reduced_and_learned():
    bandit, rng = Bandit("auto", 3), np.random.default_rng(0)
    topics, regrets = rng.normal(size=(3, 768)), []
    for _ in range(14):
        drawn = rng.integers(3, size=50)
        regrets.append(
            bandit.play((topics[drawn] + 2 * rng.normal(size=(50, 768))).tolist(), np.eye(3)[drawn])
        )
    assert sum(regrets[-4:]) <= 4


@pytest.mark.parametrize("rivals", [True, False])
def test_the_fit_finds_the_mode_of_the_posterior(rivals):
    rng, arms = np.random.default_rng(0), np.arange(3).repeat(200)
    x, features = rng.normal(size=(600, 4)), rng.normal(size=(600, 0 if rivals else 2))
    exposures, priors = rng.uniform(1, 3, 600), rng.uniform(0.2, 2, (3, 4))
    rewards = exposures * (rng.random(600) < 0.1 + 0.5 * (x[np.arange(600), arms] > 0))
    heights = [1, 3] if rivals else [1, 3, 2]

    def loss(flat):
        table = flat.reshape(-1, 4)
        scores = x @ table[1:4].T
        log_odds = x @ table[0] + scores[np.arange(600), arms] + np.vecdot(features @ table[4:], x)
        log_odds -= rivals * logsumexp(scores, axis=1)
        fit = rewards @ log_expit(log_odds) + (exposures - rewards) @ log_expit(-log_odds)
        return (table**2 / priors[: len(heights)].repeat(heights, axis=0)).sum() / 2 - fit

    blank = dict.fromkeys(field.name for field in dataclasses.fields(Observations))
    known = {"served": np.arange(3), "arms": arms, "arm_features": features.astype(np.float32)}
    seen = Observations(**blank | known | {"exposures": exposures, "rewards": rewards, "dispersion": 1.0})
    start = [np.zeros((height, 4), np.float32) for height in heights]
    terms = Likelihood(seen, x.astype(np.float32), rivals=rivals).posterior(start, priors)
    best = minimize(loss, np.vstack(start).ravel().astype(float))
    assert loss(np.vstack(start)) > best.fun + 50
    assert loss(np.vstack([term.weights for term in terms])) == pytest.approx(best.fun, abs=0.5)


def test_an_arm_stays_uncertain_for_visitors_who_never_had_it():
    """Both arms have had every kind of visitor but one, so axes that they share cannot tell which."""
    rng, arms = np.random.default_rng(0), np.arange(2).repeat(900)
    kinds = np.column_stack([np.ones(4), np.eye(4)]).astype(np.float32)
    x, priors = kinds[arms + rng.integers(3, size=1800)], np.full((3, 5), 0.5)
    blank = dict.fromkeys(field.name for field in dataclasses.fields(Observations))
    known = {"served": np.arange(2), "arms": arms, "exposures": np.ones(1800), "dispersion": 1.0}
    seen = Observations(**blank | known | {"rewards": 1.0 * (rng.random(1800) < 0.2)})
    likelihood = Likelihood(seen, x, rivals=False)
    terms = likelihood.posterior([np.zeros((height, 5), np.float32) for height in (1, 2)], priors)
    rates, _ = likelihood.leverages(terms)
    axes, spreads = likelihood.uncertainty(terms, rates)
    for arm in (0, 1):
        rows, curvatures = x[arms == arm], (rates * (1 - rates))[arms == arm]
        covariance = np.linalg.inv(rows.T * curvatures @ rows + np.eye(5) / 0.5)
        assert (kinds @ axes) ** 2 @ spreads[arm] == pytest.approx(
            np.diag(kinds @ covariance @ kinds.T), 1e-3
        )


@pytest.mark.parametrize(("limit", "default"), [(1e6, 0), (1e9, 0), (1e9, "ignore")])
def test_rewards_that_are_tiny_beside_their_range_are_learned(limit, default):
    bandit, rng = (
        Bandit("auto", 2, reward_range=[-limit, limit], default_reward=default),
        np.random.default_rng(0),
    )
    for _ in range(12):
        contexts, means = segments(rng, [[5.0, -5.0], [-5.0, 5.0]], 50)
        arms, decisions = bandit.choose(contexts)
        rewards = means[np.arange(50), arms].tolist()
        bandit.fold(
            decisions, FeedbackBatch([decisions.feedback(n, bandit.now, rewards[n]) for n in range(50)])
        )
    assert rewards.count(5.0) >= 48
    assert expected_rewards(bandit.learner, bandit.asks([{"segment": "s1"}]))[0] == pytest.approx(
        [-5, 5], abs=1.5
    )


def test_expected_rewards_follow_the_level_and_ignore_noise():
    """The losing arm has little data, so one run's estimate of it can be off by more than this."""
    rates, runs = np.array([[0.3, 0.1], [0.1, 0.2]]), []
    for seed in range(5):
        bandit, rng = Bandit("auto", 2, seed=seed), np.random.default_rng(seed)
        for level in [1.0] * 30 + [2.0] * 10:
            contexts, means = segments(rng, rates * level, 300)
            bandit.play([each | {"noise": rng.normal()} for each in contexts], means, zeros=False)
        runs.append(bandit.expected([{"segment": "s0", "noise": noise} for noise in (-1.0, 1.0)]))
    low, high = np.array(runs).swapaxes(0, 1)
    assert abs(low - high).mean() < 0.04
    assert low[:, 0].mean() == pytest.approx(0.6, abs=0.06)


def test_it_fits_curves_and_interactions():
    bandit, rng, regrets = Bandit("auto", 2), np.random.default_rng(0), []
    for _ in range(20):
        points = rng.normal(size=(200, 2))
        regrets.append(bandit.play(points.tolist(), 0.2 + 0.4 * np.eye(2)[(points.prod(axis=1) > 0) * 1]))
    assert sum(regrets[-5:]) < 0.25 * 0.2 * 1000


def test_a_flood_is_learned_without_bias_in_few_fits(monkeypatch):
    fits = []
    monkeypatch.setattr(fitting, "refit", lambda *given, refit=fitting.refit: fits.append(1) or refit(*given))
    bandit, rng = Bandit("auto", 3, uniform_share=0.3), np.random.default_rng(0)
    rates = np.array([[0.5, 0.3, 0.1], [0.1, 0.3, 0.5]])
    for number in range(100):
        if number == 50:
            fits.clear()
        contexts, means = segments(rng, rates, 4000)
        visits = rng.integers(10**6, size=4000).tolist()
        bandit.play([each | {"n": n} for each, n in zip(contexts, visits, strict=True)], means, zeros=False)
        bandit.now -= 900
    assert len(fits) < 50 * 4000 / 8192 / 2
    contexts = [{"segment": f"s{each}", "n": 500_000} for each in (0, 1)]
    assert bandit.expected(contexts) == pytest.approx(rates, abs=0.03)


def test_noise_is_not_taken_for_a_signal_among_many_arms_with_few_rows_each():
    bandit, rng = Bandit("auto", 600), np.random.default_rng(0)
    for _ in range(100):
        contexts = [{"city": f"{a}", "age": age} for a, age in rng.integers(50, size=(30, 2)).tolist()]
        _, decisions = bandit.choose(contexts, bandit.only(rng.permutation(600)[:50].tolist()), count=5)
        clicked = 5 * np.flatnonzero(rng.random(30) < 0.2)
        bandit.fold(decisions, FeedbackBatch([decisions.feedback(row, bandit.now, 1.0) for row in clicked]))
    assert not state_of(bandit.learner.memory)["proven"]


def test_noise_leaves_a_small_serving_memory():
    bandit, rng = Bandit("auto", 8), np.random.default_rng(0)
    for _ in range(20):
        draws = rng.integers([3, 12, 8, 60, 200], size=(300, 5)).tolist()
        contexts = [
            {"a": f"{a}", "b": f"{b}", "c": f"{c}", "age": age, "visits": n} for a, b, c, age, n in draws
        ]
        bandit.play(contexts, np.full((300, 8), 0.2), zeros=False)
    assert len(bandit.learner.serving().pack()) < 30_000
    assert len(msgspec.msgpack.encode(bandit.learner.memory.dump())) < 300_000


@pytest.mark.parametrize("rounds", [1, 12])
def test_nothing_of_an_erased_context_is_left(rounds):
    bandit, rng = Bandit("auto", 2), np.random.default_rng(0)
    marked = {"email": "marked@example.com", "marked_name": 1, "income": 123456.789}
    for _ in range(rounds):
        contexts = [{"email": f"{n}", "income": rng.uniform(1e5, 2e5)} for n in rng.integers(9, size=59)]
        bandit.play([marked, *contexts], np.full((60, 2), 0.5))
    number = np.float64(marked["income"]).tobytes()
    assert number in msgspec.msgpack.encode(bandit.learner.dump()) or rounds > 1
    bandit.learner.erase([pack(marked)])
    stored = msgspec.msgpack.encode(bandit.learner.dump()) + bandit.learner.serving().pack()
    assert not any(trace in stored for trace in (b"marked", number, number[::-1]))
