"""Each client beside a bare call with the library under it (urllib3, aiohttp, fetch), taking turns."""

import argparse
import asyncio
import inspect
import json
import shutil
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import aiohttp
import numpy as np
import urllib3

from benchmarks.commands.inputs import SHAPES
from pullarm.cli.output import print_table
from pullarm_client import AsyncClient, Client
from tests.support.node import node_app, run
from tests.support.redis_servers import RedisServer
from tests.support.service import Service

INPUTS = {"no context": "20 arms", "named": "named", "512 numbers": "512 numbers"}
CALLS, BATCH = 200, 1000


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def cost(times, items, work):
    """Microseconds for each item: of CPU, the reporter's thread included, and of the clock."""
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(times):
        await done(work())
    return [1e6 * taken / times / items for taken in (time.process_time() - cpu, time.perf_counter() - wall)]


async def python_round(client, post, requests):
    def reward_all():
        for choice in choices:
            client.reward_later(requests[0]["bandit"], choice.decision_id, 1)
        return client.flush(60)

    choices = await done(client.choose_batch(requests))
    return [
        await cost(CALLS, 1, partial(client.choose, **requests[0])),
        await cost(CALLS, 1, partial(post, "/choose", requests[0])),
        await cost(1, BATCH, partial(client.choose_batch, requests)),
        await cost(1, BATCH, partial(post, "/choose/batch", {"requests": requests})),
        await cost(1, BATCH, reward_all),
    ]


async def measure(service, shape, rounds):
    """For each client, the median over the rounds of what `python_round` gives."""

    def blocking_post(route, body):
        response = pool.request("POST", route, json=body)
        assert response.status == 200
        return response.json()

    async def awaited_post(route, body):
        async with session.post(route, json=body, raise_for_status=True) as response:
            return await response.json()

    bandit, headers = service.create(shape.ids(), policy="thompson"), {"X-API-Key": service.key}
    requests, found = [{"bandit": bandit, **each} for each in shape.requests(BATCH)], {}
    pool = urllib3.connection_from_url(service.url, headers=headers)
    async with aiohttp.ClientSession(service.url, headers=headers) as session:
        for name, kind, post in ("Python", Client, blocking_post), ("asyncio", AsyncClient, awaited_post):
            client = kind(service.url, service.key, timeout=60)
            found[name] = [await python_round(client, post, requests) for _ in range(rounds)]
            await done(client.close())
    script = shutil.copy(Path(__file__).with_name("cost.js"), node_app())
    job = {"url": service.url, "key": service.key, "requests": requests, "calls": CALLS, "rounds": rounds}
    found["Node"] = json.loads(run("node", script, input=json.dumps(job), cwd=node_app()))
    assert service.stats(bandit)["total_reward"] == len(found) * rounds * BATCH
    service.call("DELETE", f"/bandits/{bandit}")
    return {name: np.median(each, axis=0) for name, each in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, rows = parser.parse_args().rounds, []
    for store, server in ("SQLite", nullcontext), ("Redis", RedisServer):
        with server() as redis, Service(redis_url=redis and redis.url) as service:
            for title, shape in INPUTS.items():
                for name, costs in asyncio.run(measure(service, SHAPES[shape], rounds)).items():
                    one, bare, batch, bare_batch, later = costs
                    figures = one[0], *(one / bare), batch[0], *(batch / bare_batch), later[0]
                    rows.append([name, title, store, *np.round(figures, 2).tolist()])
    ratios = ["x bare", "x bare, by the clock"]
    columns = ["client", "input", "store", "choose", *ratios, "in a batch", *ratios, "reward_later"]
    print_table(columns, sorted(rows, key=lambda row: row[0]), "The caller's CPU microseconds for each item")


if __name__ == "__main__":
    main()
