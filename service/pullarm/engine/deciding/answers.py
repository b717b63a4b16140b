"""What callers get back from choose, expose and reward."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict


class Slot(TypedDict):
    decision_id: str | None
    arm: str
    probability: float
    payload: Any


class Choice(Slot):
    """`decision_id` is null only in a degraded answer, which is not stored and cannot be rewarded."""

    degraded: NotRequired[bool]
    slots: NotRequired[list[Slot]]
    probabilities: NotRequired[dict[str, float]]


class Receipt(TypedDict):
    status: Literal["recorded", "duplicate"]


RECORDED: Receipt = {"status": "recorded"}
DUPLICATE: Receipt = {"status": "duplicate"}
