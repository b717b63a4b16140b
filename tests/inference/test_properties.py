"""Any log gives one report however it is cut, whose figures agree, from sums of a bounded size."""

import re

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pullarm.inference.sums import arm_rows
from tests.support.experiments import (
    Trial,
    check_agreement,
    clicked,
    report_on,
    rewards_of,
    settled,
    trial_of,
)

ARMS = list("abcdef")
RANGES = [(0.0, 1.0), (-3.0, 8.0), (1e6, 1e6 + 1), (-1e15, 0.0), (0.0, 1e-12)]
COLUMNS = "distribution", "arm", "probability", "context", "unit", "source"


def random_batch(rng, low, high):
    arms, size = rng.permutation(ARMS)[: rng.integers(1, 6)].tolist(), int(rng.choice([1, 3, 40, 400]))
    probabilities = rng.dirichlet(np.full(len(arms), rng.choice([0.02, 1.0, 50])), rng.choice([1, size]))
    chosen = rng.multinomial(1, np.broadcast_to(probabilities, (size, len(arms)))).argmax(axis=1)
    shares = rng.choice([0, 1, np.nan, rng.random()], size, p=rng.dirichlet([0.3] * 4))
    shares = np.where(rng.random(size) < rng.choice([0, 0.7]), np.array(arms)[chosen] == "b", shares)
    contexts = [
        {"kind": int(rng.zipf(1.2)), "hint": float(np.nan_to_num(share) + rng.normal())} for share in shares
    ]
    return settled(
        arms,
        probabilities,
        chosen,
        low + (high - low) * shares,
        shown=rng.random(size) < 0.9,
        values=rng.choice([0.0, 1.0, 1.0, 7.0, 1e6], len(arms)) if rng.random() < 0.2 else (),
        contexts=contexts * rng.integers(2),
        unit=[[None, "u", "v", "w"][each] for each in rng.integers(4, size=size)] * rng.integers(2),
        source=(rng.random(size) < 0.1).astype(int).tolist(),
        baseline_share=0.1,
    )


def halves(batch, cut):
    for part in slice(cut), slice(cut, None):
        columns = {name: getattr(batch.decisions, name)[part] for name in COLUMNS}
        yield batch._replace(
            decisions=msgspec.structs.replace(batch.decisions, **columns), outcomes=batch.outcomes[part]
        )


def figures(report):
    arms = [
        *report.arms,
        *report.metrics["other"].arms,
        *(arm for each in report.segments for arm in each.arms),
    ]
    rows = [[arm.settled, arm.mean_reward, *arm.interval, arm.effect, *arm.effect_interval] for arm in arms]
    textbook = [estimate.mean_reward for arm in report.arms for _, estimate in arm.estimates]
    return np.array([report.lift, report.baseline.lift, *textbook, *np.ravel(rows)], float)


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from(RANGES),
    st.integers(1, 7),
    st.sampled_from(["split", "auto", "thompson"]),
)
def test_any_log_gives_one_sound_report_however_it_is_cut(seed, reward_range, length, policy):
    rng, (low, high) = np.random.default_rng(seed), reward_range
    measure = {"reward_range": [low, high], "default_reward": "ignore"}
    whole, piecemeal = (
        Trial(
            ARMS, policy=policy, segments=["kind"], metrics={"other": measure}, baseline_share=0.1, **measure
        )
        for _ in range(2)
    )
    for _ in range(length):
        batch = random_batch(rng, low, high)
        whole.add(batch, other=rewards_of(batch))
        for half in halves(batch, rng.integers(len(batch.outcomes))):
            piecemeal.add(half, other=rewards_of(half)).restart()
    report, again = (trial.report(estimates=True, by="kind") for trial in (whole, piecemeal))
    rounding = 1e-4 * (high - low) + 1e-12 * np.nanmax(np.abs(figures(report)), initial=0)
    np.testing.assert_allclose(figures(report), figures(again), rtol=1e-4, atol=rounding)
    assert not re.search(r"\b(nan|inf)\b", repr(report))
    assert not re.search(
        r"\de[+-]\d", " ".join([report.winner_reason, report.lift_reason or "", *report.notes])
    )
    assert sum(arm.probability_best for arm in report.arms) == pytest.approx(1)
    assert sum(arm.settled for each in report.segments for arm in each.arms) == sum(
        arm.settled for arm in report.arms
    )
    assert (whole.summary().status, whole.summary().winner) == (report.status, report.winner)
    check_agreement(report)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sets(st.sampled_from("abcd")), st.sampled_from(["split", "auto"]))
