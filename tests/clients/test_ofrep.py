"""OFREP on the wire, and through the official providers."""

import json

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.node import node_app, run
from tests.support.redis_servers import RedisServer, wait_until
from tests.support.service import Service, bearer

FLAGS = "/ofrep/v1/evaluate/flags"


def key_for(service, *bandits, role="decide"):
    return service.call("POST", "/keys", {"name": "app", "role": role, "bandits": bandits})["key"]


def evaluate(service, name, **context):
    return service.call("POST", f"{FLAGS}/{name}", {"context": context})


def evaluate_all(service, key, unit):
    flags = service.call("POST", FLAGS, {"context": {"targetingKey": unit}}, headers=bearer(key))["flags"]
    return {flag["key"]: flag for flag in flags}


@pytest.fixture
def flags(service):
    api.set_provider_and_wait(
        OFREPProvider(service.url, headers_factory=lambda: bearer(service.key), timeout=60)
    )
    yield api.get_client()
    api.shutdown()


def test_a_flag_is_a_units_decision(service, admin, flags):
    name = service.create(["a", "b"], policy="split")
    user = EvaluationContext("user-1", {"device": "ios"})
    first, again = (flags.get_string_details(name, "default", user) for _ in range(2))
    assert (first.value, first.reason, first.flag_metadata["probability"]) == (first.variant, "SPLIT", 0.5)
    assert again == first
    assert admin.reward(name, unit="user-1", reward=1) == "recorded"
    assert admin.reward(name, first.flag_metadata["decision_id"], 1) == "duplicate"
    assert [(row["unit"], row["context"]) for row in admin.log(name)] == [("user-1", {"device": "ios"})]


@pytest.mark.parametrize(
    ("kind", "payload", "default"),
    [
        ("boolean", False, True),
        ("integer", 0, 1),
        ("float", 2.0, 1.5),
        ("string", "", "x"),
        ("object", {}, {"a": 1}),
    ],
)
def test_a_payload_of_any_type_is_the_value(service, flags, kind, payload, default):
    name = service.create([{"id": "only", "payload": payload}])
    details = getattr(flags, f"get_{kind}_details")(name, default)
    assert (details.value, details.variant, details.error_code) == (payload, "only", None)


def test_the_python_provider_reads_the_errors(flags, bandit):
    assert flags.get_string_details("nobody", "x").error_code.name == "FLAG_NOT_FOUND"
    details = flags.get_string_details(bandit, "x", EvaluationContext("u" * 300))
    assert (details.value, details.error_code.name) == ("x", "INVALID_CONTEXT")
    assert "targetingKey" in details.error_message


@pytest.mark.parametrize(("kind", "counted"), [("server", 1), ("web", 0)])
def test_the_javascript_providers(service, kind, counted):
    name = service.create([{"id": "sale", "payload": {"off": 20}}])
    key = key_for(service, name, "nobody")
    got = json.loads(run("node", "openfeature.js", kind, service.url, key, name, cwd=node_app()))
    found = got["found"]
    assert (found["value"], found["variant"], found["reason"]) == ({"off": 20}, "sale", "SPLIT")
    assert (got["mistyped"]["errorCode"], got["missing"]["errorCode"]) == ("TYPE_MISMATCH", "FLAG_NOT_FOUND")
    assert service.stats(name)["decisions"] == counted
    assert service.reward(name, found["flagMetadata"]["decision_id"]) == {"status": "recorded"}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", "PARSE_ERROR"),
        (b'{"context": {"a": "\\ud800"}}', "PARSE_ERROR"),
        (b"[]", "INVALID_CONTEXT"),
        (b'{"context": [1]}', "INVALID_CONTEXT"),
        (b'{"context": {"targetingKey": {}}}', "INVALID_CONTEXT"),
    ],
)
def test_bad_requests_take_the_protocols_shape(service, bandit, body, code):
    for path, named in [(f"{FLAGS}/{bandit}", {"key": bandit}), (FLAGS, {})]:
        response = service.http.post(path, content=body)
        failure = response.json()
        assert failure.pop("errorDetails")
        assert (response.status_code, failure) == (400, {"errorCode": code, **named})


@pytest.mark.parametrize("number", ["NaN", "1e999"])
def test_numbers_must_be_finite(service, bandit, number):
    assert (
        service.http.post(f"{FLAGS}/{bandit}", content=f'{{"context": {{"a": {number}}}}}').status_code == 400
    )


@pytest.mark.parametrize("body", [b"", b"{}", b'{"context": {"targetingKey": ""}, "later": 1}'])
def test_without_a_targeting_key_each_evaluation_is_new(service, bandit, body):
    for _ in range(2):
        assert service.http.post(f"{FLAGS}/{bandit}", content=body).status_code == 200
    assert service.stats(bandit)["decisions"] == 2


