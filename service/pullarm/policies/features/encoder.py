"""Turns packed features into the rows of a matrix, whose columns follow the traffic."""

import math
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pullarm.numerics.arrays import Floats, Ints
from pullarm.numerics.features import Features, is_named, named, vector_length, vectors
from pullarm.policies.features.scaling import Scaler, scale_one, scattered
from pullarm.policies.features.tokens import field_of, flatten, hashed, is_category, tokens_of
from pullarm.policies.features.vocabulary import Vocabulary
from pullarm.policies.memory import Memory

HASHED = "h"
"""The group of the columns that are shared by all features without one of their own."""
ARM_MARKS = "arm_marks"
"""The array of the hashes of the features that each arm was last chosen with."""
_BUCKETS = 16
_STUDIED_IN_FULL = 512
_LEAST_STUDIED = 1 / 16
_MOST_BETWEEN_REVISIONS = 512


def sources(old: Sequence[str], new: Sequence[str]) -> Ints:
    """Where each of the new columns was among the old, or -1."""
    places = {key: place for place, key in enumerate(old)}
    return np.array([places.get(key, -1) for key in new], np.int64)


def realigned(table: NDArray[Any], old: Sequence[str], new: Sequence[str]) -> NDArray[Any]:
    """A table whose columns had the old keys, with zeros in those that it lacks."""
    return table if old == new else np.pad(table, ((0, 0), (0, 1)))[:, sources(old, new)]


