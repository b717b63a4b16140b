"""Data that was stored earlier, or elsewhere, serves as it did."""

import gzip
import json
import time
from pathlib import Path

import pytest

from tests.production.make_fixture import counts, populate, pullarm
from tests.support.redis_servers import RedisServer, wait_until
from tests.support.service import Service, bearer

DIRECTORY = Path(__file__).parent / "format_1"


def check(service, expected):
    reader = bearer(expected["reader"])
    wait_until(lambda: service.http.get("/bandits", headers=reader).status_code == 200, "the stored key")
    for name, bandit in expected["bandits"].items():
        assert counts(service, name) == bandit["counts"]
        assert service.call("GET", f"/bandits/{name}/report")["arms"]
        if time.time() < expected["open_until"]:
            assert service.choose(name, unit=bandit["unit"]["unit"])["arm"] == bandit["unit"]["arm"]
            assert service.reward(name, **bandit["rewarded"]) == {"status": "duplicate"}
            assert service.reward(name, **bandit["open"]) == {"status": "recorded"}
            assert (service.stats(name)["decisions"], service.stats(name)["total_reward"]) == (30, 11)
        else:
            # A fixture ages. Its decisions must still be known, and then count as late.
            late = service.http.post("/reward", json={"bandit": name, **bandit["open"]})
            assert late.json()["code"] == "decision_expired"
        assert service.choose(name, context={"age": 30})["decision_id"]


def test_a_running_sqlite_service_moves_to_a_running_redis_one(tmp_path):
    with RedisServer() as redis, Service() as old, Service(redis_url=redis.url) as new:
        expected = populate(old)
        pullarm("backup", tmp_path / "file", "--data-dir", old.data_dir)
        pullarm("restore", tmp_path / "file", "--redis-url", redis.url)
        check(new, expected)


def test_the_stored_sqlite_file_serves(tmp_path):
    (tmp_path / "pullarm.db").write_bytes(gzip.decompress((DIRECTORY / "pullarm.db.gz").read_bytes()))
    with Service(data_dir=tmp_path) as service:
        check(service, json.loads((DIRECTORY / "expected.json").read_text()))


def test_the_stored_rdb_serves():
    redis = RedisServer("--appendonly", "no")
    (redis.directory / "dump.rdb").write_bytes(gzip.decompress((DIRECTORY / "dump.rdb.gz").read_bytes()))
    with redis, Service(redis_url=redis.url) as service:
        check(service, json.loads((DIRECTORY / "expected.json").read_text()))


def test_stored_backups_serve_with_what_each_policy_had_learned_from_a_log_that_is_gone():
    with RedisServer() as redis:
        for file in ("backup.gz", "trimmed.gz"):
            pullarm("restore", DIRECTORY / file, "--redis-url", redis.url)
        with Service(redis_url=redis.url) as service:
            check(service, json.loads((DIRECTORY / "expected.json").read_text()))
            for name, was in json.loads((DIRECTORY / "trimmed.json").read_text()).items():
                choice = service.choose(name, dry_run=True, **was["request"])
                # The default policy has another model since, which must lean the same way.
                tolerance = 0.15 if name.startswith("auto") else 0.02
                assert choice["probabilities"] == pytest.approx(was["probabilities"], abs=tolerance), name
                assert counts(service, name) == was["counts"]
                assert service.call("GET", f"/bandits/{name}/timeline")["decisions"][-1] == was["timeline"]
                arms = service.call("GET", f"/bandits/{name}/report")["arms"]
                assert [(arm["settled"], arm["pending"]) for arm in arms] == [(n, 0) for n in was["settled"]]
