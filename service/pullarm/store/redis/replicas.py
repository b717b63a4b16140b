"""Holds a reply back until replicas have the write, so that a failover loses nothing that was acknowledged.

Unless the URL sets `wait_replicas`, a master is asked whether it has a replica, and one is waited for if so.
"""

import asyncio
import logging
import time
from dataclasses import dataclass

from hiredis import ReplyError

from pullarm.store.base import StoreUnavailable
from pullarm.store.redis import scripts
from pullarm.store.redis.encoding import parse_info
from pullarm.store.redis.link import Link, LinkLost
from pullarm.store.redis.url import Address, Target

ASK_SECONDS = 1.0
GRACE_SECONDS = 10.0
"""How long writes fail after a master's last replica has gone, since a failover to it may be under way."""
MAX_LAG_SECONDS = 2
"""A replica reports to its master every second. One that has been silent for longer has gone."""
log = logging.getLogger(__name__)


@dataclass
class _Master:
    wanted: int
    ask_at: float
    history: str = ""
    """Its replication id, which changes when another server takes its place."""
    alone_since: float | None = None


class Replicas:
    def __init__(self, target: Target) -> None:
        self._fixed = target.wait_replicas
        self._wait_ms = round(target.timeout * 500)
        self._masters: dict[Address, _Master] = {}
        self._unsent: dict[Link, asyncio.Task[None]] = {}

    def confirmation(self, link: Link, witness: bytes) -> asyncio.Future[None] | None:
        """What to await, if anything. `witness` is the key of any hash on that master."""
        master = self._masters.get(link.address)
        if master is None:
            ask_at = 0.0 if self._fixed is None else float("inf")
            master = self._masters[link.address] = _Master(self._fixed or 0, ask_at)
        if not master.wanted and time.monotonic() < master.ask_at:
            return None
        # Replies that arrive together share one WAIT, which holds up all that is behind it on the link.
        if link not in self._unsent:
            self._unsent[link] = asyncio.create_task(self._confirm(link, master, witness))
        return asyncio.shield(self._unsent[link])

    async def _confirm(self, link: Link, master: _Master, witness: bytes) -> None:
        del self._unsent[link]
        if time.monotonic() >= master.ask_at:
            await _count_replicas(link, master)
        if not (wanted := master.wanted):
            return
        # WAIT covers only this connection's writes, but a reply can rest on another's: a duplicate does.
        touched, copies = await asyncio.gather(
            link.send(scripts.with_source(scripts.TOUCH.command([witness]))),
            link.send(("WAIT", wanted, self._wait_ms)),
        )
        if self._fixed is None and str(copies).startswith(("NOPERM", "ERR unknown command")):
            log.warning("%s refuses WAIT, so a failover can lose acknowledged writes", link.where)
            master.wanted, master.ask_at = 0, float("inf")
            return
        for reply in (touched, copies):
            if isinstance(reply, ReplyError):
                raise LinkLost(f"Redis refused: {reply}")
        if copies < wanted:
            problem = f"has {copies} of the {wanted} replicas that must confirm a write (see wait_replicas)"
            # Each WAIT queued behind this one would take as long to fail.
            link.close(problem, StoreUnavailable)
            raise StoreUnavailable(f"{link.where} {problem}")


async def _count_replicas(link: Link, master: _Master) -> None:
    reply = await link.send(("INFO", "replication"))
    info = {} if isinstance(reply, ReplyError) else parse_info(reply)
    now, history = time.monotonic(), info.get("master_replid", "")
    replicas = (info.get(f"slave{number}", "") for number in range(int(info.get("connected_slaves", 0))))
    if info.get("role", "master") != "master":
        raise LinkLost(f"{link.where} is no longer the master")
    if any(map(_is_in_step, replicas)):
        master.wanted, master.alone_since = 1, None
    elif history != master.history:
        master.wanted, master.alone_since = 0, None
    elif master.wanted:
        master.alone_since = master.alone_since or now
        if now - master.alone_since >= GRACE_SECONDS:
            log.warning("%s has lost its replicas, so writes go on without waiting for one", link.where)
            master.wanted, master.alone_since = 0, None
    master.history = history
    # A backlog shows that a replica has been here or is joining. It may be promoted as soon as it is in
    # step, as in a rolling restart, so until then every write asks.
    expects_replica = not master.wanted and info.get("repl_backlog_active") == "1"
    master.ask_at = now if expects_replica else now + ASK_SECONDS


def _is_in_step(replica: str) -> bool:
    """From a line such as `ip=10.0.0.2,port=6379,state=online,offset=98,lag=0`."""
    fields = dict(field.partition("=")[::2] for field in replica.split(","))
    return fields.get("state") == "online" and int(fields.get("lag", 0)) <= MAX_LAG_SECONDS
