"""The one place where arms are drawn, and where the probability that was used is recorded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from pullarm.core.distributions import Distributions, probabilities
from pullarm.core.events import POLICY, ActionSet, Decisions
from pullarm.core.queries import (
    MAX_CELLS,
    UNPACED,
    Block,
    Candidates,
    DrawRequest,
    Pacing,
    blocks,
    by_request,
)
from pullarm.core.serving import Model
from pullarm.numerics.arrays import Floats
from pullarm.numerics.features import NO_FEATURES, Features
from pullarm.policies.inputs import Query

T = TypeVar("T")
_ALL, _ONCE = np.ones(MAX_CELLS, bool), np.ones(2**12, np.int64)
_ALL.flags.writeable = _ONCE.flags.writeable = False


class Draw(Struct, gc=False):
    decisions: Decisions
    """In the order of the requests. One with a `count` has a row for each slot."""
    exact: list[Distributions]
    """End to end, the decisions' distributions at full precision."""

    def distribution(self, row: int) -> Floats:
        """The one that this decision was drawn from."""
        index = self.decisions.distribution[row]
        for some in self.exact:
            if index < len(some.edges) - 1:
                return some.row(index)
            index -= len(some.edges) - 1
        raise IndexError(row)


class _Table(Struct, gc=False):
    """The distribution for requests without a context, kept while the decisions in flight leave it true."""

    distributions: Distributions
    packed: list[bytes]
    limits: list[float]
    """For each column, the decisions in flight at which the table ends."""
    most_requests: float


def distributions(model: Model, requests: Sequence[DrawRequest], *, alone: bool = False) -> list[Floats]:
    """For each request, the probabilities that `draw` would use. Nothing is drawn or counted.

    With `alone`, each is answered as if it were the only request, so that the batch is not spread.
    """

    def answer(query: Query) -> Floats:
        return probabilities(model, replace(query, repeats=np.zeros_like(query.repeats)) if alone else query)

    return by_request(model, requests, answer)


