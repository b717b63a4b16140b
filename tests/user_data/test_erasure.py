"""Erasure and access through a real service, checked against the store's raw bytes."""

import gzip
import random
import zlib
from contextlib import ExitStack, suppress
from urllib.parse import quote

import pytest
from typer.testing import CliRunner

from pullarm.cli.main import app
from tests.support.redis_servers import RedisServer, wait_until
from tests.support.service import Service, bearer
from tests.support.stores import raw_bytes, state_in

USER, COOKIE, MARKED = "ann/../@example é", "cookie-of-hers", "marked-value"
CONTEXT = {"city": MARKED, "age": 41}


def everything_stored(service, servers):
    """The raw bytes, and all that can be decompressed from them."""
    raw = raw_bytes(servers, service.data_dir)
    found, at = [raw], 0
    while at := raw.find(b"\x78\x9c", at) + 1:
        with suppress(zlib.error):
            found.append(zlib.decompressobj().decompress(raw[at - 1 : at + 4000]))
    return b"".join(found)


def run(service, *words):
    return CliRunner().invoke(app, [*words, "--url", service.url, "--key", service.key])


def crowd(count, rng):
    return [
        {"unit": f"u{rng.random()}", "context": {"city": rng.choice("xyz"), "age": 30}} for _ in range(count)
    ]


@pytest.fixture
def own_service(store_kind):
    with ExitStack() as stack:
        servers = [stack.enter_context(RedisServer())] if store_kind == "redis" else []
        yield stack.enter_context(Service(redis_url=servers[0].url if servers else None)), servers


def test_an_erased_unit_leaves_no_trace_even_after_a_crash(own_service, tmp_path):
    service, servers = own_service
    rng, path = random.Random(0), "/units/" + quote(USER, safe="")
    closed = service.create(name="closed", reward_window_seconds=1)
    opened = service.create("abc", name="open", policy="linucb")
    test = service.create(name="test", policy="split", segments=["city"], metrics={"refund": {}})
    for n in range(150):
        service.choose(
            closed, **({"unit": COOKIE, "context": CONTEXT, "sticky": False} if n < 20 else crowd(1, rng)[0])
        )
    hers = {"unit": USER, "context": CONTEXT}
    page = service.batch("choose", opened, [*crowd(30, rng), hers | {"count": 2, "sticky": False}])
    service.choose(opened, sticky=False, decision_id=f"{USER}-1", **hers)
    service.reward(opened, f"{USER}-1")
    unrewarded = service.choose(opened, sticky=False, **hers)["decision_id"]
    first = service.choose(test, unit=COOKIE, context=CONTEXT)
    service.choose(test, alias=COOKIE, **hers)
    service.reward(test, unit=USER)
    service.reward(test, unit=USER, metric="refund")
    wait_until(lambda: state_in(service, closed).packed > 20, "the closed rows to be packed")

    shown = service.call("GET", path)["bandits"]
    assert {name: len(own["decisions"]) for name, own in shown.items()} == {closed: 20, opened: 4, test: 1}
    assert (shown[test]["arm"], shown[test]["decisions"][0]["reward"]) == (first["arm"], 1)
    assert shown[opened]["decisions"][0]["context"] == CONTEXT
    assert MARKED in run(service, "units", "show", COOKIE).stdout
    assert all(word.encode() in everything_stored(service, servers) for word in (USER, COOKIE, MARKED))

    assert run(service, "units", "delete", USER).exit_code == 0
    service.reward(opened, unrewarded)  # Its row has a copy of the unit and the context.
    service.reward(test, unit=USER, status=404)
    wait_until(lambda: MARKED not in service.http.get(f"/bandits/{closed}/log").text, "the erasure to begin")
    log = service.log
    service.kill()
    service.start()
    wait_until(lambda: service.http.get(path).status_code == 404, "the erasure to end")

    backup = tmp_path / "backup.gz"
    where = ["--redis-url", service.redis_url] if servers else ["--data-dir", str(service.data_dir)]
    assert CliRunner().invoke(app, ["backup", str(backup), *where]).exit_code == 0
    texts = [log, service.log, *(service.http.get(f"/bandits/{name}/log").text for name in shown)]
    places = [
        everything_stored(service, servers),
        gzip.decompress(backup.read_bytes()),
        "".join(texts).encode(),
    ]
    assert [
        (word, n)
        for word in (USER, COOKIE, MARKED)
        for n, place in enumerate(places)
        if word.encode() in place
    ] == []
    counts = [[service.stats(name)[count] for count in ("decisions", "rewarded_decisions")] for name in shown]
    assert counts == [[150, 0], [34, 2], [1, 1]]
    assert service.reward(opened, page[0]["decision_id"]) == {"status": "recorded"}
    other = crowd(1, random.Random(0))[0]
    assert (
        service.call("GET", f"/units/{other['unit']}")["bandits"][closed]["decisions"][0]["context"]
        == other["context"]
    )
    service.choose(test, unit=USER)
    assert list(service.call("GET", path)["bandits"]) == [test]


def test_a_key_reaches_only_its_own_bandits_and_needs_the_role(service):
    mine, theirs = service.create(), service.create()
    for name in (mine, theirs):
        service.choose(name, unit=mine)

    def as_key(method, role, status):
        key = service.call("POST", "/keys", {"name": "k", "role": role, "bandits": [mine, "unmade"]})["key"]
        return service.call(method, f"/units/{mine}", status=status, headers=bearer(key))

    as_key("GET", "decide", 403)
    as_key("DELETE", "read", 403)
    assert list(as_key("GET", "read", 200)["bandits"]) == [mine]
    as_key("DELETE", "admin", 202)
    assert list(service.call("GET", f"/units/{mine}")["bandits"]) == [theirs]
    assert service.call("GET", "/units/nobody", status=404)["code"] == "unit_not_found"
