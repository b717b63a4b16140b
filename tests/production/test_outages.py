"""The service as its callers see it while the store is in trouble."""

import json
import shutil
import time
from contextlib import closing, contextmanager

import pytest

from pullarm.store.redis import scripts
from tests.support.proxy import LossyProxy
from tests.support.redis_servers import HOST, RedisServer, wait_until
from tests.support.service import Service

PASSWORD = "hunter2"


@pytest.fixture(scope="module")
def redis():
    with RedisServer("--appendfsync", "always", password=PASSWORD) as server:
        yield server


@pytest.fixture(scope="module")
def proxy(redis):
    with LossyProxy(redis.port) as running:
        yield running


@pytest.fixture(scope="module")
def service(proxy):
    with Service(redis_url=proxy.url.replace("//", f"//:{PASSWORD}@")) as running:
        yield running
        assert PASSWORD not in running.log
        assert "Traceback" not in running.log


@contextmanager
def out_of_memory(redis):
    redis.command("CONFIG", "SET", "maxmemory", 1)
    yield
    redis.command("CONFIG", "SET", "maxmemory", 0)


@contextmanager
def read_only(redis):
    with RedisServer() as unhelpful:
        unhelpful.command("ACL", "SETUSER", "default", "-psync", "-sync")
        redis.command("REPLICAOF", HOST, unhelpful.port)
        yield
        redis.command("REPLICAOF", "NO", "ONE")


@contextmanager
def failed_snapshot(redis):
    obstacle = redis.directory / "dump.rdb"
    obstacle.mkdir()
    redis.command("CONFIG", "SET", "save", "3600 1000000")
    redis.command("BGSAVE")
    wait_until(lambda: redis.command("INFO")["rdb_last_bgsave_status"] == "err")
    yield
    shutil.rmtree(obstacle)
    redis.command("CONFIG", "SET", "save", "")


@contextmanager
def killed(redis):
    redis.kill()
    yield
    redis.start()


@contextmanager
def hung(redis):
    redis.pause()
    yield
    redis.resume()


def recovered(service, bandit):
    return wait_until(lambda: service.choose(bandit, (200, 503)).get("decision_id"), "a stored decision")


@pytest.mark.parametrize("outage", [out_of_memory, read_only, failed_snapshot, killed, hung])
def test_an_outage_degrades_choices_refuses_rewards_and_ends_by_itself(service, redis, outage):
    bandit = service.create([{"id": "a", "payload": "text"}])
    decision = recovered(service, bandit)
    with outage(redis):
        choice = service.choose(bandit)
        assert choice == {
            "decision_id": None,
            "degraded": True,
            "arm": "a",
            "probability": 1,
            "payload": "text",
        }
        refused = service.http.post("/reward", json={"bandit": bandit, "decision_id": decision, "reward": 1})
        assert (refused.status_code, refused.json()["code"]) == (503, "store_unavailable")
        assert "Retry-After" in refused.headers
        wait_until(lambda: service.call("GET", "/readyz")["store"] == "down")
        assert service.metric("pullarm_store_up") == 0
        wait_until(lambda: service.metric("pullarm_degraded_decisions_total", bandit=bandit) == 1)
        assert PASSWORD not in service.http.put("/bandits/new", json={"arms": ["a"]}).text
    recovered(service, bandit)
    assert service.reward(bandit, decision) == {"status": "recorded"}
    assert service.stats(bandit)["total_reward"] == 1
    wait_until(lambda: service.call("GET", "/readyz")["store"] == "ok")


def test_once_a_hang_is_known_choices_do_not_wait_for_it(service, redis):
    first, second = service.create(), service.create()
    for bandit in (first, second):
        recovered(service, bandit)
    with hung(redis):
        service.choose(first)
        wait_until(lambda: service.call("GET", "/readyz")["store"] == "down")
        started = time.monotonic()
        assert all(service.choose(bandit)["degraded"] for bandit in [first, second] * 10)
        assert time.monotonic() - started < 10  # Waiting for the store would take a second each.
    recovered(service, first)


@pytest.mark.parametrize("replies", [1, 1000])
def test_writes_whose_replies_are_lost_count_once(service, proxy, replies):
    bandit = service.create(aggregation="sum", reward_range=[0, 10])
    warm_up = recovered(service, bandit)
    service.reward(bandit, warm_up, 0, reward_id="warm-up")
    before, lost = service.stats(bandit)["decisions"], proxy.lost

    def until_acknowledged(route, **body):
        def attempt():
            answer = service.http.post(route, json={"bandit": bandit, "decision_id": "mine", **body}).json()
            proxy.lose(0)
            return answer.get("decision_id") or answer.get("status") in ("recorded", "duplicate")

        proxy.lose(replies, after=scripts.APPEND.digest)
        wait_until(attempt, route)

    until_acknowledged("/choose")
    until_acknowledged("/reward", reward=3, reward_id="order")
    stats = service.stats(bandit)
    assert (stats["decisions"] - before, stats["total_reward"]) == (1, 3)
    assert proxy.lost >= lost + 2


def test_flushed_scripts_go_unnoticed(service, redis):
    bandit = service.create()
    decision = recovered(service, bandit)
    redis.command("SCRIPT", "FLUSH")
    assert service.reward(bandit, decision) == {"status": "recorded"}
    assert service.choose(bandit)["decision_id"]


def test_a_service_that_starts_before_its_store_becomes_ready_and_logs_json():

    with RedisServer(password=PASSWORD) as redis:
        redis.stop()
        with closing(Service(redis_url=redis.url)) as service:
            service.start(wait=False)
            service.wait_until_ready("/healthz")
            service.call("GET", "/readyz", status=503)
            service.choose("hero", status=503)
            redis.start()
            service.wait_until_ready()
            assert service.choose(service.create())["decision_id"]
            assert all(
                {"time", "level", "message"} <= json.loads(line).keys() for line in service.log.splitlines()
            )
            assert "cannot be reached" in service.log
            assert PASSWORD not in service.log
