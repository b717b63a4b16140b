"""What the policy calls to learn from contexts: when to screen, when to fit, and what to forget."""

from collections.abc import Collection
from typing import Any

import numpy as np

from pullarm.numerics.arrays import Floats
from pullarm.numerics.features import NO_FEATURES, Features
from pullarm.policies.auto import rewards
from pullarm.policies.auto.context import fitting, one_right
from pullarm.policies.auto.context.arm_features import ArmFeatures, Described
from pullarm.policies.auto.context.merging import merge
from pullarm.policies.auto.context.observations import Observations, observe
from pullarm.policies.auto.context.predictor import Predictor
from pullarm.policies.auto.context.sample import Sample
from pullarm.policies.auto.context.screening import ScoreTest
from pullarm.policies.auto.rewards import Scale
from pullarm.policies.inputs import Issued, Outcomes
from pullarm.policies.memory import Memory

_SCREENING_GROWTH, _FITTING_GROWTH = 0.35, 0.12
"""The sample is screened, or fitted, each time that the outcomes have grown by this share."""
_YOUNG, _FREQUENT = 256, 0.5
"""Up to so many outcomes, a bandit may be eager. The second is the information in a click rate of a third."""
_SCREENING_WAIT = 400
"""Fewer new outcomes seldom prove anything, and a site may have hundreds of bandits this young."""
_LONGEST_WAIT, _WAIT_AN_ARM, _FEW_ARMS = 8192, 12, 32
"""Outcomes between fits: at most, so that changes are seen, and at least, for each arm past the first few."""
_FLOOD_MS = 2000
"""Where the most outcomes between fits come within this time, a fit may wait for all of it."""
_NEW_ROWS = 2
"""A fit takes in at most this many times the sample's room. Only a flood brings more."""
_NEWS = 3.0
"""An arm needs about so many rewards' worth of outcomes to be worth a fit of its own."""
_BEGIN, _END, _PROVEN = 2.0, 0.0, 4.0
"""The log odds that features matter at which fitting begins, at which it ends, and past which it never
ends. Good choices earn alike in every context, so the odds may sink again although features matter."""
_TRY = -1.0
"""Where one arm may be right, fitting begins unless the odds are below this, as waiting would cost much."""
_SCREENED_ROWS, _FITTED_ROWS, _ROWS_AN_ARM = 1500, 2500, 8
"""The sample's least size without a model, and its size after merging. More rows save a few percent of the
regret, but in the first they hide a feature that appears late, and in the second they slow each fit."""
_MOST_CELLS, _MOST_FEATURE_BYTES = 2**21, 2**25
_WAITING_BYTES_A_ROW, _MOST_WAITING_BYTES = 56, 2**21
"""Bounds on the contexts that wait to be read: for each row of the sample's room, and with a model."""
_CHANGED, _KEPT = 10.0, 0.2
"""At these log odds that the latest rows disagree with the fit, the older ones keep this share of weight."""
_FALL, _RECOVERY = 0.48, 1.05
"""A level under this share of the lowest so far is no time of day. The lowest rises a little at each fit."""
_LEAST_SEARCH = 0.05
"""Where nothing earns, tracking has probably failed, and little can be learned."""


def has_begun(memory: Memory) -> bool:
    return "auto.learning" in memory.notes


def has_model(memory: Memory) -> bool:
    return "auto.model" in memory.notes


def state_of(memory: Memory) -> dict[str, Any]:
    if not has_begun(memory):
        counts = dict.fromkeys(
            ("outcomes", "began", "due", "wait", "forgotten", "top", "lowest", "latest", "search", "moment"),
            0.0,
        )
        memory.notes["auto.learning"] = counts | {"proven": False}
    state: dict[str, Any] = memory.notes["auto.learning"]
    return state


def fold(memory: Memory, issued: Issued, outcomes: Outcomes, gains: Floats) -> None:
    if has_begun(memory) or any(any(rows.contexts) or any(rows.arm_features) for rows in (issued, outcomes)):
        one_right.bet(memory, issued, outcomes)
        state, sample, features = state_of(memory), Sample(memory), ArmFeatures(memory)
        state["top"] = max(state["top"], float(outcomes.rewards.max(initial=0.0)))
        # Where silence is ignored, a decision only counts once its reward comes.
        ignored = memory.silence is None
        state["outcomes"] += len(outcomes if ignored else issued)
        if len(issued) and not ignored:
            sample.add(issued, features.add(issued.arm_features), issued.weights, 0 * issued.weights)
        if len(outcomes):
            weights = outcomes.weights * outcomes.first * ignored
            sample.add(outcomes, features.add(outcomes.arm_features), weights, gains)


