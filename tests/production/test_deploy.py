"""The files in deploy/, against their schemas and against the service."""

import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import typer.main
import yaml

from pullarm.cli.main import app
from tests.support.pages import ROOT
from tests.support.redis_servers import RedisServer
from tests.support.service import bearer, clean_environment

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
KUSTOMIZATION = yaml.safe_load((DEPLOY / "kubernetes" / "kustomization.yaml").read_text())
RESOURCES = [
    resource
    for name in KUSTOMIZATION["resources"]
    for resource in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
]


def container(kind):
    resource = next(each for each in RESOURCES if each["kind"] == kind)
    return resource["spec"]["template"]["spec"]["containers"][0]


def test_compose_follows_its_schema_and_mounts_what_exists():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*check, DEPLOY / "compose.yaml"], check=True)
    mounts = [volume.split(":")[0] for service in COMPOSE.values() for volume in service.get("volumes", [])]
    assert {(DEPLOY / mount).is_dir() for mount in mounts if mount.startswith(".")} == {True}


def test_the_manifests_follow_the_kubernetes_schema():
    for resource in RESOURCES:
        assert kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


def test_every_variable_is_one_that_the_service_reads():
    options = typer.main.get_command(app).commands["serve"].params
    given = {*COMPOSE["pullarm"]["environment"], *(each["name"] for each in container("Deployment")["env"])}
    assert given - {option.envvar for option in options} <= {"PULLARM_ADMIN_KEY", "REDIS_PASSWORD"}


@pytest.mark.parametrize("command", [COMPOSE["redis"]["command"], container("StatefulSet")["command"]])
def test_redis_starts_durable_and_never_evicts(command):
    arguments = [re.sub(r"\$\{\w+:-(\w+)\}", r"\1", word) for word in command[1:]]
    with RedisServer(*arguments, config="appendonly no\n", password=command[-1]) as redis:
        settings = redis.client().config_get("append*", "maxmemory*")
    wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
    assert wanted.items() <= settings.items()
    assert int(settings["maxmemory"])


def test_the_metrics_key_is_made_once_and_can_only_read(redis_service, tmp_path):
    job, file = COMPOSE["metrics-key"], tmp_path / "key"
    command = [*job["entrypoint"], job["command"][0].replace("$$", "$")]
    environment = clean_environment(
        FILE=str(file), PULLARM_URL=redis_service.url, PULLARM_KEY=redis_service.key
    )
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    keys = set()
    for _ in range(2):
        subprocess.run(command, env=environment, check=True)
        keys.add(file.read_text().strip())
    (key,) = keys
    headers = bearer(key)
    assert redis_service.http.get("/metrics", headers=headers).status_code == 200
    redis_service.call("GET", "/keys", status=403, headers=headers)
