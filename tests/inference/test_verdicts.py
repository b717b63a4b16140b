"""When a winner is named, when it is not, and what the report says about it."""

import numpy as np
import pytest

from pullarm.core.events import Feedback, History, Logged, Switched
from tests.support.experiments import (
    Trial,
    check_agreement,
    clicked,
    report_on,
    rewards_of,
    settled,
    trial_of,
    with_rewards,
)

EVEN = [0.5, 0.5]


def exactly(arms, rates, each):
    """An even split in which each arm has exactly its rate."""
    chosen = np.arange(each * len(arms)) % len(arms)
    rewards = np.arange(len(chosen)) // len(arms) < np.round(each * np.array(rates))[chosen]
    return settled(arms, [1 / len(arms)] * len(arms), chosen, rewards)


def test_a_clear_lead_wins_and_a_small_one_is_only_recommended():
    clear = report_on([exactly(["old", "new"], [0.048, 0.072], 5000)])
    assert (clear.status, clear.winner, clear.recommended) == ("winner", "new", "new")
    assert clear.winner_reason == (
        "'new' wins at 95% confidence: it converts 7.2% against 4.8% for 'old', which is 50% better (13% to "
        "87%)."
    )
    close = report_on([exactly("ab", [0.1, 0.11], 500)])
    assert (close.status, close.winner, close.recommended) == ("collecting", None, "b")
    assert "'b' converts 11.0% against 10.0% for 'a', which is 10% better (from" in close.winner_reason


def test_a_cost_is_spoken_of_as_a_positive_number(rng):
    chosen = np.arange(4000) % 2
    batch = settled(
        ["slow", "fast"], EVEN, chosen, np.where(chosen, -2300, -2500) + np.tile([9, 9, -9, -9], 1000)
    )
    report = report_on([batch], reward_range=[-5000, 0], default_reward="ignore")
    assert "it averages 2,300 against 2,500 for 'slow', which is 8.0% lower" in report.winner_reason


def test_beating_the_control_is_not_enough(rng):
    report = report_on([clicked(rng, "abc", [0.5, 0.25, 0.25], [0.1, 0.3, 0.3], 4000)])
    assert report.winner is None
    assert all(arm.effect_interval[0] > 0 for arm in report.arms[1:])
    assert "1 of its 2 rivals" in report.winner_reason


def test_arms_that_are_all_within_the_minimum_effect_make_no_difference():
    trial = trial_of([exactly("ab", [0.3, 0.3], 10_000)])
    assert trial.report().status == "collecting"
    assert trial.edit(minimum_effect=0.1).report().status == trial.summary().status == "no_difference"
    assert trial.edit(arms=[*trial.settings["arms"], {"id": "c"}]).report().status == "collecting"


@pytest.mark.parametrize("arms", ["", "a", "ab"])
def test_an_empty_experiment_knows_nothing(arms):
    report = Trial(arms, reward_range=[2, 5], default_reward=2, open_arms=True).report(estimates=True)
    assert (report.winner, report.recommended, report.lift, report.decisions_needed) == (None,) * 4
    assert "no outcome has settled" in report.winner_reason
    for arm in report.arms:
        assert arm.mean_reward is None
        assert (*arm.interval, *arm.effect_interval) == pytest.approx((2, 5, -3, 3))
        assert arm.probability_best == pytest.approx(1 / len(arms))


def test_imported_rows_and_switched_units_are_mentioned():
    trial = Trial("ab")
    trial.projection.fold(
        [Logged(0, History([Feedback(0, 0, "a", 0.5)] * 1200)), Logged(0, Switched(["b"] * 3))], 0
    )
    report = trial.report()
    assert (report.imported, [arm.switched_units for arm in report.arms]) == (1200, [0, 3])
    assert "1,200 imported rows" in report.winner_reason
    assert "3 users saw another arm" in report.notes[0]


@pytest.mark.parametrize("policy", ["split", "thompson"])
def test_a_rising_baseline_with_shifting_traffic_fools_plain_means_only(rng, policy):
    before, after = ([0.9, 0.1], [0.05] * 2), ([0.1, 0.9], [0.15] * 2)
    batches = [clicked(rng, "ab", *period, 20_000) for period in (before, after)]
    report = report_on(batches, estimates=True, policy=policy)
    assert report.arms[1].estimates.direct.effect > 0.07
    assert report.winner is None
    assert abs(report.arms[1].effect) < 0.01
    assert all(arm.interval[0] < 0.1 < arm.interval[1] < 0.12 for arm in report.arms)