def longest_step(memory: Memory) -> float:
    """In rows, so that a fit that is due need not wait long."""
    if has_model(memory):
        return float(4 + state_of(memory)["wait"] / 4)
    if not has_begun(memory) or state_of(memory)["outcomes"] >= _YOUNG:
        return np.inf
    # Chance may hide at first that a bandit should be eager, so it is asked again a few times.
    return float(16 + state_of(memory)["wait"] / 4 if _is_eager(memory) else _YOUNG / 4)


def _is_eager(memory: Memory) -> bool:
    """Whether so few outcomes may already teach much: rewards are frequent, or one arm may be right."""
    if (outcomes := state_of(memory)["outcomes"]) >= _YOUNG:
        return False
    if (scale := rewards.scale(memory)) and scale.events > _FREQUENT:
        return True
    return one_right.is_worth_a_try(memory, outcomes, Sample(memory).unanswered)


def end_step(memory: Memory, scale: Scale | None) -> None:
    state, sample = state_of(memory), Sample(memory)
    settled, room = state["outcomes"] - max(sample.pending, sample.unanswered), _room(memory, sample)
    most_waiting = _MOST_WAITING_BYTES if has_model(memory) else _WAITING_BYTES_A_ROW * room
    due = state["due"] - _haste(memory)
    if not (has_model(memory) or state["proven"] or (_is_eager(memory) and scale)):
        due = max(due, state["began"] * (state["began"] > _YOUNG) + _SCREENING_WAIT)
    if settled < due and sample.waiting_bytes < most_waiting:
        return
    features, is_due = set(sample.encoder.groups), settled >= due
    if has_model(memory):
        # A model holds only for the columns that it was fitted with, so they move only before a fit.
        is_one_right = Predictor.of(memory).fit.one_right
        is_due = is_due or is_one_right or len(sample.rows) > 2 * _NEW_ROWS * room
        sample.take_waiting(study=is_due)
        if not is_one_right:
            sample.drop_surplus(_NEW_ROWS * room)
    else:
        sample.take_waiting(skim=True)
        is_due = is_due or len(sample.rows) > room or not features.issuperset(sample.encoder.groups)
    if is_due:
        _learn(memory, scale)
        _schedule(memory, settled, sample.moment)


def _schedule(memory: Memory, settled: float, moment: int) -> None:
    """Sets when to screen or fit next."""
    state = state_of(memory)
    remembered = max(settled - state["forgotten"], min(settled, _FITTED_ROWS), 1.0)
    wait = _SCREENING_GROWTH * remembered
    if has_model(memory):
        usual = min(_FITTING_GROWTH * remembered, _LONGEST_WAIT)
        elapsed = max(moment - state["moment"], _FLOOD_MS / 20)
        if (flood := (settled - state["due"] + state["wait"]) * _FLOOD_MS / elapsed) > _LONGEST_WAIT:
            usual = min(wait, flood)
        usual /= 1 + 10 * state["search"]
        wait = max(usual, min(_least_wait(memory), wait))
    state.update(wait=wait, due=settled + wait, moment=moment)


def _least_wait(memory: Memory) -> float:
    """A fit is worth making for some new rewards. One of many arms is slow, however few rows they have."""
    mean: float = memory.notes["auto.model"]["mean"]
    return 2 * _NEWS / mean + _WAIT_AN_ARM * max(memory.rows - _FEW_ARMS, 0)


def _haste(memory: Memory) -> float:
    """How much sooner to fit, if some arm's outcomes have doubled, as a new one's do."""
    if not has_model(memory):
        return 0.0
    counts, before = memory["auto.counts"].T
    least = _NEWS / memory.notes["auto.model"]["mean"]
    has_news = (memory.evidence.count - before > counts + least).any()
    return float(has_news * max(0.75 * state_of(memory)["wait"] - _least_wait(memory), 0.0))


