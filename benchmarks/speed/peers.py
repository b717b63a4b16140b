"""The peers: a bandit library called in process from an ordinary FastAPI route, storing nothing.

Run as a module, it serves one of them, or a bare ASGI app, on the same uvicorn settings as pullarm.
"""

import itertools
import random
import sys
import time

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel

from pullarm.api.protocol import LeanProtocol
from tests.support.service import ADMIN_KEY

ARMS = [f"arm{number}" for number in range(20)]


class VowpalWabbit:
    def __init__(self):
        from vowpalwabbit import Workspace

        self._model = Workspace(f"--cb_explore {len(ARMS)} --quiet")
        self._ids, self._open = itertools.count(), {}

    def choose(self, context):
        features = "| " + " ".join([f"{at}:{value}" for at, value in enumerate(context or ())])
        chances = self._model.predict(features)
        (arm,) = random.choices(range(len(ARMS)), chances)
        decision = next(self._ids)
        self._open[decision % 100_000] = arm, chances[arm], features
        return str(decision), ARMS[arm], chances[arm]

    def reward(self, decision, reward):
        arm, chance, features = self._open.pop(int(decision) % 100_000)
        self._model.learn(f"{arm + 1}:{-reward}:{chance} {features}")


class Gittins:
    def __init__(self):
        import gittins

        self._tool, self._state = gittins, gittins.create(bits=14, horizon=3600)
        self._candidates = [(arm, {}) for arm in ARMS]
        self._names = [f"x{at}" for at in range(512)]

    def choose(self, context):
        features = dict(zip(self._names, context or (), strict=False))
        record = self._tool.decide(self._state, features, self._candidates, time.time(), "bench")
        return record.decision_id, ARMS[record.chosen], record.propensity

    def reward(self, decision, reward):
        self._tool.learn(self._state, decision, reward, time.time())


PEERS = {"Vowpal Wabbit": VowpalWabbit, "gittins": Gittins}
CEILING = "bare ASGI"


class Choose(BaseModel):
    bandit: str
    context: list[float] | None = None


class Reward(BaseModel):
    bandit: str
    decision_id: str
    reward: float


def in_fastapi(peer):
    """As quick as FastAPI gets: async routes, no dependencies, no middleware."""
    app = FastAPI()

    def check_key(request):
        if request.headers.get("authorization") != f"Bearer {ADMIN_KEY}":
            raise HTTPException(401)

    @app.post("/choose")
    async def choose(body: Choose, request: Request) -> dict[str, str | float]:
        check_key(request)
        decision, arm, probability = peer.choose(body.context)
        return {"decision_id": decision, "arm": arm, "probability": probability}

    @app.post("/reward")
    async def reward(body: Reward, request: Request) -> dict[str, str]:
        check_key(request)
        peer.reward(body.decision_id, body.reward)
        return {"status": "recorded"}

    return app


async def bare(_scope, receive, send):
    await receive()
    body = b'{"arm":"arm0","probability":0.05}'
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]}
    )
    await send({"type": "http.response.body", "body": body})


if __name__ == "__main__":
    name, port = sys.argv[1:]
    uvicorn.run(
        bare if name == CEILING else in_fastapi(PEERS[name]()),
        port=int(port),
        http=LeanProtocol,
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=4096,
    )