def test_an_arm_offered_to_keener_users_gains_nothing(rng):
    keen, others = clicked(rng, "ab", EVEN, [0.3, 0.3], 2000), clicked(rng, "ac", EVEN, [0.05, 0.05], 20_000)
    report = report_on([keen, others])
    assert report.winner is None
    assert abs(report.arms[1].effect) < 0.05


def test_a_rare_arm_without_a_click_has_not_lost():
    report = report_on([settled("ab", [0.998, 0.002], [0] * 49_900 + [1] * 100, np.arange(50_000) < 500)])
    assert report.winner is None
    assert report.arms[1].interval[1] > 0.01


def test_an_arm_that_may_yet_show_a_large_order_has_not_lost():
    chosen = np.arange(1000) % 2
    batch = settled("ab", EVEN, chosen, 20.0 * (chosen == 0) * (np.arange(1000) < 80))
    assert report_on([batch], reward_range=[0, 500]).winner is None
    assert report_on([batch], reward_range=[0, 20]).winner == "a"


@pytest.mark.parametrize(("rewards", "winner"), [((0.3, 0.3), None), ((0, 0), None), ((0.3, 0.7), "b")])
def test_rewards_that_never_vary(rewards, winner):
    chosen = np.arange(3000) % 2
    report = report_on([settled("ab", EVEN, chosen, np.take(rewards, chosen))])
    assert report.winner == winner
    assert all(0 < arm.interval[1] - arm.interval[0] < 0.05 for arm in report.arms)


def test_arms_that_were_never_in_one_draw_name_no_winner(rng):
    turns = [clicked(rng, "ab", probabilities, [0.1, 0.2], 2000) for probabilities in ([1, 0], [0, 1])]
    apart = [clicked(rng, "a", [1], [0.1], 2000), clicked(rng, "b", [1], [0.2], 2000)]
    for batches in turns, apart:
        report = report_on(batches, policy="ucb")
        assert (report.winner, report.recommended, report.assumes_stationary) == (None, "b", True)
        assert (report.arms[1].effect_interval, report.lift_interval) == ((-1, 1), None)
        assert "uniform_share" in report.winner_reason


def test_with_context_an_arm_must_be_better_for_all_users_together(rng):
    """Among the users that the policy is unsure about, b is better. For most users it is far worse."""
    kinds = (EVEN, [0.1, 0.2], 4000), ([0.998, 0.002], [0.5, 0.1], 30_000)
    report = report_on(
        [clicked(rng, "ab", *kind, contexts=[[1.0]] * kind[2]) for kind in kinds], policy="auto"
    )
    assert report.winner != "b"
    assert report.arms[1].effect_interval[0] < -0.34 < report.arms[1].effect_interval[1]
    check_agreement(report)


def test_an_arm_without_weight_is_not_waited_for_but_a_newcomer_is(rng):
    weights = {"type": "split", "weights": {"a": 1, "b": 1}}
    trial = trial_of([clicked(rng, "abc", [0.5, 0.5, 0], [0.1, 0.3, 0.9], 4000)], policy=weights)
    assert [arm.probability_best for arm in trial.report().arms] == pytest.approx([0, 1, 0])
    assert trial.report().winner == "b"
    newcomer = trial.edit(policy="split").report()
    assert (newcomer.winner, newcomer.recommended) == (None, "b")
    assert "'c' has no outcome yet" in newcomer.winner_reason


def test_pausing_the_control_moves_no_figure_with_the_season(rng):
    trial = trial_of([exactly("ab", [0.046, 0.08], 5000)])
    before = trial.report()
    after = trial.edit_arm("a", paused=True).add(clicked(rng, "b", [1], [0.14], 12_000)).report()
    assert after.winner == before.winner == "b"
    assert [arm.mean_reward for arm in after.arms] == pytest.approx([0.046, 0.08])
    assert after.arms[0].interval == pytest.approx(before.arms[0].interval, abs=0.001)
    assert after.arms[1].effect_interval == before.arms[1].effect_interval

    three = trial_of([exactly("abc", [0.046] * 3, 4000), exactly("bc", [0.14] * 2, 6000)]).report()
    assert [arm.mean_reward for arm in three.arms] == pytest.approx([0.046] * 3)


def test_taking_the_best_arm_away_promotes_nobody():
    for take_away in lambda trial: trial.edit_arm("c", paused=True), lambda trial: trial.remove("c"):
        report = take_away(trial_of([exactly("abc", [0.05, 0.09, 0.14], 4000)])).report()
        assert (report.winner, report.recommended) == (None, None)
        assert "'c' is the best" in report.winner_reason
        assert [arm.probability_best for arm in report.arms] == pytest.approx([0, 0, 1], abs=1e-6)