def _room(memory: Memory, sample: Sample) -> int:
    """An older bandit screens more rows at once, to find fainter effects."""
    rows = min(max(_SCREENED_ROWS, state_of(memory)["outcomes"] / 16), 2 * _FITTED_ROWS)
    rows = max(_FITTED_ROWS if has_model(memory) else rows, _ROWS_AN_ARM * memory.rows)
    share = _MOST_FEATURE_BYTES / (ArmFeatures(memory).nbytes + 1)
    return int(min(rows, _MOST_CELLS / (sample.encoder.numeric + 1), share * (len(sample.rows) + 1)))


def _learn(memory: Memory, scale: Scale | None) -> None:
    state, sample = state_of(memory), Sample(memory)
    ArmFeatures(memory).take_waiting(sample.rows)
    described = ArmFeatures(memory).describe(sample.rows)
    if has_model(memory):
        fitting.predict_new_rows(memory, sample, described)
    seen = observe(memory, sample, scale, described) if scale else None
    one_right.settle_bet(memory)
    test, matters = None, state["proven"]
    if seen and not matters:
        test = ScoreTest.of_relevance(memory, seen)
        least = _END if has_model(memory) else _BEGIN
        if not has_model(memory) and _is_eager(memory) and one_right.holds(memory, seen):
            least = _TRY
        odds = test.log_odds()
        matters, state["proven"] = odds > least, odds > _PROVEN
        if state["proven"]:
            ScoreTest.start_afresh(memory)
    if scale and seen and matters:
        _fit(memory, scale, seen, described)
        return
    Predictor.discard(memory)
    state["began"] = state["outcomes"]
    sample.rows["fitted"] = sample.rows["predicted"] = 0.0
    # A full sample that shows nothing is emptied, and leaves only its sums.
    if (excess := len(sample.rows) - _room(memory, sample)) > 0:
        sample.replace(np.arange(max(len(seen.rows) if seen else 0, excess)), 0.0, 0.0)
        if test:
            test.keep()


def _fit(memory: Memory, scale: Scale, seen: Observations, described: Described | None) -> None:
    state, sample, had_model = state_of(memory), Sample(memory), has_model(memory)
    rates, leverages = fitting.refit(memory, seen, described)
    first_new, seen = seen.first_new, observe(memory, sample, scale, described) or seen
    is_logistic = not Predictor.of(memory).fit.one_right
    # When the best arms change, all that is served may fall as one. Trying the rest tells it from the level.
    state["search"] /= 2
    if is_logistic and seen.latest < _FALL * state["lowest"]:
        state["search"] = max(seen.latest / state["lowest"], _LEAST_SEARCH)
    # The lowest lags by a fit, so that a fall that was first seen in part still counts in full.
    lowest = min(_RECOVERY * state["lowest"] or 1.0, state["latest"] or 1.0)
    state.update(lowest=lowest, latest=seen.latest)

    if state["proven"] and had_model and is_logistic and 0 < first_new < len(rates):
        test = ScoreTest(memory, seen, rates, seen.places >= first_new, by_arm=True)
        test.keep()
        if test.log_odds() > _CHANGED:
            ScoreTest.start_afresh(memory)
            state["forgotten"] += (1 - _KEPT) * float(sample.weights[:first_new].sum())
            sample.weights[:first_new] *= _KEPT
            sample.gains[:first_new] *= _KEPT
            seen = observe(memory, sample, scale, described) or seen
            rates, leverages = fitting.refit(memory, seen, described)

    free, room = seen.places < sample.complete(), _room(memory, sample)
    if not is_logistic:
        free[one_right.examples(seen)] = False
    if free.sum() > 1.3 * room:
        basis = Predictor.of(memory).basis
        points = np.hstack([basis.linear(seen.table) * basis.stretch, seen.arm_features])
        merge(sample, seen, points, rates, leverages, free, room)


def erase(memory: Memory, contexts: Collection[Features], scale: Scale | None) -> None:
    """A model of one right arm holds examples, so it is fitted again without them."""
    found = Sample(memory).erase(set(contexts) - {NO_FEATURES})
    if found and has_model(memory) and Predictor.of(memory).fit.one_right:
        Predictor.discard(memory)
        _learn(memory, scale)
