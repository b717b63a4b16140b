"""Finds the decision that each reward or exposure is about."""

from collections.abc import Sequence

from msgspec import Struct

from pullarm.core.errors import Problem, invalid
from pullarm.core.events import Decisions
from pullarm.engine.bandit import Bandit
from pullarm.engine.deciding.requests import ExposeRequest
from pullarm.engine.log.ids import Place
from pullarm.engine.log.marks import caller_key, claim_key, read_assignment, unit_key


class Joined(Struct, gc=False):
    key: bytes
    """Its claim's."""
    batch: Decisions
    row: int
    issued_at: int


def expired() -> Problem:
    return Problem(
        "decision_expired",
        "decision_id: the decision's reward window has closed; report sooner, or raise reward_window_seconds",
    )


async def join(bandit: Bandit, requests: Sequence[ExposeRequest]) -> list[Joined | Problem]:
    places = [_place_or_key(bandit, request) for request in requests]
    if keys := [place for place in places if isinstance(place, bytes)]:
        _, marks = await bandit.marks(keys)
        places = [
            read_assignment(marks[place]).place if isinstance(place, bytes) and place in marks else place
            for place in places
        ]
    seqs = {place.seq for place in places if isinstance(place, Place)}
    entries, trimmed = await bandit.journal.fetch(bandit.revision, seqs)
    joined: list[Joined | Problem] = []
    for request, place in zip(requests, places, strict=True):
        if not isinstance(place, Place):
            joined.append(place if isinstance(place, Problem) else _unknown(request))
        elif (entry := entries.get(place.seq)) is None:
            joined.append(expired() if place.seq <= trimmed else _unknown(request))
        elif (
            entry.nonce == place.nonce and isinstance(entry.event, Decisions) and place.row < len(entry.event)
        ):
            joined.append(
                Joined(claim_key(place.seq, place.row), entry.event, place.row, entry.position.time)
            )
        else:
            joined.append(_unknown(request))
    return joined


def _place_or_key(bandit: Bandit, request: ExposeRequest) -> Place | bytes | Problem:
    if request.unit is None and request.decision_id is not None:
        return bandit.ids.place(request.decision_id) or caller_key(request.decision_id)
    if request.unit is not None and request.decision_id is None:
        return unit_key(request.unit)
    return invalid("decision_id: give either this or unit, to say which decision is meant")


def _unknown(request: ExposeRequest) -> Problem:
    if request.unit is not None:
        return Problem(
            "unit_not_found", f"unit: it has no decision in {request.bandit!r}; send the unit to /choose"
        )
    return Problem(
        "decision_not_found",
        f"decision_id: {request.bandit!r} has no such decision; send an id that /choose gave for it",
    )