class Encoder:
    """Columns, in order: the vector, named numbers, categories, whether a number is present, hash buckets.

    `keys` names them. It changes only in `study`, after which a model must move its statistics to match.
    """

    def __init__(self, memory: Memory, name: str, scale_vectors: bool) -> None:
        self._memory, self._name, self._scale_vectors = memory, name, scale_vectors
        blank = {"vector": 0, "numbers": [], "categories": [], "optional": [], "buckets": 0}
        progress = {"rows": 0, "studied": 0, "due": 0, "vocabulary": {}}
        self._state: dict[str, Any] = memory.notes.setdefault(name, blank | progress)
        self._vocabulary = Vocabulary(self._state["vocabulary"])
        self._scaler = Scaler(memory, f"{name}.scales")
        self._lay_out()

    @classmethod
    def of(cls, memory: Memory, name: str, *, scale_vectors: bool = True) -> Self:
        if name not in memory.cache:
            memory.cache[name] = cls(memory.for_cache(), name, scale_vectors)
        encoder: Self = memory.cache[name]
        return encoder

    def _lay_out(self) -> None:
        state = self._state
        self.vector: int = state["vector"]
        self.numeric = self.vector + len(state["numbers"])
        self._columns = {t: i for i, t in enumerate(state["numbers"] + state["categories"], self.vector)}
        presences = enumerate(state["optional"], self.vector + len(self._columns))
        self._presence = {self._columns[token]: column for column, token in presences}
        self.keys = [
            *(f"v{place}" for place in range(self.vector)),
            *(f"n{token}" for token in self._columns),
            *(f"p{token}" for token in state["optional"]),
            *(f"{HASHED}{bucket}/{state['buckets']}" for bucket in range(state["buckets"])),
        ]
        self.flags = slice(self.numeric, len(self.keys) - state["buckets"])
        """The columns that only hold 0 or 1."""
        self._scales = self._scaler.centres_and_spreads(self.vector)
        self._categories: dict[tuple[str, str], int] = {}
        self._numbers: dict[str, tuple[int, float, float]] = {}

    @property
    def groups(self) -> list[str]:
        """Names each column's feature: the values of one category share a name."""
        return [HASHED if key.startswith(HASHED) else field_of(key) for key in self.keys]

    def copy_to(self, serving: Memory) -> None:
        """Gives a serving memory the columns and their scales, without the samples of traffic."""
        serving.notes[self._name] = self._state | {"vocabulary": {}}
        self._scaler.copy_to(serving)

    def erase(self, contexts: Collection[Features]) -> None:
        """Removes their numbers from the sample. Names and categories are only kept as hashes."""
        self._lay_out()
        rows = [row for row in contexts if vector_length(row) in (0, self.vector)]
        if rows and self.numeric:
            self._scaler.erase(self.read(rows)[:, : self.numeric])

    def encode(self, rows: Sequence[Features]) -> Floats:
        """Scaled, with 0 for an absent number."""
        table = np.zeros((len(rows), len(self.keys)))
        if self.vector:
            self._read_vectors(rows, table, scaled=self._scale_vectors)
        if len(self.keys) > self.vector:
            self._read_named(rows, table, scaled=True)
        return table

    def read(self, rows: Sequence[Features]) -> Floats:
        """Numbers are as they were sent, and NaN where absent."""
        table = np.zeros((len(rows), len(self.keys)))
        table[:, : self.numeric] = np.nan
        if self.vector:
            self._read_vectors(rows, table, scaled=False)
        if len(self.keys) > self.vector:
            self._read_named(rows, table, scaled=False)
        return table

    def _read_vectors(self, rows: Sequence[Features], table: Floats, *, scaled: bool) -> None:
        # Vectors sort after other features, so this finds the usual case without a look at each row.
        usual = vector_length(min(rows, default=b""))
        places = slice(None) if usual else [at for at, row in enumerate(rows) if vector_length(row)]
        if places:
            numbers = vectors(rows if isinstance(places, slice) else [rows[at] for at in places])
            table[places, : self.vector] = self._scaler.scale(numbers) if scaled else numbers

    def _read_named(self, rows: Sequence[Features], table: Floats, *, scaled: bool) -> None:
        """Through a memoryview, a row's few cells cost far less than a numpy call."""
        cells: Any = table.data
        categories, numbers = self._categories, self._numbers
        for at, row in enumerate(rows):
            for field in named(row).items() if is_named(row) else ():
                kind = type(field[1])
                if kind is str and field in categories:
                    cells[at, categories[field]] = 1.0
                elif (kind is float or kind is int) and field[0] in numbers:
                    column, centre, spread = numbers[field[0]]
                    cells[at, column] = scale_one(field[1], centre, spread) if scaled else field[1]
                else:
                    self._read_field(*field, table[at].data, scaled=scaled)
        if buckets := self._state["buckets"]:
            np.tanh(table[:, -buckets:], out=table[:, -buckets:])

    def _read_field(self, name: str, value: Any, cells: Any, *, scaled: bool) -> None:
        """Any field. It notes the column of a plain string or number, so that the next is quick."""
        buckets = self._state["buckets"]
        for token, number in tokens_of({name: value}).items():
            column = self._columns.get(hashed(token))
            if column is None:
                if buckets:
                    sign, bucket = divmod(xxh3_64_intdigest(token.encode()) % (2 * buckets), buckets)
                    cells[len(cells) - buckets + bucket] += math.tanh(number) * (2 * sign - 1)
            elif column >= self.numeric:
                cells[column] = 1.0
                if type(value) is str:
                    self._categories[name, value] = column
            else:
                centre, spread = self._scales[column - self.vector]
                cells[column] = scale_one(number, centre, spread) if scaled else number
                if column in self._presence:
                    cells[self._presence[column]] = 1.0
                elif value is number:
                    self._numbers[name] = column, centre, spread

    def scale(self, table: NDArray[Any]) -> NDArray[Any]:
        """From what `read` gives to what `encode` gives, with vectors scaled."""
        scaled = table.copy()
        scaled[:, : self.numeric] = self._scaler.scale(table[:, : self.numeric])
        return scaled

    def observe(self, rows: Sequence[Features], room: int) -> None:
        self.study(self.pick(rows), room)

    def pick(self, rows: Sequence[Features]) -> list[Features]:
        """Those worth studying: all at first, then a falling share, and any that brings the first vector."""
        state, rows = self._state, list(filter(None, rows))
        ordinals = state["rows"] + np.arange(1, len(rows) + 1)
        state["rows"] += len(rows)
        chosen = scattered(ordinals) < np.maximum(_STUDIED_IN_FULL / ordinals, _LEAST_STUDIED)
        if not self.vector and vector_length(max(rows, default=b"")):
            chosen |= [bool(vector_length(row)) for row in rows]
        return [rows[at] for at in np.flatnonzero(chosen).tolist()]

    def study(self, studied: Sequence[Features], room: int) -> None:
        """Lets the columns and the scales follow these rows. Named features may take up `room` columns."""
        state = self._state
        vector = self.vector or vector_length(max(studied, default=b""))
        novel = False
        for row in filter(is_named, studied):
            novel |= self._vocabulary.count(map(hashed, flatten(row)), self._columns)
        state["studied"] += len(studied)
        due = studied and state["studied"] >= state["due"]
        revise = due or novel or vector != self.vector or room < len(self.keys) - self.vector
        if revise:
            self._revise(vector, room)
            state["due"] = state["studied"] + min(state["studied"] // 8, _MOST_BETWEEN_REVISIONS)
        if self.numeric > (0 if self._scale_vectors else self.vector):
            if studied:
                self._scaler.sample(self.read(studied)[:, : self.numeric])
            if revise or (studied and self._scaler.is_unsettled()):
                self._scaler.refit()
                self._lay_out()

    def _revise(self, vector: int, room: int) -> None:
        state, vocabulary = self._state, self._vocabulary
        deserving, others = vocabulary.choose(self._columns)
        optional = set(state["optional"])
        optional |= {t for t in deserving if not is_category(t) and vocabulary.is_sometimes_absent(t)}
        widths = np.cumsum([1 + (token in optional) for token in deserving])
        hashing = state["buckets"] or others or widths[-1:].sum() > room
        buckets = min(_BUCKETS, room // 4) if hashing else 0
        tokens = sorted(deserving[: np.searchsorted(widths, room - buckets, "right")])
        old = self.keys[: self.numeric]
        state.update(
            vector=vector,
            numbers=[token for token in tokens if not is_category(token)],
            categories=[token for token in tokens if is_category(token)],
            optional=[token for token in tokens if token in optional],
            buckets=buckets,
        )
        self._lay_out()
        if old != self.keys[: self.numeric]:
            self._scaler.rearrange(sources(old, self.keys[: self.numeric]))
            self._lay_out()


def marks_of(features: Sequence[Features]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, features), np.uint64, len(features))


def observe_arms(
    memory: Memory, encoder: Encoder, arms: Ints, features: Sequence[Features], room: int
) -> dict[int, Features]:
    """Studies an arm's features once, not once a decision, or the favourite would set every scale.

    Returns the latest features of the arms whose features changed.
    """
    marks = memory.per_arm(ARM_MARKS, dtype=np.uint64)
    fresh = []
    if any(features) or encoder.keys:
        for arm, row, mark in zip(arms.tolist(), features, marks_of(features), strict=True):
            if marks[arm] != mark:
                marks[arm] = mark
                fresh.append((arm, row))
    if fresh or room < len(encoder.keys) - encoder.vector:
        encoder.observe([row for _, row in fresh], room)
    return dict(fresh)
