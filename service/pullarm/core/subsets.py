"""Action sets that are some of a larger one's arms, as when each request lists its candidates."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import TypeVar

import numpy as np

from pullarm.core.events import ActionSet
from pullarm.numerics.arrays import Ints

T = TypeVar("T")
_Columns = tuple[tuple[str, ...], tuple[bytes, ...], tuple[float, ...]]


class Subset(ActionSet, frozen=True, kw_only=True):
    """It knows its place in the whole, so it is quick to ask about and to store. Only workers have them."""

    whole: ActionSet
    positions: bytes
    """As little-endian 16-bit integers."""


def subset_of(whole: ActionSet, positions: Sequence[int]) -> Subset:
    packed = struct.pack(f"<{len(positions)}H", *positions)
    return Subset(*_columns(whole, positions), True, whole=whole, positions=packed)


def spelled_out(whole: ActionSet, positions: bytes) -> ActionSet:
    """A subset as a plain action set."""
    return ActionSet(*_columns(whole, struct.unpack(f"<{len(positions) // 2}H", positions)), True)


def all_positions(subsets: Sequence[Subset]) -> Ints:
    return np.frombuffer(b"".join([each.positions for each in subsets]), "<u2").astype(np.int64)


def siblings(action_sets: Sequence[ActionSet]) -> tuple[list[list[Subset]], list[ActionSet]]:
    """Groups of subsets that have the same whole and about the same size, and the other action sets."""
    groups: defaultdict[object, list[Subset]] = defaultdict(list)
    others = []
    for each in action_sets:
        if type(each) is Subset:
            groups[each.whole, len(each.ids).bit_length()].append(each)
        else:
            others.append(each)
    others += [group[0] for group in groups.values() if len(group) == 1]
    return [group for group in groups.values() if len(group) > 1], others


def pick(column: Sequence[T], positions: Sequence[int]) -> tuple[T, ...]:
    """Some of a column of an action set. An empty column stays empty."""
    # With a single position, itemgetter would give an item and not a tuple.
    return itemgetter(*positions, 0)(column)[:-1] if column else ()


def _columns(whole: ActionSet, positions: Sequence[int]) -> _Columns:
    features, values = pick(whole.features, positions), pick(whole.values, positions)
    return (
        pick(whole.ids, positions),
        features if any(features) else (),
        values if values.count(1.0) < len(values) else (),
    )
