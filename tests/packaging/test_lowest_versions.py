"""pullarm with the oldest version of each dependency that pyproject.toml allows."""

import json
import subprocess
import sys

import pytest

from tests.support.node import run
from tests.support.pages import ROOT
from tests.support.service import Service, clean_environment

UV = sys.executable, "-m", "uv", "--quiet"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lowest")
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=folder)
    run(*UV, "pip", "install", "--python", "venv", "--resolution", "lowest-direct", ROOT, cwd=folder)
    return folder / "venv/bin/python"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="old releases have wheels only for old Pythons")
def test_the_service_and_the_commands_work(python, shared_redis, tmp_path):
    with Service("--workers", 2, redis_url=shared_redis.url, python=python) as service:
        name = service.create()
        choices = service.batch("choose", name, [{"unit": at, "context": {"age": at}} for at in range(200)])
        service.batch("reward", name, [{"unit": at, "reward": at % 2} for at in range(200)])
        assert service.choose(name, unit=0)["arm"] == choices[0]["arm"]
        service.call("PATCH", f"/bandits/{name}", {"uniform_share": 0.1})
        assert "limt" in service.call("GET", "/bandits?limit=1&limt=1", status=422)["detail"]
        assert "PUT" in service.http.post(f"/bandits/{name}").headers["allow"]
        assert "/choose" in service.call("GET", "/openapi.json")["paths"]
        assert service.samples("pullarm_store_up")
        service.http.get("/").raise_for_status()

        environment = clean_environment(PULLARM_URL=service.url, PULLARM_KEY=service.key)

        def pullarm(*arguments):
            return run(python, "-m", "pullarm", *arguments, cwd=tmp_path, env=environment)

        assert json.loads(pullarm("bandits", "stats", name, "--json"))["total_reward"] == 100
        assert "Usage" in pullarm("keys", "create", "--help")
        missing = subprocess.run(
            [python, "-m", "pullarm", "keys", "create"], env=environment, capture_output=True
        )
        assert (missing.returncode, b"Missing argument" in missing.stderr) == (2, True)
        pullarm("report", name)

        assert service.stop() == 0
        assert "Traceback" not in service.log
        assert all(json.loads(line)["level"] for line in service.log.splitlines())
