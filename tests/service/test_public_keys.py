"""Keys that the public can read: the browser role, and rate limits."""

import pytest

from pullarm.api import rate_limits
from pullarm.core.errors import RateLimited
from pullarm.engine.admin.keys import Grant
from tests.support.service import Service, bearer

FLAGS = "/ofrep/v1/evaluate/flags"
PAGE = {"Origin": "https://shop.example"}


@pytest.fixture
def service(sqlite_service):
    return sqlite_service


def make_key(service, role="browser", **fields):
    return service.call("POST", "/keys", {"name": "page", "role": role, **fields})


def test_a_page_chooses_exposes_and_rewards(service):
    name, made = service.create(require_exposure=True), make_key(service)
    assert made["requests_per_second"] == 1000
    headers, ids = bearer(made["key"]) | PAGE, {"bandit": name, "unit": "u"}
    service.call("POST", "/choose", ids | {"context": {"device": "ios"}, "arms": ["a"]}, headers=headers)
    assert service.call("POST", "/expose", ids, headers=headers) == {"status": "recorded"}
    beacon = {"params": {"key": made["key"]}, "headers": {"Authorization": ""} | PAGE}
    results = service.call("POST", "/reward/batch", {"requests": [ids | {"reward": 1}]}, **beacon)["results"]
    assert results == [{"status": "recorded"}]


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({"arms": [{"id": "a", "features": {"x": 99}}]}, 403, "arms.features"),
        ({"arms": ["b", {"id": "a", "value": 0}]}, 403, "arms.value"),
        ({"arms": ["a", "junk"]}, 403, "add an arm"),
        ({"context": [1]}, 403, "context"),
        ({"baseline": ["a"]}, 403, "baseline"),
        ({"pin": {"0": "a"}}, 403, "pin"),
        ({"unit": "u", "alias": "victim"}, 403, "alias"),
        ({"advice": {"junk": [1, 0]}}, 403, "advice"),
        ({"dry_run": True}, 403, "dry_run"),
        ({"context": {"text": "x" * 5_000}}, 413, "4 KiB"),
        ({"context": {"tags": ["x"] * 257}}, 413, "256 values"),
    ],
)
def test_a_browser_key_cannot_change_a_bandit(service, fields, status, named):
    name, headers = service.create(open_arms=True), bearer(make_key(service)["key"])
    request = {"bandit": name, **fields}
    alone = service.call("POST", "/choose", request, status, headers=headers)
    assert named in alone["detail"]
    assert service.call("POST", "/choose/batch", {"requests": [request]}, headers=headers)["results"] == [
        alone
    ]
    assert service.stats(name)["decisions"] == 0
    service.choose(name, context=[1, 2, 3])  # A refused vector has not fixed the length.


def test_a_browser_keys_calls_are_small(service):
    name = service.create(range(10))
    headers, plain = bearer(make_key(service, bandits=[name])["key"]), {"bandit": name}
    for path, body, limit in [
        ("/choose/batch", {"requests": [plain] * 51}, "50 items"),
        ("/reward/batch", {"requests": [{}] * 51}, "50 items"),
        ("/choose/batch", {"requests": [plain | {"count": 10}] * 11}, "100 slots"),
        ("/choose", plain | {"arms": ["0"] * 20_000}, "64 KiB"),
        (f"{FLAGS}/{name}", {"context": {"text": "x" * 5_000}}, "4 KiB"),
    ]:
        assert limit in str(service.call("POST", path, body, 413, headers=headers))
    wide = bearer(make_key(service, bandits=[name, *map(str, range(100))])["key"])
    assert "100 flags" in service.call("POST", FLAGS, {}, 413, headers=wide)["errorDetails"]
    assert service.stats(name)["decisions"] == 0
    service.call("POST", "/choose/batch", {"requests": [plain | {"count": 2}] * 50}, headers=headers)


@pytest.mark.parametrize("path", ["/choose", "/reward/batch", FLAGS])
def test_a_decide_key_is_refused_from_a_page_and_in_a_url(service, path):
    made = make_key(service, "decide")
    for options in (
        {"headers": bearer(made["key"]) | PAGE},
        {"headers": {"Authorization": ""}, "params": {"key": made["key"]}},
    ):
        assert "browser role" in str(service.call("POST", path, {}, 403, **options))
    # Node's fetch sends this header too, and is no page.
    headers = bearer(made["key"]) | {"Sec-Fetch-Mode": "cors"}
    service.call("POST", "/choose", {"bandit": service.create()}, 200, headers=headers)


def test_past_its_rate_a_key_gets_429_on_every_worker_and_other_keys_do_not():
    with Service("--workers", 2) as service:
        service.http.headers["Connection"] = "close"
        name = service.create()
        slow, other = (bearer(make_key(service, requests_per_second=0.01)["key"]) for _ in range(2))
        replies = [service.http.post("/choose", json={"bandit": name}, headers=slow) for _ in range(30)]
        assert [reply.status_code for reply in replies] == [200] + [429] * 29
        assert replies[1].json()["code"] == "rate_limited"
        assert 1 <= int(replies[1].headers["retry-after"]) <= 100
        assert service.metric("pullarm_errors_total", code="rate_limited") == 29

        service.call("POST", "/choose/batch", {"requests": [{"bandit": name}] * 10}, 200, headers=other)
        refusal = service.http.post(FLAGS, headers=other)
        assert (refusal.status_code, int(refusal.headers["retry-after"]) > 800) == (429, True)
        assert service.stats(name)["decisions"] == 11


def test_the_rate_holds_over_time_with_a_burst_of_one_second(tmp_path, monkeypatch):
    workers = [rate_limits.RateLimits(tmp_path) for _ in range(2)]
    grant, admitted = Grant("id", "page", "browser", None, 64), []
    for tick in range(10 * 1024):
        monkeypatch.setattr(rate_limits.time, "monotonic", lambda tick=tick: 1000 + tick // 512)
        try:
            workers[tick % 2].admit(grant)
            admitted.append(tick // 512)
        except RateLimited:
            pass
    assert admitted == [second for second in range(20) for _ in range(64)]
