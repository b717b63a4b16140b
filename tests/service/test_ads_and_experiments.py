"""Ads and experiments over HTTP, on two replicas. tests/engine has their rules in detail."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from tests.support.redis_servers import RedisServer, wait_until
from tests.support.service import Service

AD = {
    "id": "ad",
    "value": 0.5,
    "starts_at": "2020-01-01T00:00:00+02:00",
    "budget": {"amount": 50, "per": "decision"},
    "frequency_cap": {"count": 2, "period_seconds": 3600},
}


def test_racing_replicas_pass_neither_a_cap_nor_a_budget(service, replica):
    name = service.create([AD], sticky=False)

    def choose(number):
        unit = f"user {number % 60}"
        return unit, (service, replica)[number % 7 % 2].choose(name, unit=unit)["arm"]

    with ThreadPoolExecutor(8) as pool:
        shown = Counter(
            unit for unit, arm in pool.map(choose, sorted(range(240), key=lambda n: n % 60)) if arm
        )
    assert (shown.total(), max(shown.values())) == (100, 2)
    assert replica.arm_stats(name)["ad"]["spent"] == 50
    wait_until(lambda: service.metric("pullarm_arm_spent", bandit=name) == 50, "the gauge")


def test_a_budget_holds_when_its_learner_is_killed_with_clicks_on_their_way(shared_redis, redis_service):
    """One decision in five is clicked, ten batches later. The budget is for 200 clicks."""
    clicks, numbers = [], count()

    def serve(service, batches):
        for _ in range(batches):
            shown = [choice for choice in service.batch("choose", name, 50) if choice["arm"]]
            clicked = [each for each in shown if next(numbers) % 5 == 4]
            clicks.append([{"decision_id": each["decision_id"], "reward": 1} for each in clicked])
            service.batch("reward", name, clicks[-11] if len(clicks) > 10 else [])

    with Service(redis_url=shared_redis.url) as doomed:
        name = doomed.create([{"id": "ad", "value": 2, "budget": {"amount": 400}}])
        serve(doomed, 15)
        doomed.stats(name)
        serve(doomed, 2)
    serve(redis_service, 30)
    assert sum(map(len, clicks)) <= 204

    def spend_more():
        redis_service.stats(name)
        serve(redis_service, 10)
        return sum(map(len, clicks)) >= 190

    for _ in range(20):
        spend_more()
    # Money is held back for pending clicks until they are overdue, which takes longer after a slow restart.
    wait_until(spend_more, "the rest of the budget to be spent")
    assert 190 <= sum(map(len, clicks)) <= 204


def test_a_definition_with_ad_and_experiment_fields_goes_back_as_it_came(service):
    metrics = {"refund": {"goal": "min", "guardrail": True}, "plain": {}}
    name = service.create(
        [AD, "b"], metrics=metrics, segments=["os"], serve="b", coverage=0.5, baseline_share=0.1
    )
    first = service.http.get(f"/bandits/{name}")
    again = service.http.put(f"/bandits/{name}", content=first.content)
    assert (again.json(), again.headers["etag"]) == (first.json(), first.headers["etag"])
    patched = service.call("PATCH", f"/bandits/{name}/arms/ad", {"budget": {"amount": 70}, "starts_at": None})
    assert (patched["arms"][0]["budget"]["per"], patched["arms"][0]["starts_at"]) == ("decision", None)
    assert (
        service.call("PUT", f"/bandits/{name}", {"arms": ["b"], "metrics": None, "segments": None})["metrics"]
        == {}
    )


def test_a_decisions_row_has_its_source_and_its_metrics(service, replica):
    name = service.create(baseline_share=1, metrics={"refund": {}})
    choice = service.choose(name, unit=name, baseline=["b"])
    tracked = replica.call("POST", "/track", {"unit": name, "metric": "refund", "reward": 1})
    assert tracked == {"bandits": {name: "recorded"}}
    row = replica.call("GET", f"/bandits/{name}/decisions/{choice['decision_id']}")
    assert (row["arm"], row["source"], row["metrics"], row["status"]) == (
        "b",
        "baseline",
        {"refund": 1},
        "pending",
    )


def test_without_the_store_only_arms_that_need_no_counting_are_served():
    with RedisServer() as redis, Service(redis_url=redis.url) as service:
        name = service.create([AD, "house"], policy="split", sticky=False)
        service.choose(name)
        redis.kill()
        answers = service.batch("choose", name, [{"unit": number} for number in range(30)])
        assert {(each["arm"], each["degraded"]) for each in answers} == {("house", True)}
        assert service.choose(name, arms=["ad"])["arm"] is None
