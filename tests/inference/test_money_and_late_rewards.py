"""Arms' values, and rewards that came after their window."""

import numpy as np
import pytest

from tests.support.experiments import (
    Trial,
    check_agreement,
    clicked,
    report_on,
    rewards_of,
    settled,
    trial_of,
)

EVEN = [0.5, 0.5]


@pytest.mark.parametrize("defined", [True, False], ids=["in the definition", "in requests"])
def test_where_arms_have_values_the_report_speaks_in_money(rng, defined):
    arms = [{"id": "cheap", "value": 0.05}, {"id": "dear", "value": 2.0}] if defined else ["cheap", "dear"]
    batch = clicked(rng, ["cheap", "dear"], [0.04, 0.96], [0.2, 0.05], 20_000, values=[0.05, 2])
    report = report_on([batch], arms=arms, policy="thompson")
    assert (report.winner, report.scale) == ("dear", "money")
    assert [arm.value for arm in report.arms] == pytest.approx([0.05, 2])
    assert [arm.mean_reward for arm in report.arms] == pytest.approx([0.01, 0.1], rel=0.15)
    assert report.arms[1].effect_interval[0] > 0
    assert 0.02 < report.lift_interval[0] < 0.46 * 0.09 < report.lift_interval[1] < 0.06
    check_agreement(report)


@pytest.mark.parametrize("reward", [0, 1])
def test_one_requests_value_does_not_flip_the_verdict(rng, reward):
    wild = settled(["good", "bad"], EVEN, [1], [reward], values=[1, 1e6])
    report = report_on([clicked(rng, ["good", "bad"], EVEN, [0.2, 0.1], 10_000), wild])
    assert report.winner == "good"
    assert "was capped: 1" in report.notes[-1]


def test_each_decision_counts_at_the_value_that_its_request_gave(rng):
    """One arm bids high for users who never click. Its mean bid times its click rate would win."""
    idle = clicked(rng, "ab", EVEN, [0.1, 0.0], 4000, values=[1, 10])
    keen = clicked(rng, "ab", EVEN, [0.1, 0.2], 4000, values=[1, 0.2])
    report = report_on([idle, keen])
    assert report.winner == "a"
    assert report.arms[1].mean_reward == pytest.approx(0.02, rel=0.2)


def test_an_arm_is_judged_at_the_present_value_in_its_definition(rng):
    trial = Trial([{"id": "a", "value": 20.0}, "b"])
    early, pending = (clicked(rng, "ab", EVEN, [0.2, 0.6], 1000, values=[20, 1]) for _ in range(2))
    assert trial.add(early).report().winner == "a"
    report = trial.edit_arm("a", value=0.0).restart().edit_arm("a", value=1.0).add(pending).report()
    assert (report.winner, report.scale) == ("b", "rate")
    assert report.arms[0].mean_reward == pytest.approx(0.2, abs=0.04)


def slow_buyers(rng, batch, rates):
    """Late rewards, from those who had not bought in time."""
    return (rewards_of(batch) == 0) * (rng.random(len(batch.outcomes)) < np.take(rates, batch.decisions.arm))


@pytest.mark.parametrize("with_distribution", [True, False])
def test_no_arm_wins_unless_it_also_wins_with_late_rewards(rng, with_distribution):
    batch = clicked(rng, ["slow", "quick"], EVEN, [0.04, 0.07], 10_000)
    late, trial = slow_buyers(rng, batch, [0.08, 0.02]), trial_of([batch])
    before = trial.report()
    assert before.winner == trial.summary().winner == "quick"
    report = trial.late(batch, late, 9000, with_distribution=with_distribution).restart().report()
    assert (report.status, report.winner, report.recommended) == ("blocked", None, None)
    assert (
        "A window of 3 hours would have held them: set reward_window_seconds to 10800" in report.winner_reason
    )
    chosen = np.array(batch.decisions.arm)
    assert f"against {(rewards_of(batch) + late)[chosen == 0].mean():.1%} for 'slow'" in report.winner_reason
    assert [arm.late for arm in report.arms] == np.bincount(chosen, late).tolist()
    assert [arm.mean_reward for arm in report.arms] == [arm.mean_reward for arm in before.arms]


def test_late_rewards_that_change_nothing_leave_the_winner(rng):
    batch = clicked(rng, "ab", EVEN, [0.04, 0.08], 10_000)
    report = trial_of([batch]).late(batch, slow_buyers(rng, batch, [0.01, 0.01])).report()
    assert report.winner == "b"
    assert "after the window" in report.notes[0]


def test_late_rewards_are_weighted_as_their_decisions_were(rng):
    """The control had most of the early traffic, and only that has had time for late rewards."""
    early, recent = (clicked(rng, "ab", shares, [0.04, 0.08], 20_000) for shares in ([0.9, 0.1], [0.1, 0.9]))
    assert trial_of([early, recent]).late(early, slow_buyers(rng, early, [0.1, 0.1])).report().winner == "b"


def test_late_rewards_also_block_a_finding_of_no_difference(rng):
    batch = clicked(rng, "ab", EVEN, [0.3, 0.3], 20_000)
    trial = trial_of([batch], minimum_effect=0.15)
    assert trial.report().status == "no_difference"
    assert trial.late(batch, slow_buyers(rng, batch, [0, 0.2])).report().status == "blocked"


def test_an_arm_that_late_rewards_show_to_be_worse_is_not_even_recommended():
    chosen = np.arange(4000) % 2
    batch = settled("ab", EVEN, chosen, np.arange(4000) < np.where(chosen, 420, 400))
    trial = trial_of([batch])
    assert (trial.report().status, trial.report().recommended) == ("collecting", "b")
    report = trial.late(batch, (chosen == 0) & (np.arange(4000) >= 3600)).report()
    assert (report.status, report.recommended) == ("blocked", None)
