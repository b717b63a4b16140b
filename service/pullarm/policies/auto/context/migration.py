"""Carries what stored format 1 knew of contexts into a sample.

Format 1 kept a regression's sums and weights. They become made-up rows like the real ones, each with the
reward that the old weights predict, and the model is fitted to those.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from pullarm.numerics.arrays import Arrays, Floats
from pullarm.numerics.features import Features, pack
from pullarm.policies.auto import rewards
from pullarm.policies.auto.context import learning
from pullarm.policies.auto.context.arm_features import ArmFeatures
from pullarm.policies.auto.context.sample import ROW, Sample
from pullarm.policies.features.encoder import HASHED, Encoder, sources
from pullarm.policies.features.migration import migrate_encoders
from pullarm.policies.features.tokens import field_of, is_category, value_of
from pullarm.policies.memory import Memory

_CONTEXTS, _ROWS = 2048, 6000
_USEFUL = 1.1
"""The old model proves that contexts matter if it expects this much more than the best single arm earns."""
_LEAST_SHARE, _FIRST_DECISIONS = 0.01, 30
"""Every arm is taken to have had this share of an even split everywhere, after so many even decisions."""


def carry_context(memory: Memory, old: Arrays) -> None:
    (arms,) = old["auto.issued"][:, 0, 0].nonzero()
    scale = rewards.scale(memory)
    if not len(arms) or scale is None:
        return
    rng, source = np.random.default_rng(0), Memory(memory.silence).restore(old.dump())
    grams = old["auto.reported" if memory.silence is None else "auto.issued"][arms]
    contexts, features = Encoder(source, "auto.context", True), Encoder(source, "auto.arm", True)
    columns = old.notes["auto.columns"]
    first = 1 + (columns["components"] or contexts.vector) + contexts.numeric - contexts.vector
    shares = grams[:, 0, first : first + len(contexts.keys) - contexts.numeric].sum(0) / (
        grams[:, 0, 0].sum() + 1e-9
    )
    readings = _made_up(source, "auto.context", shares, rng)
    described = _made_up(source, "auto.arm", np.full(len(features.keys) - features.numeric, 0.5), rng)
    varying = sources(features.keys, columns["varying"])
    x = _old_columns(old, contexts, contexts.scale(readings), features.scale(described)[:, varying])

    # Regressing "this arm was chosen" on the columns says where each arm was tried.
    total = grams.sum(axis=0)
    tried = np.linalg.solve(total + (1 + 1e-4 * total[0, 0]) * np.eye(len(total)), grams[:, 0].T).T
    places = np.arange(len(arms)).repeat(max(_ROWS // len(arms), 4))
    drawn = rng.integers(_CONTEXTS, size=len(places))
    least = _LEAST_SHARE / len(arms) + _FIRST_DECISIONS / (total[0, 0] + 1)
    weights = np.maximum(np.vecdot(x[drawn], tried[places]), least)
    weights *= (grams[:, 0, 0] / np.bincount(places, weights))[places]
    pivot, evidence = rewards.pivot(memory), memory.evidence
    top = float(min(evidence.squares.sum() / (evidence.total.sum() + 1e-300), 1.0))
    top = max(top, float((evidence.mean + np.sqrt(evidence.variance)).max(initial=0.0).clip(max=1.0)))
    predicted = np.vecdot(x[drawn], old["auto.weights"][arms[places], 0]).clip(pivot - scale.base, top)

    memory.notes["auto.context"] = source.notes["auto.context"]
    memory.put("auto.context.scales", source.shared("auto.context.scales"))
    migrate_encoders(memory)
    rows = np.zeros(len(places), ROW)
    rows["arm"], rows["context"], rows["merged"] = arms[places], range(len(rows)), True
    if features.keys:
        own = old["auto.arm_readings"][arms[places]]
        own[:, varying] = described[drawn][:, varying]
        rows["arm_features"] = ArmFeatures(memory).add([_packed(features, row) for row in own])
    order = rng.permutation(len(rows))
    Sample(memory).start_with(
        rows[order], weights[order], (weights * (predicted - pivot))[order], readings[drawn[order]]
    )
    memory.shared("auto.wealth")[()] = old.notes.get("auto.wealth", 0.0)
    state = learning.state_of(memory)
    state.update(top=top, outcomes=round(weights.sum()))
    # Rows that were chosen well hide what the context does, so the screening is not asked.
    rates = x[:256] @ old["auto.weights"][arms, 0].T - (pivot - scale.base)
    state.update(due=-math.inf, proven=bool(rates.max(axis=1).mean() > _USEFUL * rates.mean(axis=0).max()))
    learning.end_step(memory, scale)


def _made_up(source: Memory, name: str, shares: Floats, rng: np.random.Generator) -> Floats:
    """Readings with numbers from the encoder's sample, and other columns set with these probabilities."""
    scales = source.shared(f"{name}.scales", (0, 4))
    places = rng.random((_CONTEXTS, 1)) * np.minimum(scales[:, 0], scales.shape[1] - 3)
    numbers = scales[np.arange(len(scales)), 3 + places.astype(np.int64)]
    return np.hstack([numbers, rng.random((_CONTEXTS, len(shares))) < shares])


