"""A policy's state: the evidence that every policy gets, and arrays of its own."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import msgspec
import numpy as np

from pullarm.numerics.arrays import Arrays, Floats, Ints, StoredArrays
from pullarm.policies.inputs import Evidence

T = TypeVar("T")


class _Packed(msgspec.Struct, array_like=True):
    arrays: StoredArrays
    evidence: bytes
    origin: float
    silence: float | None
    now: int
    winner: int | None


_decoder = msgspec.msgpack.Decoder(_Packed)


class Memory(Arrays):
    """`dump` gives the policy's own arrays, for a checkpoint. `pack` gives all that a worker needs."""

    def __init__(self, silence: float | None) -> None:
        super().__init__()
        self.silence = silence
        """The scaled default reward, or None when silence is ignored."""
        self.evidence = _evidence(np.zeros((6, 0)), 0.0)
        self.now = 0
        """The time at which the evidence was weighed, in milliseconds."""
        self.winner: int | None = None
        """The arm that the report names, or -1. None offline, where there is no report."""
        self.cache: dict[Hashable, Any] = {}
        """Never stored, and emptied when arms are forgotten. The policy keeps it current and bounded."""
        self.earlier: dict[Hashable, Any] = {}
        """Like `cache`, but shared with copies. So the policy checks that an entry still holds before use."""
        self._derived: dict[Hashable, Any] = {}

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computes a value once for each state of the evidence and the parameters."""
        if key not in self._derived:
            self._derived[key] = compute()
        return cast(T, self._derived[key])

    def for_cache(self) -> "Memory":
        """For what `cache` holds to refer back by. A cycle would keep large arrays alive for long."""
        return cast(Memory, weakref.proxy(self))

    def update(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.rows = len(evidence.count)
        self._derived.clear()

    def grow(self, rows: int) -> None:
        """Makes room for this many arms. The new ones look like arms that were never tried."""
        if rows > self.rows:
            table = np.zeros((6, rows))
            table[:, : self.rows] = self._evidence_table()
            self.update(_evidence(table, self.evidence.origin))

    def forget(self, arms: Ints) -> None:
        super().forget(arms)
        self.cache.clear()
        self.earlier.clear()

    def copy(self) -> "Memory":
        stored = self.dump()
        stored.notes = msgspec.msgpack.decode(msgspec.msgpack.encode(self.notes))
        memory = self.evidence_only().restore(stored)
        memory.earlier = self.earlier
        return memory

    def evidence_only(self) -> "Memory":
        """A memory with this one's evidence and none of its arrays, from which to build a serving memory."""
        memory = Memory(self.silence)
        memory.update(self.evidence)
        memory.now, memory.winner = self.now, self.winner
        return memory

    def pack(self) -> bytes:
        evidence = self._evidence_table().tobytes()
        packed = _Packed(self.dump(), evidence, self.evidence.origin, self.silence, self.now, self.winner)
        return msgspec.msgpack.encode(packed)

    @staticmethod
    def unpack(data: bytes) -> "Memory":
        packed = _decoder.decode(data)
        memory = Memory(packed.silence).restore(packed.arrays)
        memory.update(_evidence(np.frombuffer(packed.evidence, "<f8").reshape(6, -1).copy(), packed.origin))
        memory.now, memory.winner = packed.now, packed.winner
        return memory

    def _evidence_table(self) -> Floats:
        known = self.evidence
        origin_squares = known.squares if known.origin_squares is None else known.origin_squares
        sums = [known.issued, known.reported, known.count, known.total, known.squares, origin_squares]
        return np.array(sums, "<f8")


def _evidence(table: Floats, origin: float) -> Evidence:
    issued, reported, count, total, squares, origin_squares = table
    return Evidence(issued, reported, count, total, squares, origin, origin_squares)
