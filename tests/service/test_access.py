"""Keys, roles, and the open mode's guards."""

import json
import re

import httpx
import pytest

from pullarm.engine.admin.keys import Keys, KeySettings
from pullarm.store.opening import open_store
from tests.support.redis_servers import wait_until
from tests.support.service import Service, bearer


def make_key(service, role, **fields):
    return service.call("POST", "/keys", {"name": "test", "role": role, **fields}, 201)


def status(service, method, path, key=None, body=None, **options):
    headers = {"X-API-Key": key} if key else {}
    with httpx.Client(verify=False, trust_env=False, timeout=60) as client:
        return client.request(method, service.url + path, headers=headers, json=body, **options).status_code


def test_every_route_but_health_needs_a_key_of_the_right_role(sqlite_service):
    service = sqlite_service
    name = service.create()
    browser, decide, read = (make_key(service, role)["key"] for role in ("browser", "decide", "read"))
    elsewhere = make_key(service, "admin", bandits=["elsewhere"])["key"]
    for template, operations in service.call("GET", "/openapi.json")["paths"].items():
        path = re.sub(r"{\w+}", name, template)
        for method in map(str.upper, operations):
            if path in ("/healthz", "/readyz"):
                assert status(service, method, path) == 200
                continue
            deciding = path.startswith(("/choose", "/reward", "/expose", "/track", "/ofrep"))
            assert status(service, method, path) == 401, path
            if path == "/keys/self":
                continue
            if not deciding:
                assert status(service, method, path, decide, {}) == 403, path
                assert status(service, method, path, browser, {}) == 403, path
            if not deciding and (method != "GET" or path == "/keys"):
                assert status(service, method, path, read, {}) == 403, path
            if "{name}" in template or template.startswith("/keys/") or path in ("/keys", "/metrics"):
                assert status(service, method, path, elsewhere, {}) == 403, path
    assert status(service, "POST", "/choose", read, {"bandit": name}) == 403
    assert status(service, "POST", "/choose", "wrong", {"bandit": name}) == 401
    assert status(service, "GET", "/metrics", read) == 200


def test_a_key_covers_its_own_bandits_only(service):
    mine, other = service.create(), service.create()
    decide, read = (make_key(service, role, bandits=[mine])["key"] for role in ("decide", "read"))
    body = {"requests": [{"bandit": mine}, {"bandit": other}]}
    results = service.call("POST", "/choose/batch", body, headers=bearer(decide))["results"]
    assert [each.get("status") for each in results] == [None, 403]
    listed = service.call("GET", "/bandits", headers={"Authorization": f"bearer {read}"})["bandits"]
    assert [each["name"] for each in listed] == [mine]


def test_a_key_works_everywhere_at_once_and_ends_everywhere(service, replica):
    body, made = {"bandit": service.create()}, make_key(service, "browser")
    assert status(replica, "POST", "/choose", body=body, params={"key": made["key"]}) == 200
    assert status(replica, "POST", "/choose", body=body, params={"key": service.key}) == 401
    (listed,) = [key for key in replica.call("GET", "/keys")["keys"] if key["id"] == made["id"]]
    assert listed.keys() == {"id", "name", "role", "bandits", "requests_per_second", "created"}
    service.call("DELETE", f"/keys/{made['id']}", status=204)
    assert status(service, "POST", "/choose", made["key"], body) == 401
    wait_until(lambda: status(replica, "POST", "/choose", made["key"], body) == 401)
    service.call("DELETE", f"/keys/{made['id']}", status=404)
    assert made["key"] not in replica.log


def test_the_store_holds_no_key(sqlite_service):
    made = make_key(sqlite_service, "read")
    stored = b"".join(file.read_bytes() for file in sqlite_service.data_dir.iterdir())
    assert made["id"].encode() in stored
    assert made["key"].encode() not in stored


def test_a_key_can_ask_what_it_may_do(sqlite_service):
    settings = {"name": "ops", "role": "read", "bandits": ["a", "b"], "requests_per_second": 50}
    made = sqlite_service.call("POST", "/keys", settings)
    own = sqlite_service.call("GET", "/keys/self", headers=bearer(made["key"]))
    assert own == settings | {"id": made["id"]}


async def test_deleting_the_last_key_opens_the_service_and_losing_it_does_not(tmp_path):
    store = open_store(None, tmp_path)
    await store.check()
    keys, settings = Keys(store, []), KeySettings(name="n", role="admin")
    await keys.delete((await keys.create(settings)).id)
    assert keys.none_exist
    await store.remove("keys", (await keys.create(settings)).id)
    await keys.refresh()
    assert not keys.none_exist
    await store.close()


async def test_key_rows_hold_what_was_set_and_a_bad_one_harms_no_other(tmp_path, caplog):
    store = open_store(None, tmp_path)
    await store.check()
    keys = Keys(store, [])
    kept, deleted = [await keys.create(KeySettings(name="n", role="admin")) for _ in range(2)]
    row = json.loads((await store.table("keys"))[kept.id])
    assert row.keys() == {"id", "created", "sha256", "name", "role"}

    await store.put("keys", kept.id, json.dumps(row | {"from_a_later_release": 1}).encode())
    await store.put("keys", "broken", b"\xff{")
    await store.put("keys", "newer", json.dumps(row | {"sha256": "0", "role": "auditor"}).encode())
    await store.remove("keys", deleted.id)
    await keys.refresh()
    assert keys.grant(kept.key.encode()).role == "admin"
    assert keys.grant(deleted.key.encode()) is None
    assert "key broken cannot be read" in caplog.text

    await keys.delete(kept.id)
    assert not keys.none_exist, "unreadable keys must not open the service"
    await store.close()


def test_open_mode_serves_only_local_callers_until_there_is_a_key():
    site = "https://shop.example"
    with Service("--allow-origin", site, key=None) as service:
        body = {"bandit": service.create()}
        for headers in [
            {"Host": "evil.example"},
            {"Host": "localhost.evil.example:80"},
            {"Origin": "https://evil.example"},
            {"Origin": "http://localhost:1"},
            {"Origin": "null"},
            {"X-Forwarded-For": "127.0.0.1"},
            {"Forwarded": "for=x"},
        ]:
            service.call("POST", "/choose", body, 403, headers=headers)
            service.call("GET", "/bandits", status=403, headers=headers)
        for headers in [{"Host": "localhost:1"}, {"Host": "[::1]:1"}, {"Origin": service.url}]:
            service.call("POST", "/choose", body, headers=headers)
        answer = service.http.post("/choose", json=body, headers={"Origin": site})
        assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, site)
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        assert service.http.options("/choose", headers={"Origin": site, **asking}).is_success

        assert "admin" in service.call("POST", "/keys", {"name": "n", "role": "read"}, 409)["detail"]
        key = make_key(service, "admin")["key"]
        service.call("POST", "/choose", body, 401)
        service.call("POST", "/choose", body, headers={"X-API-Key": key, "Host": "pullarm.example"})


@pytest.mark.parametrize(("key", "expected"), [("old", 200), ("new", 200), ("old, new", 401)])
def test_admin_keys_can_overlap_for_rotation(rotating, key, expected):
    assert status(rotating, "GET", "/keys", key) == expected


@pytest.fixture(scope="module")
def rotating():
    with Service(key="old, new") as service:
        yield service
