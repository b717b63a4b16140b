"""The CPU time of each command, with that of the service and of Redis while it runs."""

import argparse
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing, contextmanager, nullcontext, suppress
from itertools import cycle
from pathlib import Path

import httpx
import psutil

import pullarm
from benchmarks.commands.inputs import SHAPES
from pullarm.cli.output import print_table
from tests.support.redis_servers import RedisServer, free_port, wait_until
from tests.support.service import ADMIN_KEY, Service, clean_environment

PULLARM = [sys.executable, "-m", "pullarm"]
FIRST, MANY = next(iter(SHAPES)), "1,000 bandits"


def children_cpu_seconds():
    """Of all the processes that this one has started, ended or not. A busy machine hardly changes it."""
    seconds = os.times().children_user + os.times().children_system
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:4])
    return seconds


class Timer:
    def __init__(self):
        self.seconds = defaultdict(lambda: defaultdict(dict))
        self.store = None

    @contextmanager
    def timing(self, row, column=FIRST):
        started = children_cpu_seconds()
        yield
        taken = children_cpu_seconds() - started
        cell = self.seconds[row][column]
        cell[self.store] = min(taken, cell.get(self.store, taken))

    def run(self, row, column, *arguments, service=None):
        remote = {"PULLARM_URL": service.url, "PULLARM_KEY": ADMIN_KEY} if service else {}
        command = [*PULLARM, *map(str, arguments)]
        with self.timing(row, column):
            done = subprocess.run(command, env=clean_environment(**remote), capture_output=True, text=True)
        assert not done.returncode, done.stderr


def fill(service, names, shape, decisions):
    """The default policy's decisions, one in ten of them clicked."""
    for name in names:
        service.create(shape.ids(), name)
    requests = [
        {"bandit": name, **each} for name, each in zip(cycle(names), shape.requests(decisions), strict=False)
    ]
    rewards = [
        {"bandit": requests[at]["bandit"], "decision_id": choice["decision_id"], "reward": at % 10 == 0}
        for at, choice in enumerate(service.batch("choose", None, requests))
    ]
    assert all(each["status"] == "recorded" for each in service.batch("reward", None, rewards))


@contextmanager
def empty_store(kind):
    """Yields a service that has not started, and the options that name its store."""
    with (
        RedisServer() if kind == "Redis" else nullcontext() as redis,
        closing(Service(redis_url=redis and redis.url)) as service,
    ):
        yield service, ["--redis-url", redis.url] if redis else ["--data-dir", service.data_dir]


def on_store(timer, kind, columns, rows):
    def run(name, column, *arguments):
        timer.run(name, column, *name.split(), *arguments, service=service)

    def whole_store(column, *only):
        run("backup", column, "backup.gz", "--force", *only, *store)
        with empty_store(kind) as (_, other):
            run("restore", column, "backup.gz", *other)

    def restart(column):
        service.kill()
        with timer.timing("serve, to ready", column):
            service.start()
        run("bandits list", column)

    timer.store = kind
    with empty_store(kind) as (service, store):
        restart(FIRST)
        run("keys create", FIRST, "web")
        for column in filter(SHAPES.get, columns):
            name = "timed"
            fill(service, [name], SHAPES[column], rows)
            run("report", column, name)
            run("export", column, name, "--settled", "-o", f"{column}.jsonl")
            whole_store(column, "--bandit", name)
            run("bandits put", column, "copy", *SHAPES[column].ids())
            run("import", column, "copy", f"{column}.jsonl")
            run("bandits stats", column, "copy")
            for each in (name, "copy"):
                service.call("DELETE", f"/bandits/{each}")
        if MANY in columns:
            fill(service, [f"many{number}" for number in range(1000)], SHAPES[FIRST], rows)
            restart(MANY)
            whole_store(MANY)
    timer.store = None


def offline(timer, column, rows):
    shape, log = SHAPES[column], f"{column}.jsonl"
    for policy in ("split", "auto"):
        timer.run(f"evaluate {policy}", column, "evaluate", log, "--policy", policy)
    traffic = ["--rates", ",".join(str(0.05 + arm / shape.arms / 20) for arm in range(shape.arms))]
    if "context" in shape.requests(1)[0]:
        traffic = ["--csv", "labelled.jsonl"]
        labelled = zip(cycle(shape.ids()), shape.requests(rows), strict=False)
        lines = (json.dumps({"label": label, **named(each["context"])}) + "\n" for label, each in labelled)
        Path(traffic[1]).write_text("".join(lines))
    length = ["--runs", 1, "--rounds", 100, "--batch", rows // 100]
    timer.run("simulate auto", column, "simulate", *traffic, *length, "--policy", "auto", "--no-plot")


def named(context):
    return context if isinstance(context, dict) else {f"x{at}": number for at, number in enumerate(context)}


def demo(timer):
    def has_decided():
        with suppress(httpx.TransportError):
            return client.get("/bandits/upworthy-1/stats").json().get("decisions")

    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
        timer.timing("demo"),
        subprocess.Popen([*PULLARM, "demo", f"--port={port}"], **quiet) as process,
        timer.timing("demo, to its first decision"),
    ):
        wait_until(has_decided, "the demo")
    assert not process.returncode


def compile_imports():
    """An installed program runs from its bytecode, which a first run writes."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    names = (module.name for module in pkgutil.walk_packages(pullarm.__path__, "pullarm."))
    modules = [name for name in names if not name.endswith("__main__")]
    subprocess.run([sys.executable, "-c", f"import {', '.join(modules)}"], check=True)
    for arguments in ["demo", "--steps=1"], ["simulate", "--rounds=1"]:
        subprocess.run([*PULLARM, *arguments], check=True, capture_output=True)


def show(seconds, columns, decisions):
    rows = [
        [name, *(" / ".join(f"{taken:.1f}" for taken in row[column].values()) for column in columns)]
        for name, row in sorted(seconds.items())
    ]
    print_table(["command", *columns], rows, f"CPU seconds with {decisions:,} decisions, SQLite / Redis")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000, help="Decisions in each log.")
    parser.add_argument("--input", action="append", choices=[*SHAPES, MANY], help="By default, all.")
    parser.add_argument("--store", action="append", choices=["SQLite", "Redis"], help="By default, both.")
    options, timer = parser.parse_args(), Timer()
    columns = list(dict.fromkeys([FIRST, *(options.input or [*SHAPES, MANY])]))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        compile_imports()
        for _ in range(3):
            timer.run("--help", FIRST, "--help")
        demo(timer)
        timer.run("simulate, at its defaults", FIRST, "simulate")
        for kind in options.store or ["SQLite", "Redis"]:
            on_store(timer, kind, columns, options.rows)
        for column in filter(SHAPES.get, columns):
            offline(timer, column, options.rows)
    show(timer.seconds, columns, options.rows)


if __name__ == "__main__":
    main()
