"""The time to go, the lift over an even split and over a baseline, and the adjustment by context."""

import numpy as np
import pytest

from benchmarks.verdicts import adjustment, baseline, forecast
from pullarm.core.events import BASELINE, PINNED, POLICY, SERVED
from tests.support.experiments import Trial, check_agreement, clicked, report_on, settled

EVEN = [0.5, 0.5]


@pytest.mark.parametrize("kind", adjustment.KINDS)
def test_a_telling_context_narrows_the_interval_and_a_useless_one_does_not_widen_it(kind):
    useful, useless = (
        adjustment.compare(adjustment.KINDS[kind], 4000, correlation, 0) for correlation in (0.75, 0)
    )
    assert useful[0] <= 0.72
    assert useless[0] <= 1.02
    assert (useful[1], useless[1]) == (True, True)


def test_the_adjustment_takes_the_same_money_from_every_arm(rng):
    """The arms earn the same, at different prices, while the users that come grow keener."""
    keenness, chosen = np.sort(rng.uniform(0, 0.9, 8000)), rng.integers(2, size=8000)
    rewards = rng.random(8000) < keenness / (1 + chosen)
    batch = settled("ab", EVEN, chosen, rewards, values=[1, 2], contexts=keenness[:, None].tolist())
    report = report_on([batch], arms=["a", {"id": "b", "value": 2.0}])
    assert report.variance_removed > 0.1
    assert abs(report.arms[1].effect) < 0.04
    check_agreement(report)


def test_the_forecast_is_near_the_median_of_what_tests_take():
    assert all(0.5 <= ratio <= 2 for ratio in forecast.ratios(([0.3, 0.4], 0.02, 1200), runs=30).values())


def test_the_time_to_go_follows_the_traffic_and_counts_pending_decisions(rng):
    trial = Trial("ab")
    for hour in range(11):
        trial.add(clicked(rng, "ab", EVEN, [0.1, 0.105], 360, time=hour * 3_600_000))
    report = trial.report()
    assert report.seconds_needed == pytest.approx(report.decisions_needed / 0.11, rel=0.1)
    assert f"about {report.decisions_needed:,} more decisions" in report.needed_reason
    waiting = trial.issue(
        clicked(rng, "ab", EVEN, [0, 0], report.decisions_needed // 2, time=36_000_001)
    ).report()
    assert waiting.decisions_needed == pytest.approx(report.decisions_needed / 2, rel=0.15)


def personalised(rng, floor, decisions):
    """Five kinds of user each click one arm at 12% and the others at 2%, so an even split earns 4%."""
    return [
        clicked(
            rng,
            "abcde",
            floor / 5 + (1 - floor) * own,
            0.02 + 0.1 * own,
            decisions // 20,
            contexts=[[1.0]] * (decisions // 20),
        )
        for own in np.tile(np.eye(5), (4, 1))
    ]


def test_a_little_exploration_measures_the_lift_of_a_policy_that_follows_the_context(rng):
    report = report_on(personalised(rng, 0.01, 100_000), policy="auto")
    assert 0.03 < report.lift_interval[0] < 0.0792 < report.lift_interval[1] < 0.12
    assert all(arm.interval[0] < 0.04 < arm.interval[1] for arm in report.arms)
    check_agreement(report)


def test_without_exploration_the_lift_and_the_means_are_left_out_with_the_remedy(rng):
    report = report_on(personalised(rng, 0.0, 4000), policy="auto")
    assert (report.lift, report.lift_interval, report.recommended) == (None, None, None)
    assert [arm.mean_reward for arm in report.arms] == [None] * 5
    assert "uniform_share" in report.lift_reason


def test_a_split_has_no_lift_even_when_it_is_uneven(rng):
    report = report_on([clicked(rng, "ab", [0.9, 0.1], [0.1, 0.3], 4000)])
    assert (report.lift, report.lift_interval, report.lift_reason) == (None, None, None)


def test_a_paced_arm_is_not_called_a_mistake(rng):
    report = report_on([clicked(rng, "ab", [0.9, 0.1], [0.1, 0.3], 4000, pacing={"b": 0.3})], policy="auto")
    assert report.lift is None
    assert "budgets" in report.lift_reason


def test_the_baseline_block_weighs_whole_pages_by_their_share():
    def pages(share, sources, rewards):
        columns = {
            "slot": [0, 1] * len(sources),
            "source": np.ravel(sources).tolist(),
            "baseline_share": share,
        }
        return settled("ab", EVEN, [0, 1] * len(sources), np.ravel(rewards), values=[1, 3], **columns)

    own, policy, pinned = [BASELINE] * 2, [POLICY] * 2, [PINNED, POLICY]
    trial = Trial("ab", baseline_share=1).add(pages(1.0, [own] * 4, [[1, 1]] * 4))
    watching = trial.report().baseline
    assert (watching.mean_reward, watching.policy_mean_reward, watching.lift) == (4, None, None)
    trial.edit(baseline_share=0.25).add(
        pages(0.5, [own, pinned], [[1, 0], [0, 1]]),
        pages(0.25, [own, policy, [SERVED] * 2], [[0, 0], [1, 1], [1, 1]]),
    )
    block = trial.restart().report().baseline
    means = np.average([1, 0], weights=[2, 4]), np.average([3, 4], weights=[2, 4 / 3])
    assert (block.mean_reward, block.policy_mean_reward) == pytest.approx(means)
    assert (block.lift, block.relative_lift) == pytest.approx((means[1] - means[0], means[1] / means[0] - 1))
    assert Trial("ab").report().baseline is None


def test_the_lift_over_a_baseline_holds_with_returning_users_and_a_falling_share():
    runs = [baseline.run(seed, users=300, pages=400) for seed in range(5)]
    assert not any(missed[0] for missed, _ in runs)
    strangers = baseline.run(0, users=100_000, pages=400)[1]
    assert np.median([np.ptp(block.lift_interval) for _, block in runs]) > 1.3 * np.ptp(
        strangers.lift_interval
    )
