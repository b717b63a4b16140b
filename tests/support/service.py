"""Real `pullarm serve` processes on loopback."""

import os
import signal
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.redis_servers import free_port, wait_until

ADMIN_KEY = "test-admin-key"


def clean_environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("PULLARM_")} | variables


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


class Service:
    """`with Service("--workers", 2, redis_url=...) as service:`. By default it has its own SQLite."""

    def __init__(
        self, *arguments, redis_url=None, data_dir=None, key=ADMIN_KEY, env=None, python=sys.executable
    ):
        self.port, self.key, self.redis_url = free_port(), key, redis_url
        self._python = python
        self.url = f"http://127.0.0.1:{self.port}"
        self._scratch = tempfile.TemporaryDirectory(prefix="pullarm-test-")
        self.data_dir = data_dir or Path(self._scratch.name, "data")
        self._log = Path(self._scratch.name, "log")
        store = ["--redis-url", redis_url] if redis_url else ["--data-dir", self.data_dir]
        self._arguments = [*map(str, ["--port", self.port, *store, *arguments])]
        self._env = clean_environment(PULLARM_ADMIN_KEY=key or "", TMPDIR=self._scratch.name, **(env or {}))
        headers = bearer(key) if key else {}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False
        )
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.kill()
        self.http.close()
        self._scratch.cleanup()

    def start(self, *, wait=True):
        with self._log.open("ab") as log:
            command = [self._python, "-m", "pullarm", "serve", *self._arguments]
            self.process = subprocess.Popen(
                command, env=self._env, stdout=log, stderr=log, start_new_session=True
            )
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self, path="/readyz"):
        def ready():
            assert self.process.poll() is None, self.log
            with suppress(httpx.TransportError):
                return self.http.get(path).status_code == 200

        wait_until(ready, "the service", seconds=120)

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def workers(self):
        parent = psutil.Process(self.process.pid)
        commands = {child: child.as_dict(["cmdline"], [])["cmdline"] for child in parent.children()}
        return [child for child, words in commands.items() if "spawn_main" in " ".join(words)] or [parent]

    def call(self, method, path, body=None, status=(200, 201, 204), **options):
        response = self.http.request(method, path, json=body, **options)
        assert response.status_code in ([status] if isinstance(status, int) else status), response.text
        return response.json() if response.content else None

    def create(self, arms=("a", "b"), name=None, **fields):
        """Returns the new bandit's name."""
        name = name or f"b{uuid.uuid4().hex[:12]}"
        self.call("PUT", f"/bandits/{name}", {"arms": list(arms), **fields})
        return name

    def choose(self, bandit, status=200, **fields):
        return self.call("POST", "/choose", {"bandit": bandit, **fields}, status)

    def reward(self, bandit, decision_id=None, reward=1, status=200, **fields):
        body = {"bandit": bandit, "decision_id": decision_id, "reward": reward, **fields}
        return self.call("POST", "/reward", body, status)

    def batch(self, verb, bandit, requests):
        """`requests` is a list of fields, or a number of plain ones. Any length will do."""
        requests = [{}] * requests if isinstance(requests, int) else requests
        results = []
        for start in range(0, len(requests), 1000):
            body = {"requests": [{"bandit": bandit, **each} for each in requests[start : start + 1000]]}
            results += self.call("POST", f"/{verb}/batch", body)["results"]
        return results

    def stats(self, bandit):
        return self.call("GET", f"/bandits/{bandit}/stats")

    def arm_stats(self, bandit):
        return {arm["id"]: arm for arm in self.stats(bandit)["arms"]}

    def samples(self, name=None, **labels):
        response = self.http.get("/metrics")
        assert response.status_code == 200, response.text
        return [
            sample
            for family in text_string_to_metric_families(response.text)
            for sample in family.samples
            if name in (None, sample.name) and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, **labels):
        """The sum of the matching series."""
        return sum(sample.value for sample in self.samples(name, **labels))


def arm_counts(choices):
    return Counter(choice["arm"] for choice in choices)
