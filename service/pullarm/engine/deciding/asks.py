"""Checks a request against its bandit, and turns it into what the draw takes."""

from collections.abc import Sequence

from pullarm.core.definition import refusal
from pullarm.core.errors import invalid
from pullarm.core.events import Menu, Replacement
from pullarm.core.fields import RawFeatures
from pullarm.core.queries import Ask
from pullarm.core.roster import Roster
from pullarm.engine.deciding.requests import MAX_EXPERTS, ChooseRequest, OfferedArm, Shares, UnshownChoice
from pullarm.engine.record import BanditRecord
from pullarm.policies.features.packing import NO_FEATURES, Features, pack, vector_length
from pullarm.policies.inputs import Advice

_MAX_ADVICE = 100_000
_NO_FEATURES: dict[str, Features] = {}
_NO_ARMS: set[str] = set()


class Admission:
    """Admits one batch. Each request sees the features, arms and lengths that those before it brought."""

    def __init__(self, record: BanditRecord, roster: Roster) -> None:
        self.record = record
        """Another record, once a request has brought the first vector or the first arm."""
        self._definition, self._policy, self._roster = record.definition, record.definition.policy, roster
        self._features: dict[str, Features] = {}
        self._new_arms: set[str] = set()
        self._menus: dict[tuple[str, ...], Menu] = {}
        self._bare: Ask | None = None

    def replacements(self, menus: Sequence[Menu]) -> list[Replacement]:
        """The features to persist, among the arms of these menus."""
        if not self._features:
            return []
        offered = {arm for menu in menus for arm in menu.ids}
        return [
            self._roster.replacement(arm, features)
            for arm, features in self._features.items()
            if arm in offered and features != self._roster.features(arm)
        ]

    def ask(self, request: ChooseRequest) -> Ask:
        """Raises Problem, and then leaves no trace of the request."""
        if len(request.__pydantic_fields_set__) > 1:
            return self._admit(request)
        # Requests that name only the bandit are all alike.
        self._bare = self._bare or self._admit(request)
        return self._bare

    def _admit(self, request: ChooseRequest) -> Ask:
        record, context = self.record, NO_FEATURES
        if request.context:
            context = self.packed("context", request.context)
            if self._policy.contextual:
                record = self.with_context(record, context)
        if request.count is not None and request.count > 1:
            self._check_count(request)
        if request.arms is None:
            menu, features, new_arms = self._roster.default_menu, _NO_FEATURES, _NO_ARMS
            if not menu.ids:
                raise invalid(
                    "arms: the bandit has no live arm; add or resume one, or list arms in the request"
                )
        else:
            menu, features, new_arms = self._listed(request.arms)
            if features and self._policy.contextual:
                record = self.with_arm_features(record, features)
        if new_arms or record is not self.record:
            live = len(self._roster.live) - len(self._roster.paused) + len(self._new_arms) + len(new_arms)
            record.check_capacity("arms" if new_arms else "context", live)
        if new_arms and record.definition.control is None:
            record = record.changed(definition=record.definition.model_copy(update={"control": menu.ids[0]}))
        advice = self.advice(request.advice, menu) if request.advice or self._policy.needs_advice else None
        self.record = record
        if features or new_arms:
            self._features |= features
            self._new_arms |= new_arms
            self._menus.clear()
        waits = self._definition.require_exposure or (type(request) is UnshownChoice and not request.counts)
        return Ask(menu, context, request.count or 1, advice, request.unit, request.decision_id, waits)

    @staticmethod
    def packed(field: str, features: RawFeatures) -> Features:
        try:
            return pack(features)
        except ValueError as error:
            raise invalid(f"{field}: {error}") from None

    def with_context(self, record: BanditRecord, context: Features) -> BanditRecord:
        length = vector_length(context)
        if length and length != record.context_length:
            record = _with_length(record, "context", "context_length", length)
        try:
            self._policy.check_context(context)
        except ValueError as error:
            raise invalid(f"context: {str(error).removeprefix('context: ')}") from None
        return record

    def with_arm_features(self, record: BanditRecord, features: dict[str, Features]) -> BanditRecord:
        for length in {vector_length(each) for each in features.values()} - {0, record.arm_feature_length}:
            record = _with_length(record, "arms.features", "arm_feature_length", length)
        return record

    def _check_count(self, request: ChooseRequest) -> None:
        if "count" in self._policy.refuses:
            raise invalid(refusal("count", self._policy.type))
        if request.decision_id is not None:
            raise invalid("count: each slot gets an id of its own, so leave decision_id out")
        if request.unit is not None and request.sticky:
            raise invalid("count: a unit cannot keep a whole page; add sticky: false, or leave unit out")

    def _listed(self, arms: list[str | OfferedArm]) -> tuple[Menu, dict[str, Features], set[str]]:
        """The menu, the features that it changes, and the arms that it adds."""
        if "arms" in self._policy.refuses:
            raise invalid(refusal("arms", self._policy.type))
        objects = [arm for arm in arms if not isinstance(arm, str)]
        listed = tuple([arm if isinstance(arm, str) else arm.id for arm in arms])
        if not objects and (menu := self._menus.get(listed)):
            return menu, {}, set()
        roster, unique = self._roster, dict.fromkeys(listed)
        new_arms = {arm for arm in unique if arm not in roster.live} - self._new_arms
        if new_arms and not self._definition.open_arms:
            raise invalid(f"arms: {min(new_arms)!r} is not an arm of this bandit; add it, or set open_arms")
        ids = [arm for arm in unique if arm not in roster.paused] if roster.paused else list(unique)
        if not ids:
            raise invalid("arms: every arm listed is paused; resume one, or list another")
        values = {arm.id: arm.value for arm in objects if arm.value is not None}
        if "value" in self._policy.refuses and any(value != 1 for value in values.values()):
            raise invalid(refusal("value", self._policy.type))
        given = {
            arm.id: self.packed("arms.features", arm.features) for arm in objects if arm.features is not None
        }
        changed = {
            arm: each for arm, each in given.items() if each != self._features.get(arm, roster.features(arm))
        }
        menu = roster.menu(ids, self._features | changed if changed else self._features, values)
        if self._policy.contextual and (changed or new_arms):
            try:
                self._policy.check_arms(menu.ids, menu.features or [NO_FEATURES] * len(ids))
            except ValueError as error:
                raise invalid(f"arms: {str(error).removeprefix('arms: ')}") from None
        if not (objects or new_arms):
            self._menus[listed] = menu
        return menu, changed, new_arms

    def advice(self, advice: dict[str, Shares] | list[Shares] | None, menu: Menu) -> Advice:
        if not self._policy.takes_advice:
            raise invalid(refusal("advice", self._policy.type))
        if not advice:
            raise invalid(
                f"advice: the {self._policy.type} policy needs each expert's distribution over arms"
            )
        experts = (
            advice if isinstance(advice, dict) else {str(at): shares for at, shares in enumerate(advice)}
        )
        if len(experts) > MAX_EXPERTS or len(experts) * len(menu.ids) > _MAX_ADVICE:
            raise invalid(f"advice: the limit is {MAX_EXPERTS:,} experts and {_MAX_ADVICE:,} experts x arms")
        packed: Advice = {}
        for expert, shares in experts.items():
            field = f"advice.{expert[:80]}"
            if len(expert) > 256:
                raise invalid(f"{field}: an expert's name has at most 256 characters")
            if isinstance(shares, list) and len(shares) != len(menu.ids):
                raise invalid(f"{field}: {len(shares)} probabilities for {len(menu.ids)} eligible arms")
            if abs(sum(shares.values() if isinstance(shares, dict) else shares) - 1) > 1e-3:
                raise invalid(f"{field}: the probabilities must sum to 1")
            if isinstance(shares, dict) and (
                unknown := shares.keys() - self._roster.live.keys() - set(menu.ids)
            ):
                raise invalid(f"{field}: {min(unknown)[:80]!r} is not an arm of this bandit")
            packed[expert] = (
                shares if isinstance(shares, list) else [shares.get(arm, 0.0) for arm in menu.ids]
            )
        return packed


def _with_length(record: BanditRecord, field: str, attribute: str, length: int) -> BanditRecord:
    if fixed := getattr(record, attribute):
        raise invalid(
            f"{field}: the vector has {length} numbers, and this bandit's have {fixed}; "
            f"send {fixed}, or use named features"
        )
    return record.changed(**{attribute: length})
