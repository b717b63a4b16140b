"""The latest fit, as both the learner and the workers use it: from contexts and arms to rates."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pullarm.numerics.arrays import Ints
from pullarm.numerics.features import Features
from pullarm.policies.auto.context.basis import NOTHING, Basis, Singles
from pullarm.policies.features.encoder import Encoder
from pullarm.policies.memory import Memory

_CACHED_FITS, _CACHED_ARMS = 8, 16_384


class Fit(NamedTuple):
    """`logistic` names the terms. Tables have a row for each arm in the sample, then one for any other."""

    weights: Singles
    """Times the basis's columns, they give the arms' scores. If one arm is right, those are probabilities."""
    spreads: Singles
    """Each arm's variance along the axes. If one arm is right, the landmarks at which it was tried."""
    axes: Singles = NOTHING
    shared: Singles = NOTHING
    """The common weights, and then the rivals'."""
    coefficients: Singles = NOTHING
    """From an arm's encoded features, and a 1, to what they add to its weights."""

    @property
    def one_right(self) -> bool:
        return not self.axes.size

    def baseline(self, columns: Singles) -> Singles:
        """For each row, what is added to every arm's score to give its log odds."""
        shared: Singles = columns.dot(self.shared.T)
        if len(self.shared) == 1:
            return shared
        return shared[:, :1] - softmax(shared[:, 1:], axis=1)[1][:, None]

    def rates(self, columns: Singles, scores: Singles) -> Singles:
        return np.clip(scores, 0.0, 1.0) if self.one_right else sigmoid(scores + self.baseline(columns))


_ARRAYS = [f"auto.fit.{name}" for name in (*Basis._fields, *Fit._fields)]


class Predictor:
    """A view of a learner's memory or of a serving memory."""

    def __init__(self, memory: Memory) -> None:
        arrays = [memory[name] for name in _ARRAYS]
        self.basis, self.fit = Basis(*arrays[: len(Basis._fields)]), Fit(*arrays[len(Basis._fields) :])
        self._memory, self._digest = memory, xxh3_64_intdigest(self.fit.coefficients.tobytes())

    @classmethod
    def of(cls, memory: Memory) -> "Predictor":
        if "auto.fit" not in memory.cache:
            memory.cache["auto.fit"] = cls(memory.for_cache())
        predictor: Predictor = memory.cache["auto.fit"]
        return predictor

    @classmethod
    def store(cls, memory: Memory, served: Ints, basis: Basis, fit: Fit) -> None:
        cls.discard(memory)
        for name, array in zip(_ARRAYS, (*basis, *fit), strict=True):
            memory.put(name, np.ascontiguousarray(array, np.float32))
        memory.per_arm("auto.fit.places", dtype=np.int32)[served] = 1 + np.arange(len(served))

    @classmethod
    def discard(cls, memory: Memory) -> None:
        memory.cache.pop("auto.fit", None)
        memory.notes.pop("auto.model", None)
        for name in (*_ARRAYS, "auto.fit.places"):
            if name in memory:
                memory.pop(name)

    def copy_to(self, serving: Memory) -> None:
        for name in _ARRAYS:
            serving.put(name, self._memory[name])
        serving.put("auto.fit.places", self._memory["auto.fit.places"].copy(), per_arm=True)
        Encoder.of(self._memory, "auto.context").copy_to(serving)
        if self.fit.coefficients.size:
            Encoder.of(self._memory, "auto.arm").copy_to(serving)

    def places(self, arms: NDArray[Any]) -> Ints:
        """The arms' rows in the fit's tables."""
        return np.asarray(self._memory["auto.fit.places"][arms] - 1)

    def columns(self, contexts: Sequence[Features]) -> Singles:
        encoder = Encoder.of(self._memory, "auto.context")
        # Numbers are scaled quicker one by one in a few rows, and as a table in many.
        table = encoder.encode(contexts) if len(contexts) < 8 else encoder.scale(encoder.read(contexts))
        return self.basis.columns(table.astype(np.float32))

    def weights(self, arms: Ints, features: Sequence[Features]) -> Singles:
        """A row for each arm, given these features."""
        weights, coefficients = self.fit.weights[self.places(arms)], self.fit.coefficients
        if coefficients.size:
            known = _offsets_by_features(self._digest)
            if len(known) > _CACHED_ARMS:
                known.clear()
            if missing := list(set(features).difference(known)):
                table = Encoder.of(self._memory, "auto.arm").encode(missing)
                offsets = (table @ coefficients[:-1] + coefficients[-1]).astype(np.float32)
                known.update(zip(missing, map(bytes, offsets), strict=True))
            weights += np.frombuffer(b"".join(map(known.__getitem__, features)), np.float32).reshape(
                weights.shape
            )
        return weights


@lru_cache(_CACHED_FITS)
def _offsets_by_features(digest: int) -> dict[Features, bytes]:
    """Encoding an embedding is slow, and one fit outlives many serving memories."""
    return {}


def sigmoid(log_odds: Singles) -> Singles:
    """The bounds keep a rate clear of 0 and 1 in single precision."""
    return np.asarray(1 / (1 + np.exp(-np.minimum(np.maximum(log_odds, -20), 14))))


def softmax(scores: Singles, axis: int) -> tuple[Singles, Singles]:
    """The shares, and the log of the sum of the exponentials."""
    top = scores.max(axis, keepdims=True)
    shares = np.exp(np.maximum(scores - top, -30))
    totals = shares.sum(axis, keepdims=True)
    return shares / totals, (top + np.log(totals)).squeeze(axis)
