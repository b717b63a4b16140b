"""The Prometheus page, with several workers and with arms that come and go."""

from contextlib import closing

import pytest

from tests.support.redis_servers import RedisServer, wait_until
from tests.support.service import Service


def test_counters_add_up_across_workers_and_outlive_one(store_kind, shared_redis):
    with Service("--workers", 2, redis_url=shared_redis.url if store_kind == "redis" else None) as service:
        service.http.headers["Connection"] = "close"
        name = service.create()
        wait_until(lambda: service.log.count("startup complete") == 2)
        for worker in service.workers:
            # Pausing one worker makes the other serve. On SQLite it could be holding the write lock.
            if store_kind == "redis":
                worker.suspend()
            for _ in range(50):
                service.choose(name)
            worker.resume()

        def totals():
            return [service.metric("pullarm_decisions_total", bandit=name) for _ in range(10)]

        wait_until(lambda: totals() == [100] * 10)
        wait_until(lambda: service.metric("pullarm_request_duration_seconds_count", route="/choose") == 100)
        victim = service.workers[0]
        victim.kill()
        wait_until(lambda: not victim.is_running())
        assert totals() == [100] * 10
        assert [sample.value for sample in service.samples("pullarm_store_up")] == [1]
        assert service.metric("pullarm_request_duration_seconds_bucket", route="/choose", le="+Inf") == 100


def test_gauges_follow_the_store_on_every_replica(service, replica):
    name = service.create(policy="split")
    choices = service.batch("choose", name, 400)
    rewards = [{"decision_id": each["decision_id"], "reward": each["arm"] == "a"} for each in choices[:300]]
    service.batch("reward", name, rewards)

    def agree():
        stats = service.stats(name)
        expected = {
            "pullarm_estimated_regret": stats["estimated_regret"],
            "pullarm_pending_decisions": 100,
            "pullarm_stored_bytes": stats["stored_bytes"],
            "pullarm_arm_mean_reward": sum(arm["mean_reward"] for arm in stats["arms"]),
        }
        return all(
            replica.metric(gauge, bandit=name) == pytest.approx(value, rel=0.02)
            for gauge, value in expected.items()
        )

    wait_until(agree, "the gauges")
    assert service.metric("pullarm_rewards_total", bandit=name) == 300
    assert replica.metric("pullarm_decisions_total", bandit=name) == 0
    assert len(replica.samples("pullarm_learning_lag_seconds", bandit=name)) == 1


def test_gauges_start_again_after_a_reset(service):
    name = service.create()
    service.batch("choose", name, 10)
    wait_until(lambda: service.metric("pullarm_pending_decisions", bandit=name) == 10)
    service.call("POST", f"/bandits/{name}/reset")
    wait_until(
        lambda: [each.value for each in service.samples("pullarm_pending_decisions", bandit=name)] == [0]
    )


def test_pending_falls_with_no_traffic(service):
    name = service.create(reward_window_seconds=1)
    service.batch("choose", name, 10)
    wait_until(
        lambda: [each.value for each in service.samples("pullarm_pending_decisions", bandit=name)] == [0]
    )


def test_arms_that_come_and_go_make_few_series(service):
    name = service.create([], open_arms=True, policy="thompson")
    choices = service.batch("choose", name, [{"arms": [f"arm{number}"]} for number in range(5000)])
    service.batch("reward", name, [{"decision_id": each["decision_id"], "reward": 1} for each in choices[1:]])
    wait_until(lambda: service.samples("pullarm_arm_mean_reward", bandit=name))
    assert len(service.samples(bandit=name)) < 170
    assert service.metric("pullarm_decisions_total", bandit=name) == 5000
    assert service.metric("pullarm_decisions_total", bandit=name, arm="__other__") == 4950


def test_requests_cannot_make_route_series(sqlite_service):
    for number in range(20):
        sqlite_service.http.get(f"/strange{number}")
        sqlite_service.http.get(f"/bandits/strange{number}/stats")
    assert "strange" not in sqlite_service.http.get("/metrics").text


def test_a_replica_waits_for_its_store():
    redis = RedisServer()
    with closing(Service(redis_url=redis.url)) as orphan:
        orphan.start(wait=False)
        orphan.wait_until_ready("/healthz")
        assert orphan.http.get("/readyz").status_code == 503
        refusal = orphan.http.post("/choose", json={"bandit": "hero"})
        assert (refusal.json()["code"], refusal.headers["retry-after"]) == ("store_unavailable", "1")
        with redis:
            orphan.wait_until_ready()
            assert orphan.call("GET", "/readyz")["store"] == "ok"


def test_readyz_and_the_metrics_name_a_command_that_redis_refuses():
    with RedisServer() as redis, Service(redis_url=redis.url) as service:
        assert service.call("GET", "/readyz") == {"status": "ok", "store": "ok"}
        redis.command("ACL", "SETUSER", "default", "-hset")
        problem = wait_until(lambda: service.call("GET", "/readyz").get("problem"))
        assert "HSET" in problem
        assert service.metric("pullarm_store_up") == 0
        assert service.metric("pullarm_store_problem", cause=problem[:200]) == 1
        redis.command("ACL", "SETUSER", "default", "+hset")
        wait_until(lambda: service.call("GET", "/readyz")["store"] == "ok")
        assert not service.samples("pullarm_store_problem")
