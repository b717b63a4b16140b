"""Each reward counts exactly once, on its own decision."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.proxy import LossyProxy
from tests.support.redis_servers import wait_until
from tests.support.service import Service, arm_counts


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_a_reward_sent_at_once_to_two_replicas_counts_once(service, replica):
    name = service.create()
    ids = [choice["decision_id"] for choice in service.batch("choose", name, 30)]
    for decision in ids:
        receipts = at_once(*(lambda to=to, id=decision: to.reward(name, id) for to in (service, replica)))
        assert sorted(receipt["status"] for receipt in receipts) == ["duplicate", "recorded"]
        assert service.reward(name, decision, True) == {"status": "duplicate"}
    for never_issued in ("0" * 32, "nope", ids[0][:-1] + ("1" if ids[0][-1] == "0" else "0")):
        assert service.reward(name, never_issued, status=404)["code"] == "decision_not_found"
    stats = replica.stats(name)
    assert (stats["decisions"], stats["rewarded_decisions"], stats["total_reward"]) == (30, 30, 30)


def test_overlapping_batches_on_two_replicas_count_each_reward_once(service, replica):
    name = service.create()
    rewards = [
        {"decision_id": each["decision_id"], "reward": 1} for each in service.batch("choose", name, 600)
    ]
    sent = at_once(
        lambda: service.batch("reward", name, rewards[:400] * 2),
        lambda: replica.batch("reward", name, rewards[200:]),
    )
    assert sum(receipt["status"] == "recorded" for receipts in sent for receipt in receipts) == 600
    assert service.stats(name)["total_reward"] == 600


def test_another_value_is_a_conflict_and_an_id_is_good_for_its_own_bandit_only(service):
    name, other = service.create(), service.create()
    decision = service.choose(name)["decision_id"]
    service.choose(other)
    service.reward(other, decision, status=404)
    service.reward(name, decision, 0.25)
    assert service.reward(name, decision, 1, status=409)["code"] == "already_rewarded"
    assert service.stats(name)["total_reward"] == 0.25


def test_clicks_alone_give_right_means_across_a_restart(store_kind, shared_redis):
    rng, rates, clicks = np.random.default_rng(0), {"a": 0.1, "b": 0.01}, {"a": 0, "b": 0}
    with Service(redis_url=shared_redis.url if store_kind == "redis" else None) as service:
        name = service.create(policy="split", reward_window_seconds=3600)
        for turn in range(8):
            choices = service.batch("choose", name, 1000)
            if turn == 4:
                service.kill()
                service.start()
            clicked = [each for each in choices if rng.random() < rates[each["arm"]]]
            service.batch(
                "reward", name, [{"decision_id": each["decision_id"], "reward": 1} for each in clicked]
            )
            clicks = {arm: clicks[arm] + arm_counts(clicked)[arm] for arm in rates}

        def ripe():
            arms = service.arm_stats(name)
            plain = {arm: clicks[arm] / arms[arm]["decisions"] for arm in rates}
            return (
                all(arms[arm]["mean_reward"] == pytest.approx(plain[arm], rel=0.03) for arm in rates) and arms
            )

        arms = wait_until(ripe, "silence to count")
    assert arms["a"]["mean_reward"] == pytest.approx(0.1, abs=0.015)
    assert arms["b"]["mean_reward"] == pytest.approx(0.01, abs=0.005)


def test_a_late_reward_is_gone_and_counted(service):
    name = service.create(["a"], reward_window_seconds=1)
    decision = service.choose(name)["decision_id"]
    before = service.metric("pullarm_errors_total", code="decision_expired")
    wait_until(lambda: service.stats(name)["pending_decisions"] == 0)
    assert service.reward(name, decision, status=410)["code"] == "decision_expired"
    assert service.metric("pullarm_errors_total", code="decision_expired") == before + 1
    (arm,) = service.stats(name)["arms"]
    assert (arm["mean_reward"], arm["rewarded_decisions"], arm["late_rewards"]) == (0, 0, 1)


def test_a_trimmed_decision_is_still_told_from_one_that_never_was(service):
    name = service.create(reward_window_seconds=1, retention_bytes=0)
    decision = service.batch("choose", name, 1000)[0]["decision_id"]
    wait_until(lambda: service.http.get(f"/bandits/{name}/log").text == "", "the trim")
    service.reward(name, decision, status=410)
    service.reward(name, "f" * 32, status=404)
    assert service.stats(name)["decisions"] == 1000


def test_an_open_decision_keeps_its_deadline_through_an_update(service):
    name = service.create(reward_window_seconds=3600)
    early = service.choose(name)["decision_id"]
    service.create(name=name, reward_window_seconds=1)
    late = service.choose(name)["decision_id"]
    wait_until(lambda: service.stats(name)["pending_decisions"] == 1)
    service.reward(name, late, status=410)
    assert service.reward(name, early) == {"status": "recorded"}


@pytest.mark.parametrize(("default", "mean"), [(-1, 1.0), ("ignore", 3.0)])
def test_silence_means_the_default_reward(service, default, mean):
    name = service.create(["a"], reward_range=[-1, 3], default_reward=default, reward_window_seconds=1)
    service.choose(name)
    wait_until(lambda: service.stats(name)["pending_decisions"] == 0)
    service.create(["a"], name, reward_range=[-1, 3], default_reward=default)
    service.reward(name, service.choose(name)["decision_id"], 3)
    assert service.arm_stats(name)["a"]["mean_reward"] == pytest.approx(mean)


def test_a_reward_lands_on_its_arm_after_the_arms_change(service):
    name = service.create(["a", "b"])
    service.reward(name, service.choose(name, arms=["a"])["decision_id"], 0.5)
    decision, before = service.choose(name, arms=["b"])["decision_id"], service.arm_stats(name)["a"]
    service.create(["a", "c"], name)
    service.reward(name, decision)
    arms = service.arm_stats(name)
    assert arms["a"] == before
    assert (arms["b"]["total_reward"], arms["b"]["status"], arms["c"]["total_reward"]) == (1, "removed", 0)
    assert "b" not in arm_counts(service.batch("choose", name, 200))


def test_rewards_on_one_replica_move_choices_on_the_other(service, replica):
    name = service.create(policy="thompson")
    choices = replica.batch("choose", name, 200)
    service.batch(
        "reward", name, [{"decision_id": c["decision_id"], "reward": c["arm"] == "b"} for c in choices]
    )
    wait_until(lambda: replica.choose(name, dry_run=True)["probabilities"]["b"] > 0.99, "b to lead")


def test_replicas_do_not_share_random_numbers(service, replica):
    name = service.create(range(20), policy="split")
    first, second = ([each["arm"] for each in to.batch("choose", name, 50)] for to in (service, replica))
    assert first != second


def test_a_lost_reply_from_the_store_counts_once(shared_redis):
    with LossyProxy(shared_redis.port) as proxy, Service(redis_url=proxy.url) as service:
        name = service.create(reward_range=[0, 100], aggregation="sum")
        for turn in range(10):
            proxy.lose(1, after=name.encode())
            decision = wait_until(lambda turn=turn: service.choose(name, decision_id=turn)["decision_id"])
            proxy.lose(1 + turn % 3, after=name.encode())
            body = {"bandit": name, "decision_id": decision, "reward": 2, "reward_id": "order"}
            wait_until(lambda body=body: service.http.post("/reward", json=body).status_code == 200)
        proxy.lose(0)
        stats = service.stats(name)
    assert proxy.lost >= 10
    assert (stats["decisions"], stats["total_reward"]) == (10, 20)


def test_sum_adds_each_order_once(service, replica):
    name = service.create(["a"], reward_range=[0, 100], aggregation="sum")
    decision = service.choose(name, unit="ann")["decision_id"]
    assert "reward_id" in service.reward(name, decision, 30, status=422)["detail"]
    at_once(
        *(
            lambda n=n: (service, replica)[n % 2].reward(name, decision, 10, reward_id=n // 2)
            for n in range(8)
        )
    )
    assert service.reward(name, None, 10, unit="ann", reward_id=3) == {"status": "duplicate"}
    assert service.reward(name, None, 11, 409, unit="ann", reward_id=3)["code"] == "already_rewarded"
    assert "reward_range" in service.reward(name, decision, 61, 422, reward_id="big")["detail"]
    service.reward(name, None, -5, unit="ann", reward_id="refund")
    (arm,) = service.stats(name)["arms"]
    assert (arm["rewarded_decisions"], arm["total_reward"], arm["mean_reward"]) == (1, 35, pytest.approx(35))
    assert arm["refused_rewards"] == 1


def test_a_retry_by_unit_does_not_land_on_the_units_next_decision(service):
    name = service.create(reward_range=[0, 100], aggregation="sum")
    service.choose(name, unit="ann", sticky=False)
    service.reward(name, None, 40, unit="ann", reward_id="order-1")
    service.choose(name, unit="ann", sticky=False)
    assert service.reward(name, None, 40, unit="ann", reward_id="order-1") == {"status": "duplicate"}
    assert service.reward(name, None, 1, 404, unit="bob", reward_id="order-2")["code"] == "unit_not_found"
    assert service.stats(name)["total_reward"] == 40


def test_a_reward_id_under_first_names_sum(service):
    name = service.create()
    assert (
        '"sum"' in service.reward(name, service.choose(name)["decision_id"], 1, 422, reward_id="o")["detail"]
    )


def test_out_of_range_is_refused_or_clipped(service):
    name = service.create(["a"])
    decision = service.choose(name)["decision_id"]
    assert "[0, 1]" in service.reward(name, decision, 7, 422)["detail"]
    service.create(["a"], name, out_of_range="clip")
    assert service.reward(name, decision, 7) == {"status": "recorded"}
    assert service.reward(name, decision, 7) == {"status": "duplicate"}
    service.reward(name, decision, 8, 409)
    (arm,) = service.stats(name)["arms"]
    assert (arm["total_reward"], arm["clipped_rewards"], arm["refused_rewards"]) == (1, 1, 1)


def test_with_exposure_required_only_shown_decisions_count(service):
    name = service.create(["a"], require_exposure=True)
    ids = [{"decision_id": choice["decision_id"]} for choice in service.batch("choose", name, 10)]
    assert service.stats(name)["decisions"] == 0
    statuses = [receipt["status"] for receipt in service.batch("expose", name, ids[:3] + ids[:1])]
    assert statuses == ["recorded"] * 3 + ["duplicate"]
    service.batch("reward", name, [ids[0] | {"reward": 1}, ids[9] | {"reward": 1}])
    assert service.call("POST", "/expose", {"bandit": name, **ids[9]}) == {"status": "duplicate"}
    stats = service.stats(name)
    assert (stats["decisions"], stats["unexposed_decisions"], stats["rewarded_decisions"]) == (4, 6, 2)
    wait_until(lambda: service.arm_stats(name)["a"]["mean_reward"] == pytest.approx(0.5))
