"""What /choose does with each of its fields."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.logs import log_of
from tests.support.redis_servers import wait_until
from tests.support.service import arm_counts


def teach(service, name, reward_of, requests):
    """Makes the requests, reports `reward_of(request, arm)` for each, and returns the choices."""
    choices = service.batch("choose", name, requests)
    rewards = [
        {"decision_id": choice["decision_id"], "reward": float(reward_of(request, choice["arm"]))}
        for request, choice in zip(requests, choices, strict=True)
    ]
    assert {receipt.get("status") for receipt in service.batch("reward", name, rewards)} == {"recorded"}
    service.stats(name)
    return choices


def test_a_choice_has_its_payload_and_the_chance_that_it_was_drawn_with(service):
    arms = [{"id": "a", "payload": {"text": "20% off", "n": 10**30}}, 7]
    name = service.create(arms, policy={"type": "split", "weights": {"a": 3, "7": 1}}, uniform_share=0.2)
    choices = service.batch("choose", name, [{"explain": True}] * 4000)
    assert choices[0]["probabilities"] == pytest.approx({"a": 0.7, "7": 0.3})
    assert arm_counts(choices)["a"] / 4000 == pytest.approx(0.7, abs=0.04)
    assert all(each["probability"] == each["probabilities"][each["arm"]] for each in choices)
    assert {each["arm"]: each["payload"] for each in choices} == {"a": arms[0]["payload"], "7": None}
    assert len({each["decision_id"] for each in choices}) == 4000


@pytest.mark.parametrize("policy", ["ucb", "linucb", "auto"])
@pytest.mark.parametrize("singly", [True, False])
def test_pending_decisions_spread_the_traffic(redis_service, policy, singly):
    service, name = redis_service, redis_service.create("abc", policy=policy)

    def choose():
        return arm_counts(
            [service.choose(name) for _ in range(300)] if singly else service.batch("choose", name, 300)
        )

    assert sorted(choose().values())[-3] > 50
    service.call("PUT", f"/bandits/{name}/arms/d", {})
    assert 0 < choose()["d"] < 250


@pytest.mark.parametrize("policy", ["thompson", "ucb", "exp3", "linucb", "auto"])
def test_only_eligible_arms_are_served(service, policy):
    name = service.create("abc", policy=policy)
    teach(service, name, lambda _, arm: arm == "a", [{}] * 300)
    choice = service.choose(name, arms=["b", "c"], explain=True)
    assert choice["probabilities"].keys() == {"b", "c"}
    assert sum(choice["probabilities"].values()) == pytest.approx(1)
    for arms in (["c"], ["c", "c"], [{"id": "c"}]):
        choice = service.choose(name, arms=arms)
        assert (choice["arm"], choice["probability"]) == ("c", 1)
    assert "arms" in service.choose(name, 422, arms=[])["detail"]
    assert "'z'" in service.choose(name, 422, arms=["a", "z"])["detail"]


def test_a_paused_arm_is_not_served_even_if_listed(service):
    name = service.create(["a", {"id": "b", "paused": True}])
    assert arm_counts(service.batch("choose", name, [{}, {"arms": ["a", "b"]}] * 20)) == {"a": 40}
    assert "paused" in service.choose(name, 422, arms=["b"])["detail"]


def test_one_bad_request_fails_alone(service):
    name = service.create(policy="linucb")
    good = {"context": [1, 2]}
    requests = [good, {"context": [1]}, {"arms": ["z"]}, {"bandit": "nowhere"}, {"colour": 1}, good]
    results = service.batch("choose", name, requests)
    assert [each.get("status", 200) for each in results] == [200, 422, 422, 404, 422, 200]
    assert "has 1 numbers, and this bandit's have 2" in results[1]["detail"]
    assert service.stats(name)["decisions"] == 2


def test_a_refused_request_does_not_fix_the_vectors_length(service):
    name = service.create(policy="linucb")
    service.choose(name, 422, context=[1, 2, 3], arms=["z"])
    service.choose(name, context=[1, 2])
    service.choose(name, 422, context=[1, 2, 3])


def test_linucb_learns_from_contexts_that_are_all_zero(service):
    name = service.create("abc", policy="linucb")
    for _ in range(5):
        choices = teach(service, name, lambda _, arm: arm == "c", [{"context": [0, 0]}] * 60)
    assert arm_counts(choices)["c"] > 55


@pytest.mark.parametrize("policy", ["linucb", "lin_thompson", "auto"])
@pytest.mark.parametrize("huge", [1e10, 1e200, 1.8e12])
def test_a_huge_number_is_refused_or_survived(redis_service, policy, huge):
    service, rng = redis_service, np.random.default_rng(1)
    name = service.create(policy=policy)
    (first,) = service.batch("choose", name, [{"context": [huge, 1]}])
    if first.get("status") == 422:
        assert service.stats(name)["decisions"] == 0
    else:
        service.reward(name, first["decision_id"])
    for _ in range(8):
        requests = [{"context": [float(rng.choice([-1, 1])), 1]} for _ in range(100)]
        choices = teach(
            service, name, lambda request, arm: (request["context"][0] > 0) == (arm == "a"), requests
        )
    assert (
        sum((r["context"][0] > 0) == (c["arm"] == "a") for r, c in zip(requests, choices, strict=True)) > 85
    )


def test_a_callers_id_returns_the_first_answer(service, replica):
    name = service.create(range(20))
    first = service.choose(name, decision_id=42, explain=True)
    assert first["decision_id"] == "42"
    assert replica.batch("choose", name, [{"decision_id": "42", "explain": True}] * 2) == [first, first]
    twins = service.batch("choose", name, [{"decision_id": "new"}] * 2)
    assert twins[0] == twins[1]
    assert replica.reward(name, 42) == {"status": "recorded"}
    assert service.stats(name)["decisions"] == 2


def test_a_unit_keeps_its_arm_when_weights_change_and_when_its_calls_race(service, replica):
    x, y = (service.create(policy="split") for _ in range(2))
    units = [{"unit": f"u{number}"} for number in range(400)]
    with ThreadPoolExecutor(2) as pool:
        first, raced = pool.map(lambda to: to.batch("choose", x, units), (service, replica))
    assert first == raced
    in_y = service.batch("choose", y, units)
    service.create(name=x, policy={"type": "split", "weights": {"a": 1, "b": 99}})
    assert replica.batch("choose", x, units) == first
    assert service.stats(x)["decisions"] == 400
    assert 150 < sum(one["arm"] == other["arm"] for one, other in zip(first, in_y, strict=True)) < 250


@pytest.mark.parametrize(("policy", "decisions"), [("split", 1), ("thompson", 2)])
def test_only_split_keeps_a_unit_after_its_window_and_the_log(service, policy, decisions):
    name = service.create(policy=policy, reward_window_seconds=1, retention_bytes=0)
    first = service.choose(name, unit="ann")
    wait_until(lambda: not log_of(service, name), "the trim")
    assert (service.choose(name, unit="ann") == first) == (decisions == 1)
    assert service.stats(name)["decisions"] == decisions


def test_an_inactive_unit_is_forgotten(service):
    name = service.create(policy="split", reward_window_seconds=1, unit_retention_days=1e-6)
    first = service.choose(name, unit="ann")
    wait_until(lambda: service.stats(name)["pending_decisions"] == 0)
    assert service.choose(name, unit="ann")["decision_id"] != first["decision_id"]


def test_a_unit_counts_for_its_first_arm_when_that_is_not_eligible(service):
    name = service.create(policy="split")
    assert service.choose(name, unit=5, arms=["a"])["arm"] == "a"
    for _ in range(2):
        assert service.choose(name, unit=5, arms=["b"], decision_id="mine")["arm"] == "b"
    assert service.choose(name, unit=5)["arm"] == "a"
    service.reward(name, "mine")
    assert service.reward(name, unit=5) == {"status": "duplicate"}
    assert [(arm["decisions"], arm["total_reward"]) for arm in service.stats(name)["arms"]] == [
        (1, 1),
        (0, 0),
    ]


def test_count_fills_a_page_with_distinct_arms(service):
    name = service.create("abc", policy={"type": "split", "weights": {"a": 2, "b": 1, "c": 1}})
    for page in service.batch("choose", name, [{"count": 5}] * 30):
        slots = page.pop("slots")
        assert page == slots[0]
        assert sorted(slot["arm"] for slot in slots) == ["a", "b", "c"]
        left = {"a": 2, "b": 1, "c": 1}
        for slot in slots:
            assert slot["probability"] == pytest.approx(left[slot["arm"]] / sum(left.values()))
            del left[slot["arm"]]
    service.reward(name, slots[2]["decision_id"])
    assert service.arm_stats(name)[slots[2]["arm"]]["total_reward"] == 1
    service.choose(name, 422, count=2, unit="ann")
    service.choose(name, 422, count=2, decision_id="mine")
    service.choose(name, count=2, unit="ann", sticky=False)


def test_value_weighs_the_reward(service):
    name = service.create(["a", {"id": "b", "value": 3}], policy="thompson")
    teach(service, name, lambda _, arm: {"a": 0.8, "b": 0.4}[arm], [{"arms": ["a"]}, {"arms": ["b"]}] * 200)
    assert service.choose(name, explain=True)["probabilities"]["b"] > 0.99
    assert (
        service.choose(name, arms=["a", {"id": "b", "value": 1}], explain=True)["probabilities"]["a"] > 0.99
    )


def test_open_arms_are_found_kept_through_updates_and_put_aside(service, replica):
    name = service.create([], open_arms=True)
    assert "no live arm" in service.choose(name, 422)["detail"]
    service.choose(name, arms=["x", "y", "z"])
    service.call("DELETE", f"/bandits/{name}/arms/z")
    service.create(["fixed"], name, open_arms=True)
    for to in (service, replica):
        assert to.choose(name, explain=True)["probabilities"].keys() == {"fixed", "x", "y"}
    assert service.call("GET", f"/bandits/{name}/report")["control"] == "x"
    service.create(["fixed"], name, open_arms=True, arm_idle_seconds=1)
    wait_until(lambda: service.choose(name, explain=True)["probabilities"].keys() == {"fixed"})
    assert service.choose(name, arms=["x"])["arm"] == "x"


def test_features_persist_and_a_decision_learns_from_its_own(service, replica):
    name = service.create([], open_arms=True, policy={"type": "linucb", "shared": True, "alpha": 0.01})
    good, bad = [1.0] * 10 + [0.0] * 10, [0.0] * 10 + [1.0] * 10
    service.choose(name, arms=[{"id": "x", "features": good}])
    choices = service.batch("choose", name, [{"arms": ["x"]}] * 30)
    service.choose(name, arms=[{"id": "x", "features": bad}])
    replica.batch("reward", name, [{"decision_id": each["decision_id"], "reward": 1} for each in choices])
    replica.stats(name)
    assert (
        replica.choose(name, arms=[{"id": "n", "features": bad}, {"id": "m", "features": good}])["arm"] == "m"
    )
    replica.choose(name, arms=["x"])
    logged = [row["arms"][0]["features"] for row in log_of(service, name)]
    assert logged == [good] * 31 + [bad] * 3
    assert "has 2 numbers" in service.choose(name, 422, arms=[{"id": "x", "features": [1, 2]}])["detail"]


def test_a_caller_who_hangs_up_harms_no_one(service):
    name = service.create()

    def hang_up(number):
        body = json.dumps({"bandit": name, "arms": ["a"]})
        head = f"POST /choose HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {service.key}\r\n"
        with socket.create_connection(("127.0.0.1", service.port)) as connection:
            connection.sendall(
                f"{head}Content-Length: {len(body)}\r\n\r\n{body[: -(number % 2) or None]}".encode()
            )

    def stay(number):
        return service.choose(name, arms=["b"], decision_id=number)

    with ThreadPoolExecutor(16) as pool:
        jobs = [(pool.submit(hang_up, number), pool.submit(stay, number)) for number in range(100)]
    for hung_up, _ in jobs:
        hung_up.result()
    assert [(job.result()["decision_id"], job.result()["arm"]) for _, job in jobs] == [
        (str(number), "b") for number in range(100)
    ]
    assert "Traceback" not in service.log