def draw(
    model: Model, requests: Sequence[DrawRequest], rng: np.random.Generator, pacing: Pacing = UNPACED
) -> Draw:
    """The decisions count as in flight until the model has learned of them."""
    if not requests:
        return Draw(Decisions(model.definition.window_ms, [], [], [], [], [], []), [])
    first = requests[0].action_set
    alike = len(requests) <= min(len(_ONCE), MAX_CELLS // len(first.ids))
    alike = alike and not model.definition.policy.takes_advice
    contexts = units = caller_ids = waits = False
    for each in requests:
        if each.action_set is not first or each.count > 1 or each.fixed:
            alike = False
        if each.context:
            contexts = True
        if each.unit:
            units = True
        if each.caller_id:
            caller_ids = True
        if each.needs_exposure:
            waits = True
    if alike:
        reads = contexts and model.definition.policy.reads_context(model.serving())
        personal = [each.context for each in requests] if reads else None
        fresh = rng.random(len(requests)).tolist()
        uniforms = [each.point or own for each, own in zip(requests, fresh, strict=True)]
        decisions, source = draw_one_each(model, Candidates.of(model, first, pacing), personal, uniforms)
        result = Draw(decisions, [source])
    else:
        result, requests = _draw_any(model, requests, rng, pacing)
    decisions = result.decisions
    if contexts:
        decisions.context = [each.context for each in requests]
    if units:
        decisions.unit = [each.unit for each in requests]
    if caller_ids:
        decisions.caller_id = [each.caller_id for each in requests]
    if waits:
        decisions.needs_exposure = [each.needs_exposure for each in requests]
    if pacing:
        decisions.pacing = dict(pacing)
    return result


def draw_one_each(
    model: Model, candidates: Candidates, contexts: list[Features] | None, uniforms: list[float]
) -> tuple[Decisions, Distributions]:
    """The common case, in few steps: an arm for each uniform number, all from one action set.

    `contexts` is None unless the policy has some to read. The columns that describe requests are left empty.
    """
    count = len(uniforms)
    table: _Table | None = None if contexts else candidates.cache.get(_Table)
    if table is not None and count <= table.most_requests:
        source, packed = table.distributions, table.packed
    else:
        source, packed, table = _ask_policy(model, candidates, contexts, count)
    width, in_flight, arm_rows = candidates.width, model.in_flight.data, candidates.row_numbers
    rows = list(range(count)) if contexts else [0] * count
    positions: list[int] = []
    chosen: list[float] = []
    for number, row in enumerate(rows):
        place = source.sample(row, uniforms[number])
        position = place - row * width
        positions.append(position)
        chosen.append(source.shares[place])
        arm = arm_rows[position]
        in_flight[arm] += 1
        if table is not None and in_flight[arm] >= table.limits[position]:
            table = candidates.cache[_Table] = None
    action_sets = [candidates.action_set]
    return Decisions(
        candidates.window_ms, action_sets, [0] * len(packed), packed, rows, positions, chosen
    ), source


def _ask_policy(
    model: Model, candidates: Candidates, contexts: list[Features] | None, count: int
) -> tuple[Distributions, list[bytes], _Table | None]:
    policy, width, height = model.definition.policy, candidates.width, count if contexts else 1
    eligible = _ALL[: height * width].reshape(height, width)
    repeats = _ONCE[:count] if contexts else np.array([count])
    query = candidates.query(model, contexts or [NO_FEATURES], eligible, repeats)
    source = Distributions(probabilities(model, query).ravel(), range(0, height * width + 1, width))
    packed = source.packed(exact=policy.full_information)
    if contexts or not policy.reuses_probabilities:
        return source, packed, None
    # The policy's answer holds until the decisions in flight next double some arm's count.
    known = model.serving().evidence.issued[query.arms] + 1
    limits = np.ldexp(known, np.frexp(1 + query.in_flight / known)[1]) - known
    table = _Table(source, packed, limits.tolist(), float((limits - query.in_flight).min()) * width)
    if count > table.most_requests:
        return source, packed, None
    candidates.cache[_Table] = table
    return source, packed, table


def _draw_any(
    model: Model, requests: Sequence[DrawRequest], rng: np.random.Generator, pacing: Pacing
) -> tuple[Draw, list[DrawRequest]]:
    """Also returns each row's request."""
    page = _Pages(model, requests, rng)
    groups: defaultdict[object, list[int]] = defaultdict(list)
    for position, each in enumerate(requests):
        groups[each.fixed and (each.action_set, *each.fixed.items())].append(position)
    for positions in groups.values():
        for block in blocks(model, [requests[position] for position in positions], pacing):
            block.requests = [positions[member] for member in block.requests]
            page.fill(block, requests[positions[0]].fixed or {})
    return page.finish()


class _Pages:
    """Draws slot after slot, each from the arms that the slots before it left."""

    def __init__(self, model: Model, requests: Sequence[DrawRequest], rng: np.random.Generator) -> None:
        self._model, self._requests, self._rng = model, requests, rng
        self._result = Draw(Decisions(model.definition.window_ms, [], [], [], [], [], []), [])
        self._action_sets: dict[ActionSet, int] = {}
        self._owners: list[int] = []
        self._slots: list[int] = []
        self._sources: list[int] = []

    def fill(self, block: Block, fixed: dict[int, tuple[int, int]]) -> None:
        """With `fixed` slots, all the block's requests have the same ones, and the same action set."""
        if fixed:
            block.query.eligible[:, [position for position, _ in fixed.values()]] = False
        lengths = {
            at: min(self._requests[at].count, len(self._requests[at].action_set.ids)) for at in block.requests
        }
        for slot in range(max(lengths.values())):
            if slot in fixed:
                position, source = fixed[slot]
                shares = np.zeros(block.query.eligible.shape)
                shares[:, position] = 1
            else:
                shares, source = probabilities(self._model, block.query), POLICY
            taken = self._draw_slot(block, shares, slot, source)
            more = [member for member, at in enumerate(block.requests) if lengths[at] > slot + 1]
            if not more:
                return
            block = block.without(more, taken)
            block.query.in_flight = self._model.in_flight[block.query.arms]

    def finish(self) -> tuple[Draw, list[DrawRequest]]:
        decisions = self._result.decisions
        decisions.action_sets = list(self._action_sets)
        order = sorted(range(len(self._owners)), key=self._owners.__getitem__)
        columns: list[list[Any]] = [decisions.distribution, decisions.arm, decisions.probability]
        for column in (*columns, self._slots, self._sources):
            column[:] = [column[row] for row in order]
        requests = [self._requests[self._owners[row]] for row in order]
        decisions.slot, decisions.source = _unless_unused(self._slots), _unless_unused(self._sources)
        decisions.advice = _unless_unused([each.advice for each in requests])
        return self._result, requests

    def _draw_slot(self, block: Block, shares: Floats, slot: int, source: int) -> list[int]:
        """Adds the block's distributions and decisions to the result. Returns each request's column."""
        own, rows, count = Distributions(block.flatten(shares), block.edges), block.rows, len(block.rows)
        uniforms: list[float] = self._rng.random(count).tolist()
        if not slot:
            points = [self._requests[at].point for at in block.requests]
            uniforms = [point or fresh for point, fresh in zip(points, uniforms, strict=True)]
        places = list(map(own.sample, rows, uniforms))
        positions = [place - block.edges[row] for place, row in zip(places, rows, strict=True)]
        taken: list[int] = positions if block.cells is None else block.cells[1][places].tolist()
        in_flight, arms, columns = self._model.in_flight.data, block.query.arms.data, block.query.columns
        for column in taken if columns is None else columns[rows, taken].tolist():
            in_flight[arms[column]] += 1

        decisions, policy, known = self._result.decisions, self._model.definition.policy, self._action_sets
        first = len(decisions.distributions)
        decisions.distribution += [first + row for row in rows]
        decisions.arm += positions
        decisions.probability += map(own.flat.item, places)
        decisions.action_set += [known.setdefault(each, len(known)) for each in block.action_sets]
        if slot and not policy.learns_from_distributions:
            decisions.distributions += [b""] * len(block.action_sets)
        else:
            decisions.distributions += own.packed(exact=policy.full_information)
        self._result.exact.append(own)
        self._owners += block.requests
        self._slots += [slot] * count
        self._sources += [source] * count
        return taken


def _unless_unused(column: list[T]) -> list[T]:
    return column if any(column) else []
