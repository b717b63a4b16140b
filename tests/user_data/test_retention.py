"""How long the log is kept, through a real service."""

import random

from tests.support.logs import log_of
from tests.support.redis_servers import RedisServer, wait_until
from tests.support.service import Service
from tests.support.stores import state_in


def test_packed_rows_keep_their_rewards_ids_and_cursors(service):
    name = service.create(reward_window_seconds=2)
    ids = []
    for n in range(130):
        choice = service.choose(name, context={"page": "front", "n": n})
        ids.append(choice["decision_id"])
        if n % 10 == 0:
            service.http.post("/reward", json={"bandit": name, "decision_id": ids[-1], "reward": 1})
    before, stats = log_of(service, name), service.stats(name)
    wait_until(lambda: state_in(service, name).packed >= 100, "packing")
    after = log_of(service, name)
    assert [(row["decision_id"], row["cursor"], row["context"]) for row in after] == [
        (row["decision_id"], row["cursor"], row["context"]) for row in before
    ]
    rewarded = [row["decision_id"] for row in after if row["reward"]]
    assert len(rewarded) == stats["rewarded_decisions"] > 0
    assert service.reward(name, rewarded[0]) == {"status": "duplicate"}
    assert service.reward(name, ids[1], status=410)["code"] == "decision_expired"
    assert (stats["log_complete_since"], service.stats(name)["log_incomplete"]) == (None, False)


def test_a_limit_in_bytes_is_honoured_and_reported(service):
    name = service.create(reward_window_seconds=1, retention_bytes=5000)
    for _ in range(60):
        service.choose(name)
    wait_until(lambda: 0 < len(log_of(service, name)) < 40, "the trimming")
    wait_until(lambda: service.metric("pullarm_log_incomplete", bandit=name) == 1, "the gauge")
    stats = service.stats(name)
    assert (stats["decisions"], stats["log_incomplete"], bool(stats["log_complete_since"])) == (
        60,
        True,
        True,
    )


def test_a_store_that_is_nearly_full_drops_the_oldest_closed_rows_of_any_bandit():
    with RedisServer() as redis, Service(redis_url=redis.url) as service:
        rng = random.Random(0)
        still_open = service.create(reward_window_seconds=3600, policy="split")
        old, new = (service.create(reward_window_seconds=1, policy="split") for _ in range(2))
        for name, batches in ((still_open, 2), (old, 30), (new, 10)):
            for _ in range(batches):
                service.batch(
                    "choose", name, [{"context": {"x": rng.randbytes(4000).hex()}} for _ in range(25)]
                )
        wait_until(lambda: state_in(service, old).packed >= 30, "packing")
        wait_until(lambda: state_in(service, new).packed >= 10, "packing")
        # Only rows behind a checkpoint can be dropped.
        wait_until(lambda: (at := state_in(service, old)).checkpoints["state"].seq == at.head.seq, "saving")
        assert not service.stats(old)["log_incomplete"]
        redis.command("CONFIG", "SET", "maxmemory", int(redis.command("INFO")["used_memory"] / 0.9))
        wait_until(lambda: "nearly full" in service.log, "room to be made")
        wait_until(lambda: service.metric("pullarm_log_incomplete", bandit=old) == 1, "the gauge")
        kept = [len(log_of(service, name)) for name in (still_open, old, new)]
        assert (kept[0], 0 < kept[1] < 750, kept[2]) == (50, True, 250)
        assert not service.choose(new).get("degraded")