def test_an_undecided_arm_holds_up_the_verdict_until_it_is_removed():
    trial = trial_of([exactly("abc", [0.05, 0.15, 0.149], 4000)]).edit_arm("c", paused=True)
    assert (trial.report().winner, trial.report().decisions_needed) == (None, None)
    assert "remove it" in trial.report().needed_reason
    assert trial.projection.winner(trial.arms, 0.95) == "b"
    assert trial.remove("c").report().winner == trial.remove("a").report().winner == "b"


def test_shipping_keeps_what_the_test_showed(rng):
    trial = trial_of([exactly("ab", [0.1, 0.2], 2000)])
    before = trial.report()
    after = (
        trial.edit(serve="b").add(settled("b", [1], [0] * 5000, np.zeros(5000), source=[2] * 5000)).report()
    )
    assert (after.status, after.winner, after.arms) == ("shipped", "b", before.arms)
    assert trial.summary().status == "shipped"


def test_a_lucky_arm_among_hundreds_is_not_taken_for_the_best(rng):
    rates, arms = np.linspace(0.04, 0.14, 300), list(map(str, range(300)))
    shares = np.where(np.arange(300) >= 290, 30.0, 1.0)
    report = report_on([clicked(rng, arms, shares / shares.sum(), rates, 24_000)], policy="thompson")
    best = np.array([arm.probability_best for arm in report.arms])
    assert best[200:].sum() > 0.6
    assert np.argsort(best)[:5].max() < 200
    check_agreement(report)


def test_lost_exposures_are_a_mismatch_and_stop_the_verdict(rng):
    batch, shown = clicked(rng, "ab", EVEN, [0.1, 0.2], 40_000), rng.random(40_000) < 0.5
    assert report_on([with_rewards(batch, rewards_of(batch), shown)]).winner == "b"
    shown &= (np.array(batch.decisions.arm) == 0) | (rng.random(40_000) < 0.9)
    report = report_on([with_rewards(batch, rewards_of(batch), shown)])
    assert (report.status, report.traffic_mismatch, report.winner) == ("blocked", True, None)
    assert f"'b' has {report.arms[1].outcomes:,} exposed decisions" in report.winner_reason
    assert sum(arm.unexposed for arm in report.arms) == (~shown).sum()


def test_draws_that_do_not_follow_their_probabilities_are_a_mismatch(rng):
    trial = trial_of([settled("ab", EVEN, (rng.random(20_000) < 0.53) * 1, np.zeros(20_000))])
    assert trial.summary().traffic_mismatch


def test_ignored_silence_is_no_mismatch_and_no_outcome(rng):
    batch = clicked(rng, "ab", EVEN, [0.4, 0.4], 20_000)
    silent = (np.array(batch.decisions.arm) == 1) & (rng.random(20_000) < 0.8)
    report = report_on([with_rewards(batch, np.where(silent, np.nan, rewards_of(batch)))])
    assert (report.traffic_mismatch, report.winner) == (False, None)
    assert report.arms[1].mean_reward == pytest.approx(0.4, abs=0.03)
    assert report.arms[1].outcomes < report.arms[1].settled / 4


def test_returning_users_widen_intervals_by_their_design_effect(rng):
    users, chosen = np.arange(16_000) % 2000, rng.integers(2, size=16_000)
    rewards = (rng.random(2000) < 0.3)[users]  # A user always buys, or never does.
    strangers, returning = (
        report_on([settled("ab", EVEN, chosen, rewards, unit=list(map(str, names)))])
        for names in (range(16_000), users)
    )
    assert not strangers.notes
    assert "Returning users" in returning.notes[0]
    widening = np.diff(returning.arms[0].interval) / np.diff(strangers.arms[0].interval)
    assert widening == pytest.approx(np.sqrt(1 + 7 / 2), rel=0.1)
    assert returning.arms[1].effect_interval == strangers.arms[1].effect_interval


def test_the_reason_gives_no_interval_that_says_nothing():
    report = report_on([settled("ab", EVEN, [0, 1] * 3, [0, 1, 1, 1, 0, 0])])
    assert report.winner_reason.endswith(
        "66.7% against 33.3% for 'a', but that rests on too few outcomes to tell."
    )


def test_a_busy_summary_catches_up_once_outcomes_stop():
    trial = trial_of([exactly("ab", [0.1, 0.117], 5000)])
    assert trial.summary().status == "collecting"
    trial.add(exactly("ab", [0, 0.5], 100))
    assert [trial.summary().status for _ in range(2)] == ["collecting", "winner"]
