"""Operations on leases, timers and summaries, each inside a transaction.

These follow the same steps as redis/lua/sync.lua and finish.lua.
"""

from collections.abc import Mapping, Sequence
from sqlite3 import Connection

from pullarm.store.base import Finished, Work
from pullarm.store.rules import LEARNER_MEMORY_MS, STEP_ENTRIES, WEIGHT_MS
from pullarm.store.sqlite.database import clock

HEARTBEAT_MS = 1000
"""An idle learner writes its heartbeat no more often than this, unless its lease is very short."""

_GIVE_UP = "UPDATE leases SET holder = NULL, inbox = 0, timer = coalesce(due, timer)"
_SOONER = "timer = min(coalesce(timer, :at), :at)"


def idle_sync(db: Connection, learner: str, limit: int, lease_ms: int) -> Work | None:
    """The answer to a sync with nothing written, if it can be given without the write lock."""
    now = clock()
    values = {
        "me": learner,
        "now": now,
        "limit": limit,
        "fresh": now + lease_ms - min(HEARTBEAT_MS, lease_ms // 2),
    }
    is_idle, holds_any = db.execute(
        """SELECT EXISTS (SELECT 1 FROM learners WHERE learner = :me AND alive_until >= :fresh)
            AND NOT EXISTS (SELECT 1 FROM learners WHERE alive_until < :now)
            AND NOT EXISTS (SELECT 1 FROM leases WHERE holder = :me AND inbox = 1)
            AND NOT EXISTS (SELECT 1 FROM lost_leases WHERE learner = :me)
            AND NOT (:limit AND EXISTS (SELECT 1 FROM leases WHERE timer <= :now)),
        EXISTS (SELECT 1 FROM leases WHERE holder = :me)""",
        values,
    ).fetchone()
    return Work([], [], bool(holds_any), []) if is_idle else None


def sync(
    db: Connection, learner: str, written: Mapping[str, int], limit: int, lease_ms: int, repeat: bool
) -> Work:
    """With `repeat`, the learner is also given all that it holds and has not finished."""
    now = clock()
    db.execute("REPLACE INTO learners VALUES (?, ?)", (learner, now + lease_ms))
    _free_the_dead(db, now)
    shared = [name for name, weight in written.items() if _note_write(db, learner, name, weight, now)]
    waiting = "due IS NOT NULL" if repeat else "inbox = 1"
    names = _column(db, f"SELECT name FROM leases WHERE holder = ? AND {waiting}", learner)
    db.execute(f"UPDATE leases SET inbox = 0, timer = NULL WHERE holder = ? AND {waiting}", (learner,))
    names += _fire_timers(db, learner, limit, now)
    query = "SELECT name FROM lost_leases WHERE learner = ?1 EXCEPT SELECT name FROM leases JOIN lost_leases"
    lost = _column(db, f"{query} USING (name) WHERE learner = ?1 AND +holder = ?1", learner)
    db.execute("DELETE FROM lost_leases WHERE learner = ?", (learner,))
    held = _column(db, "SELECT name FROM leases WHERE holder = ? LIMIT 1", learner)
    return Work(names, lost, bool(held), shared)


def finish(db: Connection, learner: str, done: Sequence[Finished]) -> None:
    now = clock()
    for name, summary, delay_ms, release in done:
        if summary is not None:
            db.execute("REPLACE INTO summaries SELECT name, ? FROM leases WHERE name = ?", (summary, name))
        values = {"name": name, "me": learner, "now": now, "at": now + delay_ms}
        mine = "WHERE name = :name AND holder = :me"
        if not db.execute(f"UPDATE leases SET due = NULL, {_SOONER} {mine} AND NOT inbox", values).rowcount:
            db.execute(f"UPDATE leases SET due = :now {mine}", values)
        if release:
            db.execute(f"{_GIVE_UP} {mine}", values)


def resign(db: Connection, learner: str) -> None:
    db.execute(f"{_GIVE_UP} WHERE holder = ?", (learner,))
    for table in ("learners", "lost_leases"):
        db.execute(f"DELETE FROM {table} WHERE learner = ?", (learner,))


def schedule(db: Connection, names: Sequence[str], delay_ms: int) -> None:
    at = clock() + delay_ms
    db.executemany(f"UPDATE leases SET {_SOONER} WHERE name = :name", [{"name": n, "at": at} for n in names])


def summaries(db: Connection) -> tuple[dict[str, bytes], dict[str, int]]:
    query = "SELECT name, ?1 - coalesce(due, timer) FROM leases WHERE coalesce(due, timer) <= ?1"
    return dict(db.execute("SELECT name, summary FROM summaries")), dict(db.execute(query, (clock(),)))


def summaries_of(db: Connection, names: Sequence[str]) -> dict[str, bytes]:
    query = "SELECT name, summary FROM summaries WHERE name = ?"
    return dict(row for name in names for row in db.execute(query, (name,)))


def tell_holder_it_lost(db: Connection, name: str) -> None:
    db.execute(
        "REPLACE INTO lost_leases SELECT holder, name FROM leases WHERE name = ? AND holder NOT NULL", (name,)
    )


def _free_the_dead(db: Connection, now: int) -> None:
    for dead in _column(db, "SELECT learner FROM learners WHERE alive_until < ?", now):
        if db.execute(
            "REPLACE INTO lost_leases SELECT holder, name FROM leases WHERE holder = ?", (dead,)
        ).rowcount:
            db.execute(f"{_GIVE_UP} WHERE holder = ?", (dead,))
            # It may only be paused, so what it has lost is remembered for a while.
            db.execute("REPLACE INTO learners VALUES (?, ?)", (dead, now + LEARNER_MEMORY_MS))
        else:
            resign(db, dead)


def _note_write(db: Connection, learner: str, name: str, weight: int, now: int) -> bool:
    """Returns whether the bandit is now the learner's, and is `shared`."""
    query = "SELECT inbox, holder, weight, weighed_at FROM leases WHERE name = ?"
    if (row := db.execute(query, (name,)).fetchone()) is None:
        return False
    inbox, *lease = row
    holder, its_weight, weighed_at = lease
    is_shared = False
    if holder in (None, learner) or weight > 2 * (0 if now - weighed_at > WEIGHT_MS else its_weight):
        if holder != learner:
            tell_holder_it_lost(db, name)
        lease, is_shared = [learner, weight, now], bool(inbox) or holder not in (None, learner)
    db.execute(
        "UPDATE leases SET holder = ?, weight = ?, weighed_at = ?, inbox = 1, due = coalesce(due, ?)"
        " WHERE name = ?",
        (*lease, now, name),
    )
    return is_shared


def _fire_timers(db: Connection, learner: str, limit: int, now: int) -> list[str]:
    """Other learners' timers go to their inboxes, so that no call has to step over them again."""
    names: list[str] = []
    passed_on = 0
    while len(names) < limit and passed_on < STEP_ENTRIES:
        query = "SELECT name, holder, weight FROM leases WHERE timer <= ? ORDER BY timer, name LIMIT 1"
        fired = db.execute(query, (now,)).fetchone()
        if fired is None:
            break
        name, holder, weight = fired
        is_mine = holder in (None, learner)
        db.execute(
            "UPDATE leases SET holder = ?, weight = ?, inbox = ?, due = min(coalesce(due, timer), timer),"
            " timer = NULL WHERE name = ?",
            (holder or learner, weight if holder else 0, not is_mine, name),
        )
        if is_mine:
            names.append(name)
        else:
            passed_on += 1
    return names


def _column(db: Connection, query: str, value: str | int) -> list[str]:
    return [found for (found,) in db.execute(query, (value,))]