def _packed(encoder: Encoder, readings: Floats) -> Features:
    """Features that give these readings. Format 1 kept names and values as they were sent."""
    if encoder.vector:
        return pack(np.nan_to_num(readings[: encoder.vector]).tolist())
    tree: dict[str, Any] = {}
    for key, reading in zip(encoder.keys, readings.tolist(), strict=True):
        if key[0] == "n" and is_category(key) and reading:
            tree.setdefault(field_of(key[1:]), []).append(value_of(key))
        elif key[0] == "n" and not is_category(key) and not math.isnan(reading):
            tree[key[1:]] = reading
    return pack(tree)


def _old_columns(old: Arrays, encoder: Encoder, context: Floats, own: Floats) -> Floats:
    """Format 1's columns: a 1, the context, waves, bends, varying arm features, and their products."""
    columns, keys, groups, numbers = old.notes["auto.columns"], encoder.keys, encoder.groups, encoder.numeric
    if count := columns["components"]:
        vector = encoder.vector
        context = np.hstack([context[:, :vector] @ old["auto.components"][:count].T, context[:, vector:]])
        keys = [f"c{columns['sample']}/{at}" for at in range(count)] + keys[vector:]
        numbers += count - vector
    spare = columns["room"] - len(keys) - own.shape[1]
    crossed = min(len(keys), min(spare, 96) // own.shape[1]) if own.shape[1] else 0
    products = (own[:, :, None] * context[:, None, :crossed]).reshape(len(own), -1)
    spare -= products.shape[1]
    bent = context[:, : numbers if numbers <= min(spare, 16) else 0]
    if own.shape[1] <= min(spare - bent.shape[1], 16):
        bent = np.hstack([bent, own])
    fields = len(set(groups) - {HASHED}) - len(groups) + len(keys)
    count = min(spare - bent.shape[1], 48) if numbers or fields > 1 else 0
    normals = [
        [
            NormalDist().inv_cdf(((xxh3_64_intdigest(key.encode(), seed) >> 32) + 0.5) / 2**32)
            for seed in range(count)
        ]
        for key in keys
    ]
    frequencies = (
        np.array(normals).reshape(len(keys), count) * 1.5 / 2 ** (round(math.log2(max(fields, 1))) / 2)
    )
    frequencies[[key.startswith(HASHED) for key in keys]] = 0.0
    waves = np.cos(context @ frequencies + 2.4 * np.arange(count))
    return np.hstack([np.ones((len(own), 1)), context, waves, np.sqrt(bent * bent + 0.25) - 1, own, products])