def test_pausing_promotes_nobody(seed, paused, policy):
    rng = np.random.default_rng(seed)
    rates = rng.choice([0.05, 0.1, 0.2], 4)
    trial = trial_of(
        [clicked(rng, "abcd", rng.dirichlet([4] * 4), rates * level, 3000) for level in (1, 2)], policy=policy
    )
    before = trial.report()
    for arm in paused:
        trial.edit_arm(arm, paused=True)
    after = trial.report()
    assert after.winner in (before.winner, None)
    assert after.recommended in (before.recommended, None)
    assert [arm.probability_best for arm in after.arms] == [arm.probability_best for arm in before.arms]
    check_agreement(before)
    check_agreement(after)


def test_its_size_does_not_grow_with_the_decisions():
    rng, trial, sizes = np.random.default_rng(0), Trial("abcdefgh", segments=["id"]), []
    for start in range(0, 20_000, 2000):
        users = [f"user-{number}" for number in range(start, start + 2000)]
        contexts = [{"id": user} for user in users]
        trial.add(clicked(rng, "abcdefgh", [1 / 8] * 8, [0.1] * 8, 2000, unit=users, contexts=contexts))
        sizes.append(len(trial.projection.dump()))
    assert sizes[-1] < 1.02 * sizes[1]


def test_ten_thousand_arms_stay_small():
    arms = [f"arm{number}" for number in range(10_000)]
    trial = trial_of([settled(arms, np.full(10_000, 1e-4), np.arange(10_000), np.ones(10_000))])
    assert len(trial.projection.dump()) < 4_000_000


def test_under_fixed_shares_a_winner_needs_no_pairs():
    arms, chosen = [f"arm{number}" for number in range(500)], np.arange(50_000) % 500
    report = report_on([settled(arms, np.full(500, 1 / 500), chosen, chosen == 444)])
    assert (report.winner, report.assumes_stationary, report.traffic_mismatch) == ("arm444", False, False)


def test_arms_without_pairs_name_no_winner_once_the_shares_have_moved():
    rng, arms = np.random.default_rng(0), list(map(str, range(120)))
    late = np.where(np.arange(120) == 119, 0.5, 0.5 / 119)
    periods = ([1 / 120] * 120, [0.02] * 120, 40_000), (late, [0.9] * 120, 5000)
    report = report_on([clicked(rng, arms, *period) for period in periods])
    assert (report.winner, report.assumes_stationary) == (None, True)
    assert report.arms[119].effect_interval == (-1, 1)


def test_new_arms_take_over_from_long_absent_ones_and_inherit_nothing(monkeypatch):
    monkeypatch.setattr(arm_rows, "REMEMBERED_ARMS", 150)
    rng = np.random.default_rng(0)
    passing = [clicked(rng, ["control", f"old{n}"], [0.5, 0.5], [0.1, 0.1], 20) for n in range(200)]
    last = clicked(rng, ["control", "new"], [0.5, 0.5], [0.1, 0.2], 8000)
    report, alone = report_on([*passing, last], arms=["control", "new"]), report_on([last])
    assert report.winner == "new"
    assert not any(arm.outcomes for arm in report.arms if arm.id == "old0")
    assert report.arms[1].settled == alone.arms[1].settled
    assert np.mean(report.arms[1].effect_interval) == pytest.approx(alone.arms[1].effect)