def test_keys_are_held_to_their_role_and_bandits(service, bandit):
    elsewhere, reader = key_for(service, "elsewhere"), key_for(service, bandit, role="read")
    for key, path, status in [
        ("wrong", FLAGS, 401),
        (reader, FLAGS, 403),
        (elsewhere, f"{FLAGS}/{bandit}", 403),
    ]:
        assert service.call("POST", path, {}, status, headers=bearer(key))["errorCode"] == "GENERAL"
    assert evaluate_all(service, elsewhere, "u") == {}
    assert service.call("POST", f"{FLAGS}/no such name", {}, 404)["errorCode"] == "FLAG_NOT_FOUND"


@pytest.mark.parametrize("policy", ["auto", "split"])
def test_bulk_evaluation_counts_only_once_a_flag_is_shown(service, admin, policy):
    shown, unshown = (service.create("abcdefgh", policy=policy) for _ in range(2))
    broken = service.create([], open_arms=True)
    key = key_for(service, shown, unshown, broken)
    seen = {unit: evaluate_all(service, key, unit) for unit in "wxyz"}
    assert seen["w"] == evaluate_all(service, key, "w")
    assert seen["w"][broken]["errorCode"] == "INVALID_CONTEXT"
    assert admin.stats(shown)["decisions"] == 0

    assert evaluate(service, shown, targetingKey="x") == seen["x"][shown]
    assert admin.expose(shown, unit="y") == admin.reward(shown, unit="z", reward=1) == "recorded"
    assert admin.stats(shown)["decisions"] == 3
    assert admin.stats(unshown)["decisions"] == 0
    assert {arm["mean_reward"] for arm in admin.stats(unshown)["arms"]} == {None}


def test_an_app_that_never_exposes_has_all_its_users_counted(service, admin):
    blind, exposing, strict = service.create(), service.create(), service.create(require_exposure=True)
    key = key_for(service, blind, exposing, strict)
    for unit in range(60):
        evaluate_all(service, key, unit)
    admin.expose(exposing, unit=59)
    for name in (blind, exposing, strict):
        admin.reward_batch([{"bandit": name, "unit": unit, "reward": 1} for unit in range(20)])
    wait_until(lambda: admin.stats(blind)["decisions"] == 60, "those who did not click to count")
    for unit in range(55, 70):  # Five return, which is no exposure, and ten are new.
        evaluate_all(service, key, unit)
    wait_until(lambda: admin.stats(blind)["decisions"] == 70, "the new users to count")
    assert [admin.stats(name)["decisions"] for name in (exposing, strict)] == [21, 20]


def test_with_no_eligible_arm_the_apps_own_default_is_used(service, flags):
    name = service.create([{"id": "ad", "payload": "sale", "ends_at": "2020-01-01T00:00:00Z"}])
    details = flags.get_string_details(name, "house ad", EvaluationContext("user-1"))
    assert (details.value, details.reason, details.error_code) == ("house ad", "DISABLED", None)
    assert "value" not in evaluate_all(service, key_for(service, name), "user-1")[name]


def test_metadata_says_who_is_outside_the_test_and_who_got_the_baseline(service):
    outside, baseline = service.create(policy="split", coverage=0), service.create(baseline_share=1)
    flags = evaluate_all(service, key_for(service, outside, baseline), "u")
    assert (flags[outside]["variant"], flags[outside]["metadata"]["enrolled"]) == ("a", False)
    assert (flags[baseline]["variant"], flags[baseline]["metadata"]["baseline"]) == ("a", True)


def test_an_unchanged_bulk_answer_is_304(service, bandit):
    headers = bearer(key_for(service, bandit))

    def fetch(unit, **more):
        return service.http.post(FLAGS, json={"context": {"targetingKey": unit}}, headers=headers | more)

    known = {"If-None-Match": fetch("u").headers["ETag"]}
    assert (fetch("u", **known).status_code, fetch("other", **known).status_code) == (304, 200)


def test_flags_keep_their_values_while_the_store_is_down():
    with RedisServer() as redis, Service(redis_url=redis.url) as service:
        name = service.create(["only"])
        key = key_for(service, name)
        assert list(evaluate_all(service, service.key, "u")) == [name]
        redis.kill()
        for flag in (evaluate(service, name), evaluate_all(service, key, "u")[name]):
            assert (flag["value"], flag["metadata"]) == ("only", {"degraded": True, "probability": 1})
        assert service.call("POST", f"{FLAGS}/unknown", {}, 503)["errorCode"] == "GENERAL"
        assert service.call("POST", FLAGS, {}, 503)["errorCode"] == "GENERAL"
