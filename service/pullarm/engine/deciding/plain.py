"""A short way for the commonest batch, in which no stage before the draw has anything to do.

That is a unit or none, with or without context, on a bandit that has no ads, ramp, baseline or `serve`.
What is stored and answered is the same as by way of the planner, and a test holds the two equal.
"""

from collections.abc import Sequence
from random import getrandbits, random

from pullarm.core.draw import draw_one_each
from pullarm.core.errors import Problem
from pullarm.core.events import POLICY, Decisions
from pullarm.core.queries import UNPACED, Candidates
from pullarm.core.serving import ServingModel
from pullarm.engine import metrics
from pullarm.engine.bandit import Bandit
from pullarm.engine.deciding.admission import Admission
from pullarm.engine.deciding.answers import Choice
from pullarm.engine.deciding.assignment import point_of
from pullarm.engine.deciding.batch import MAX_BYTES
from pullarm.engine.deciding.planned import Planned, Step
from pullarm.engine.deciding.requests import ChooseRequest, UnshownChoice
from pullarm.engine.deciding.units import Units, lasting_ms
from pullarm.engine.log.journal import CONTENT_BYTES
from pullarm.engine.log.marks import Assignment, encode, unit_key
from pullarm.engine.serving.cache import ModelCache
from pullarm.numerics.features import NO_FEATURES
from pullarm.store.base import Appended, MarkWrite, new_tuple

_FIELDS = frozenset(["bandit", "unit", "context"])


def is_plain(request: ChooseRequest) -> bool:
    return request.__pydantic_fields_set__ <= _FIELDS and type(request) is not UnshownChoice


class PlainChoices:
    """It holds for one serving model and one action set, so it works out what it can beforehand."""

    def __init__(self, bandit: Bandit, models: ModelCache) -> None:
        self.model: ServingModel = models.model
        definition, policy = self.model.definition, self.model.definition.policy
        self.action_set = self.model.arm_index.default_action_set
        self.applies = bool(self.action_set.ids) and not (
            definition.constrained
            or definition.serve is not None
            or definition.coverage < 1
            or definition.baseline_share
            or definition.require_exposure
            or policy.takes_advice
            or sum(map(len, self.action_set.features)) > CONTENT_BYTES
        )
        self._bandit, self._models, self._record = bandit, models, bandit.record
        self._arm_id = self.action_set.ids.__getitem__
        self._candidates = Candidates.of(self.model, self.action_set, UNPACED)
        self._admission = Admission(bandit.record, self.model.arm_index)
        self._contextual, self._window_ms = policy.contextual, definition.window_ms
        self._reads_context = policy.reads_context(self.model.serving())
        self._lasting, self._by_hash = policy.lasting_units, policy.lasting_units and definition.sticky
        self._sticky = definition.sticky
        self._keep_ms = max(lasting_ms(definition), definition.window_ms) if self._lasting else 0

    def plan(self, requests: Sequence[ChooseRequest], units: Units | None = None) -> Step:
        """None if some request needs the planner. Without `units`, all are taken to be new."""
        record, admission = self._record, self._admission
        names: list[str | None] = []
        contexts: list[bytes] = []
        uniforms: list[float] = []
        marks: list[tuple[int, bytes, int]] = []
        """For each new decision of a unit: its row, the unit's key, and the version that its mark has."""
        repeats: dict[int, Choice] = {}
        size = 0
        for position, request in enumerate(requests):
            if not is_plain(request):
                return None
            name, raw, context = request.unit, request.context, NO_FEATURES
            if raw:
                try:
                    context = admission.packed("context", raw)
                    if self._contextual and admission.with_context(record, context) is not record:
                        return None
                except Problem:
                    return None
            version = 0
            if name:
                key = unit_key(name)
                if units and not units.is_new(key):
                    known, version = units.get(key), units.version(key)
                    if not (known and self._is_plain(known, units)):
                        return None
                    if self._sticky and units.holds(known, self._lasting):
                        repeats[position] = self._repeat(known)
                        continue
                marks.append((len(names), key, version))
            if context:
                size += len(context) + 2 * self._candidates.width
            names.append(name)
            contexts.append(context)
            uniforms.append(point_of(record, name) if self._by_hash and name and not version else random())
        if not names:
            return list(repeats.values())
        if size > MAX_BYTES or (len(marks) > 1 and len({key for _, key, _ in marks}) < len(marks)):
            return None

        personal = contexts if size and self._reads_context else None
        decisions, _ = draw_one_each(self.model, self._candidates, personal, uniforms)
        bandit, nonce, writes = self._bandit, getrandbits(32), []
        arms, probabilities = [*map(self._arm_id, decisions.arm)], decisions.probability
        if size:
            decisions.context = contexts
        if marks:
            decisions.unit, now = names, bandit.journal.now
            closes_at, keep_ms, lasting = now + self._window_ms, self._keep_ms, self._lasting
            for row, key, version in marks:
                value = encode(
                    Assignment(0, row, nonce, arms[row], probabilities[row], closes_at, now, None, False)
                )
                writes.append(new_tuple(MarkWrite, (key, value, version, keep_ms, lasting)))
        entry = bandit.journal.prepare(bandit.revision, decisions, writes, None, nonce)
        return _Drawn(entry, False, bandit, self._models, decisions, arms, repeats)

    def _is_plain(self, known: Assignment, units: Units) -> bool:
        """Whether a returning unit's assignment can be repeated or replaced, with nothing else to do."""
        return (
            known.enrolled
            and known.source == POLICY
            and known.arm in self.action_set.ids
            and not (known.aliases or known.needs_exposure or (self._lasting and units.needs_touch(known)))
        )

    def _repeat(self, known: Assignment) -> Choice:
        return {
            "decision_id": known.caller_id or self._bandit.ids.of(known.place),
            "arm": known.arm,
            "probability": known.probability,
            "payload": self._record.payloads.get(known.arm),
        }


class _Drawn(Planned, gc=False):
    bandit: Bandit
    models: ModelCache
    decisions: Decisions
    arms: list[str]
    repeats: dict[int, Choice]
    """The answers that are no new decisions, by their requests' positions."""

    def answers(self, appended: Appended) -> list[Choice]:
        bandit, arms, probabilities = self.bandit, self.arms, self.decisions.probability
        self.models.appended(appended, self.decisions, arms)
        metrics.decisions.add(bandit.name, arms)
        ids = bandit.ids.of_entry(appended.position.seq, len(arms), self.entry.nonce)
        payloads = bandit.record.payloads
        answers: list[Choice] = []
        for row, arm in enumerate(arms):
            answers.append(
                {
                    "decision_id": ids[row],
                    "arm": arm,
                    "probability": probabilities[row],
                    "payload": payloads.get(arm),
                }
            )
        for position, answer in self.repeats.items():
            answers.insert(position, answer)
        return answers
