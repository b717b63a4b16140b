"""Lays requests out as the matrices that a policy reads: a row for each request, a column for each arm."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
from msgspec import Struct

from pullarm.core.columns import spread_advice
from pullarm.core.events import ActionSet
from pullarm.core.serving import Model
from pullarm.core.subsets import Subset, all_positions, siblings
from pullarm.core.unions import edges_of, unions
from pullarm.numerics.arrays import Bools, Floats, Ints
from pullarm.numerics.features import NO_FEATURES, Features
from pullarm.policies.inputs import Advice, Query

MAX_CELLS = 2**19
"""In one query."""
_SPARE_COLUMNS, _SPARE_WITH_FEATURES, _SPARE_FOR_PAGES = 320, 100, 900
"""Requests share a query while the columns that each does not need cost less than a query of its own.
A page asks once for each slot, and its scores are worked out only for the first."""
_CACHED_ACTION_SETS = 16
_ONES = np.broadcast_to(np.ones(2**15), 2**15)
"""Read-only values for action sets that have none."""

Cells = tuple[Ints, Ints]
Pacing = Mapping[str, float]
"""Multipliers on some arms' values."""
UNPACED: Pacing = {}


class DrawRequest(Struct, gc=False):
    """One request for a decision."""

    action_set: ActionSet
    context: Features = NO_FEATURES
    count: int = 1
    advice: Advice | None = None
    unit: str | None = None
    caller_id: str | None = None
    needs_exposure: bool = False
    point: float | None = None
    """A uniform number in [0, 1) to draw with, in place of a fresh one."""
    fixed: dict[int, tuple[int, int]] | None = None
    """For slots that are not drawn: the arm's position in the action set, and the decision's source."""


class Candidates:
    """An action set as a query's columns. Queries share it for as long as the serving memory lasts."""

    def __init__(self, model: Model, action_set: ActionSet, pacing: Pacing = UNPACED) -> None:
        self.action_set, self.window_ms = action_set, model.definition.window_ms
        self.width = width = len(action_set.ids)
        self._ids, self._features = action_set.ids, action_set.features or (NO_FEATURES,) * width
        self.rows = model.arm_index.rows_of(action_set.ids)
        self.row_numbers = self.rows.data
        self._values = np.array(action_set.values) if action_set.values else _ONES[:width]
        if pacing:
            self._values = self._values * [pacing.get(arm, 1.0) for arm in action_set.ids]
        self._offset = model.low / model.span
        model.serving()  # Makes room for new arms.
        self.cache: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, model: Model, action_set: ActionSet, pacing: Pacing) -> "Candidates":
        if pacing:
            return cls(model, action_set, pacing)
        known: dict[ActionSet, Candidates] = model.serving().derived("candidates", dict)
        candidates = known.get(action_set)
        if candidates is None:
            if len(known) >= _CACHED_ACTION_SETS:
                known.clear()
            candidates = known[action_set] = cls(model, action_set)
        return candidates

    def query(self, model: Model, contexts: Sequence[Features], eligible: Bools, repeats: Ints) -> Query:
        return Query(
            self.rows,
            self._ids,
            self._features,
            self._values,
            model.in_flight[self.rows],
            contexts,
            eligible,
            repeats,
            self._offset,
            (),
            self.cache,
        )


class Block(Struct):
    """One query, and how its rows and columns map back to the requests."""

    query: Query
    requests: list[int]
    """The positions of the requests that it answers."""
    rows: list[int]
    """For each of those, its row in the query."""
    action_sets: list[ActionSet]
    """For each row."""
    cells: Cells | None
    """Where each action set's arms are, end to end. None when each set is all the columns."""
    edges: list[int]
    """Where each row starts among the cells, and where the last ends."""

    def flatten(self, matrix: Floats) -> Floats:
        """Each row's numbers in its action set's order, end to end."""
        return matrix.ravel() if self.cells is None else matrix[self.cells]

    def split(self, flat: Floats) -> list[Floats]:
        return [flat[start:end] for start, end in pairwise(self.edges)]

    def without(self, members: list[int], taken: list[int]) -> "Block":
        """Some of its requests, each without the column that it took. Those still alike share a row."""
        query = self.query
        if len(members) == len(self.rows) == len(query.eligible):
            query.eligible[self.rows, taken] = False
            return self
        pairs = [(self.rows[member], taken[member]) for member in members]
        row_of = {pair: row for row, pair in enumerate(dict.fromkeys(pairs))}
        rows, parents = [row_of[pair] for pair in pairs], [parent for parent, _ in row_of]
        query = replace(
            query,
            contexts=[query.contexts[parent] for parent in parents],
            eligible=query.eligible[parents],
            repeats=np.bincount(rows),
            advice=[query.advice[parent] for parent in parents] if query.advice else (),
            columns=None if query.columns is None else query.columns[parents],
        )
        query.eligible[np.arange(len(parents)), [column for _, column in row_of]] = False
        action_sets, cells = [self.action_sets[parent] for parent in parents], self.cells
        if cells and parents != list(range(len(self.action_sets))):
            columns = [cells[1][self.edges[parent] : self.edges[parent + 1]] for parent in parents]
            cells = _cells(action_sets, np.concatenate(columns))
        requests = [self.requests[member] for member in members]
        return Block(query, requests, rows, action_sets, cells, edges_of(action_sets))


