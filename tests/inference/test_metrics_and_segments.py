"""Named metrics, guardrails, interim figures and segments."""

import numpy as np
import pytest

from pullarm.core.errors import Problem
from pullarm.core.events import FeedbackBatch, Logged
from pullarm.numerics.features import pack
from tests.support.experiments import Trial, clicked, report_on, rewards_of, settled

EVEN = [0.5, 0.5]
REFUND = {"refund": {"goal": "min", "guardrail": True}}


def events(rng, batch, rates):
    return rng.random(len(batch.outcomes)) < np.take(rates, batch.decisions.arm)


@pytest.mark.parametrize(
    ("sales", "refunds", "settings", "status", "harmed"),
    [
        (0.2, 0.08, {"goal": "min", "guardrail": True}, "blocked", True),
        (0.1, 0.08, {"goal": "min", "guardrail": True}, "blocked", True),
        (0.2, 0.02, {"goal": "min", "guardrail": True}, "winner", False),
        (0.2, 0.08, {"goal": "min"}, "winner", True),
        (0.2, 0.08, {"guardrail": True}, "winner", False),
    ],
)
def test_an_arm_that_harms_a_guardrail_does_not_win(rng, sales, refunds, settings, status, harmed):
    batch = clicked(rng, "ab", EVEN, [0.1, sales], 6000)
    trial = Trial("ab", metrics={"refund": settings}).add(batch, refund=events(rng, batch, [0.02, refunds]))
    report = trial.restart().report()
    assert (report.status, [arm.harmed for arm in report.metrics["refund"].arms]) == (status, [False, harmed])
    assert ("'refund'" in report.winner_reason) == (status == "blocked")
    assert trial.summary().harmed == (("refund", "b"),) * (status == "blocked")
    assert report.metrics["refund"].arms[1].mean_reward == pytest.approx(refunds, abs=0.015)


def test_removing_a_harmful_leader_lets_the_next_arm_win(rng):
    batch = clicked(rng, "abc", [1 / 3] * 3, [0.1, 0.2, 0.3], 9000)
    trial = Trial("abc", metrics=REFUND).add(batch, refund=events(rng, batch, [0.02, 0.02, 0.1]))
    assert trial.report().status == "blocked"
    assert trial.remove("c").report().winner == "b"


def test_refunds_that_come_late_harm_too(rng):
    batch = clicked(rng, "ab", EVEN, [0.1, 0.2], 6000)
    trial = Trial("ab", metrics=REFUND).add(batch)
    assert "'refund' has no settled outcome yet" in trial.report().winner_reason
    trial.projection.settle("refund", [settled("ab", EVEN, batch.decisions.arm, np.zeros(6000))])
    assert trial.report().winner == "b"
    assert trial.late(batch, events(rng, batch, [0.01, 0.06]), metric="refund").report().status == "blocked"


def test_a_metric_that_is_added_starts_with_the_next_decision(rng):
    trial = Trial("ab").add(clicked(rng, "ab", EVEN, [0.1, 0.1], 500)).edit(metrics=REFUND)
    batch = clicked(rng, "ab", EVEN, [0.1, 0.1], 300)
    assert sum(arm.pending for arm in trial.issue(batch).report().metrics["refund"].arms) == 300
    trial.projection.settle("refund", [batch])
    arms = trial.restart().report().metrics["refund"].arms
    assert (sum(arm.pending for arm in arms), sum(arm.settled for arm in arms)) == (0, 300)
    assert not trial.edit(metrics={}).edit(metrics=REFUND).report().metrics["refund"].arms[0].settled


def test_interim_figures_count_open_windows_and_are_no_verdict():
    batch, trial = settled("ab", EVEN, [0, 1] * 500, np.zeros(1000)), Trial("ab", aggregation="sum")
    rows = [batch.decisions.feedback(row, 0, 0.5) for row in range(1, 801, 2)]
    rows.append(batch.decisions.feedback(1, 0, 1.0))
    rows[-1].previous = 0.5
    trial.issue(batch).projection.fold([Logged(1, FeedbackBatch(rows))], 1)
    report = trial.restart().report()
    assert (report.status, report.winner, report.arms[1].mean_reward) == ("collecting", None, None)
    figures = [(arm.decisions, arm.rewarded, arm.mean_reward) for arm in report.interim.arms]
    assert figures == [(500, 0, 0), (500, 400, 200.5 / 500)]
    trial.projection.settle(None, [batch])
    assert trial.report().interim is None


def test_a_segment_has_the_report_of_its_users_at_a_higher_bar(rng):
    ios = clicked(rng, "ab", EVEN, [0.1, 0.2], 5000, contexts=[{"user": {"device": "ios"}}] * 5000)
    web = clicked(rng, "ab", EVEN, [0.2, 0.1], 3000, contexts=[{"user": {"device": "web"}}] * 3000)
    trial = Trial("ab", segments=["user.device"]).add(web, ios, clicked(rng, "ab", EVEN, [0.1, 0.1], 100))
    segments = trial.restart().report(by="user.device").segments
    assert [segment.value for segment in segments] == ["ios", "web", "(other)"]
    for segment, batch in zip(segments, (ios, web), strict=False):
        alone = report_on([batch], confidence=1 - 0.05 / 3)
        assert segment.arms[1].effect_interval == pytest.approx(alone.arms[1].effect_interval)
        assert segment.arms[1].mean_reward == pytest.approx(alone.arms[1].mean_reward)
    with pytest.raises(Problem, match=r"'device' is not one of the bandit's segments.*'user\.device'"):
        trial.report(by="device")


def test_the_twenty_commonest_values_are_kept_even_if_they_come_after_junk(rng):
    values = [f"junk{number}" for number in range(500)] + rng.zipf(1.3, 20_000).tolist()
    batch = clicked(rng, "ab", EVEN, [0.1, 0.1], len(values), contexts=[{"kind": value} for value in values])
    segments = Trial("ab", segments=["kind"]).add(batch).report(by="kind").segments
    shown = {segment.value: sum(arm.settled for arm in segment.arms) for segment in segments}
    assert (len(shown), sum(shown.values())) == (21, len(values))
    for value in range(1, 16):
        assert values.count(value) - 10 <= shown[str(value)] <= values.count(value)
    earned = sum(arm.mean_reward * arm.outcomes for segment in segments for arm in segment.arms)
    assert earned == pytest.approx(rewards_of(batch).sum())


def test_erasure_removes_a_value_that_few_users_sent_and_keeps_the_counts(rng):
    own, common = {"kind": "marked-value"}, {"kind": "common-value"}
    users = ["marked-user"] * 500 + [f"user{number}" for number in range(500)]
    batch = clicked(rng, "ab", EVEN, [0.1, 0.1], 1000, contexts=[own] * 500 + [common] * 500, unit=users)
    trial = Trial("ab", segments=["kind"]).add(batch)
    assert b"marked-value" in trial.projection.dump()
    trial.projection.erase([pack(own), pack(common)])
    assert b"marked" not in trial.projection.dump()
    segments = trial.report(by="kind").segments
    assert [(each.value, sum(arm.settled for arm in each.arms)) for each in segments] == [
        ("common-value", 500),
        ("(other)", 500),
    ]
