"""The Dockerfile's steps, run without Docker in a folder that stands in for the image."""

import json
import re
import shutil
import subprocess
import sys

from tests.support.node import run
from tests.support.pages import ROOT
from tests.support.redis_servers import free_port, wait_until
from tests.support.service import clean_environment

LINES = (ROOT / "Dockerfile").read_text().splitlines()


def instructions(kind):
    return [line.removeprefix(f"{kind} ") for line in LINES if line.startswith(f"{kind} ")]


def test_what_is_copied_builds_and_serves_and_passes_the_health_check(tmp_path):
    source, image = tmp_path / "source", tmp_path / "image"
    source.mkdir()
    let_in = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M)
    for name in (name for line in instructions("COPY") if "--from" not in line for name in line.split()[:-1]):
        assert name in let_in
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    uv = sys.executable, "-m", "uv", "--quiet"
    run(*uv, "venv", "--python", sys.executable, image, cwd=source)
    packages = instructions("RUN")[0].partition("--no-cache-dir")[2].split()
    run(*uv, "pip", "install", "--python", image, *packages, cwd=source)
    shutil.rmtree(source)

    environment = clean_environment(PULLARM_PORT=str(free_port()), PATH=str(image / "bin"))
    environment |= {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "NO_PROXY": ""}
    command = json.loads(*instructions("ENTRYPOINT")) + json.loads(*instructions("CMD"))
    check = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])

    def healthy():
        return subprocess.run(check, env=environment, capture_output=True).returncode == 0

    assert not healthy()
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            wait_until(healthy, "the health check to pass", 120)
        finally:
            server.terminate()
    assert server.returncode == 0
    assert instructions("USER") == ["10001:10001"]