def blocks(model: Model, requests: Sequence[DrawRequest], pacing: Pacing = UNPACED) -> Iterator[Block]:
    """Covers each request once. The work grows with the eligible arms, not with all the arms in the batch."""
    by_action_set: defaultdict[ActionSet, list[int]] = defaultdict(list)
    for position, request in enumerate(requests):
        by_action_set[request.action_set].append(position)
    spare = _SPARE_COLUMNS
    if any(each.count > 1 for each in requests):
        spare = _SPARE_FOR_PAGES
    elif model.definition.policy.reads_context(model.serving()) and any(
        each.context or each.action_set.features for each in requests
    ):
        spare = _SPARE_WITH_FEATURES
    distinct = list(by_action_set)
    groups, others = siblings(distinct) if model.definition.policy.takes_sparse_queries else ([], distinct)
    for group in groups:
        candidates = Candidates.of(model, group[0].whole, pacing)
        for part in _parts(candidates, [position for each in group for position in by_action_set[each]]):
            yield _sparse_block(model, candidates, part, [requests[position] for position in part])
    for union, columns_of in unions(others, model.arm_index, spare):
        candidates = Candidates.of(model, union, pacing)
        members = [position for each in columns_of or [union] for position in by_action_set[each]]
        for part in _parts(candidates, members):
            yield _block(model, candidates, columns_of, part, [requests[position] for position in part])


def _parts(candidates: Candidates, members: list[int]) -> list[list[int]]:
    step = max(1, MAX_CELLS // candidates.width)
    return [members[start : start + step] for start in range(0, len(members), step)]


def by_request(
    model: Model, requests: Sequence[DrawRequest], answer: Callable[[Query], Floats]
) -> list[Floats]:
    """Each request's row of the answers, in its action set's order."""
    found: dict[int, Floats] = {}
    for block in blocks(model, requests):
        rows = block.split(block.flatten(answer(block.query)))
        found.update(zip(block.requests, [rows[row] for row in block.rows], strict=True))
    return [found[position] for position in range(len(requests))]


def expected_rewards(model: Model, requests: Sequence[DrawRequest]) -> list[Floats]:
    """The policy's best guess at each arm's reward, in the user's units."""
    expected = model.definition.policy.expected
    return by_request(
        model, requests, lambda query: model.low + model.span * expected(model.serving(), query)
    )


def _block(
    model: Model,
    candidates: Candidates,
    columns_of: dict[ActionSet, Ints],
    positions: list[int],
    requests: list[DrawRequest],
) -> Block:
    policy, width = model.definition.policy, len(candidates.rows)
    reads = policy.reads_context(model.serving())
    # Requests that the policy cannot tell apart share a row.
    keys: Sequence[object] = [each.context if reads else None for each in requests]
    if policy.takes_advice:
        keys = positions
    elif columns_of:
        keys = [(each.action_set, key) for each, key in zip(requests, keys, strict=True)]
    examples = dict(zip(keys, requests, strict=True))
    row_of = {key: row for row, key in enumerate(examples)}
    rows, distinct = [row_of[key] for key in keys], list(examples.values())
    action_sets, cells = [each.action_set for each in distinct], None
    if columns_of:
        cells = _cells(action_sets, np.concatenate([columns_of[each] for each in action_sets]))
    eligible = np.zeros((len(distinct), width), bool)
    eligible[cells or ...] = True
    contexts = [each.context if reads else NO_FEATURES for each in distinct]
    query = candidates.query(model, contexts, eligible, np.bincount(rows))
    if policy.takes_advice:
        query.advice = [
            spread_advice(each.advice, columns_of.get(each.action_set), width) for each in distinct
        ]
    return Block(query, positions, rows, action_sets, cells, edges_of(action_sets))


def _sparse_block(
    model: Model, candidates: Candidates, positions: list[int], requests: list[DrawRequest]
) -> Block:
    """Each request has a row, with cells for its own subset. Short rows are padded with ineligible cells."""
    subsets = cast(list[Subset], [each.action_set for each in requests])
    sizes = np.array([len(each.ids) for each in subsets])
    eligible = np.arange(sizes.max()) < sizes[:, None]
    query = candidates.query(model, [each.context for each in requests], eligible, np.ones_like(sizes))
    query.columns = np.zeros(eligible.shape, np.int64)
    query.columns[eligible] = all_positions(subsets)
    cells = None if eligible.all() else cast(Cells, eligible.nonzero())
    action_sets = cast(list[ActionSet], subsets)
    return Block(query, positions, list(range(len(subsets))), action_sets, cells, edges_of(action_sets))


def _cells(action_sets: list[ActionSet], columns: Ints) -> Cells:
    return np.arange(len(action_sets)).repeat([len(each.ids) for each in action_sets]), columns
