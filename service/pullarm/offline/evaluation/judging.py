"""Judges policies on a log: the estimates, or the reason why there is none."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pullarm.offline import lessons
from pullarm.offline.evaluation.estimates import Estimate, Scale
from pullarm.offline.evaluation.fixed import Fixed
from pullarm.offline.evaluation.passes import Replay, Walk, replay_learning, weigh
from pullarm.offline.evaluation.reward_model import ArmMeans, RewardModel
from pullarm.offline.evaluation.survey import Survey
from pullarm.offline.logs.reading import Layout
from pullarm.policies.base import Policy
from pullarm.policies.split import Split

if TYPE_CHECKING:
    from pullarm.offline.evaluation.candidate import Candidate

ESTIMATORS = ("replay", "ips", "snips", "dm", "dr")
SMALL_LOG_ROWS = 100_000
_MOST_UNCOVERED = 0.01
_SURE_ERRORS = 4
_FEW_ROWS = 100
_NO_PROBABILITIES = (
    "the log has no probabilities; name their column with --probability-column, "
    "or add --uniform if its arms were drawn evenly at random"
)
Progress = Callable[[str, float], None]
"""Is told what is being done, and the share of it that is."""


@dataclass(frozen=True)
class Options:
    confidence: float = 0.95
    uniform: bool = False
    replay_batch: int | None = None
    reward_model: Literal["auto", "context", "arms"] = "auto"
    seed: int = 0


def evaluate(
    path: Path,
    policies: Mapping[str, Policy],
    layout: Layout,
    options: Options,
    progress: Progress = lambda _task, _share: None,
) -> dict[str, Any]:
    """The result, in its JSON form. Raises BadFile."""
    learns = not all(isinstance(policy, Split) for policy in policies.values())
    read = partial(Survey, path, layout, uniform=options.uniform, progress=partial(progress, "reading"))
    survey = read(details=options.reward_model == "context" or learns)
    if (
        not survey.details
        and _wants_context(survey, options)
        and (survey.file.has_context or survey.features)
    ):
        survey.spool.close()
        survey = read(details=True)
    with closing(survey.spool):
        judged = [
            {"policy": spec, **_judge(survey, policy, options, partial(progress, spec))}
            for spec, policy in policies.items()
        ]
    scored = [(best["value"], each["policy"]) for each in judged if (best := each["dr"] or each["dm"])]
    return {
        "rows": survey.rows,
        "arms": len(survey.all_arms.ids),
        "logged_reward": survey.total_gain / survey.rows,
        "confidence": options.confidence,
        "skipped": {kind: survey.file.skipped[kind] for kind in ("ignored", "unexposed", "later_slots")},
        "stopped_at_pending": survey.file.stopped,
        "notes": _notes(survey),
        "ranking": [spec for _, spec in sorted(scored, key=lambda each: -each[0])],
        "policies": judged,
    }


def _wants_context(survey: Survey, options: Options, policy: Policy | None = None) -> bool:
    """Reading contexts is most of the work for a fixed policy, and a long log's interval is narrow anyway."""
    if options.reward_model != "auto":
        return options.reward_model == "context"
    return survey.rows <= SMALL_LOG_ROWS or (policy is not None and policy.contextual)


def _judge(
    survey: Survey, policy: Policy, options: Options, progress: Callable[[float], None]
) -> dict[str, Any]:
    done, work = 0, survey.rows * (1 if isinstance(policy, Split) else 2)

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        progress(done / work)

    has = {"advice": survey.has_advice, "arm_rewards": survey.has_arm_rewards}
    if lack := lessons.lack(policy, probability=survey.has_probabilities, **has):
        return _verdict({}, lack)
    replay = Replay(survey, options.seed)
    try:
        candidate, model = _candidate(policy, survey), _reward_model(survey, options, policy)
        walk = weigh(survey, candidate, model, replay, advance)
        if uncovered := _uncovered(survey, walk):
            return _verdict({}, f"the log could not have held this policy's choices: {uncovered}")
        if survey.has_probabilities and not isinstance(beginner := _candidate(policy, survey), Fixed):
            replay_learning(survey, beginner, replay, options.replay_batch, advance)
    except ValueError as error:
        return _verdict({}, f"the policy does not fit this log: {error}")

    scale = Scale(survey.low * survey.highest_value, survey.high * survey.highest_value, options.confidence)
    estimates, kept = walk.weighted.estimates(scale), replay.kept
    if not survey.has_probabilities:
        return _verdict({"dm": estimates["dm"]}, _NO_PROBABILITIES) | {"reward_model": model.name}
    if kept.count:
        estimates["replay"] = scale.estimate(float(kept.means[0]), kept.squares(1), kept.count)
    reason = f"replay kept no row: its share is the log's least probability, {survey.least_probability:.2g}"
    return _verdict(estimates, reason) | {
        "effective_sample_size": walk.weighted.effective_rows,
        "replay_rows": kept.count,
        "reward_model": model.name,
        "notes": _cautions(walk),
    }


def _candidate(policy: Policy, survey: Survey) -> "Candidate | Fixed":
    if isinstance(policy, Split):
        return Fixed(policy, survey)
    # The Learner loads every policy and SciPy, which takes as long as judging a million rows without it.
    from pullarm.offline.evaluation.candidate import Candidate

    return Candidate(policy, survey)


def _reward_model(survey: Survey, options: Options, policy: Policy) -> RewardModel:
    if survey.details and (survey.has_context or survey.features) and _wants_context(survey, options, policy):
        from pullarm.offline.evaluation.candidate import ContextModel

        # A log may have more arms than that model has room for.
        with suppress(ValueError):
            return ContextModel(survey)
    return ArmMeans(survey)


def _verdict(estimates: Mapping[str, Estimate], reason: str) -> dict[str, Any]:
    verdict: dict[str, Any] = {}
    for name in ESTIMATORS:
        if found := estimates.get(name):
            verdict[name] = {"value": found.value, "interval": list(found.interval)}
        else:
            verdict |= {name: None, f"{name}_reason": reason}
    return verdict | {"effective_sample_size": None, "replay_rows": None, "reward_model": None, "notes": []}


def _uncovered(survey: Survey, walk: Walk) -> str | None:
    """Importance weights average 1, unless the policy goes where the log could not."""
    weighted = walk.weighted
    if (share := walk.unseen / survey.rows) > _MOST_UNCOVERED:
        return f"{share:.0%} of them are arms that the log never chose"
    if (share := walk.forced / survey.rows) > _MOST_UNCOVERED:
        return f"{share:.0%} of them differ from an arm that the log chose with probability 1"
    if weighted.mean_weight < 1e-50:
        return "it would have chosen none of the logged arms"
    # A few more rows of the usual weight could have come by chance.
    usual = weighted.mean_weight / weighted.effective_rows
    slack = _SURE_ERRORS * weighted.mean_weight_error + _SURE_ERRORS**2 / 2 * usual
    if weighted.mean_weight + slack < 1 - _MOST_UNCOVERED:
        return (
            f"about {1 - weighted.mean_weight:.0%} of them are arms that had next to no chance in their rows"
            + (", or that were often left without an outcome" if survey.file.without_outcome else "")
        )
    return None


def _cautions(walk: Walk) -> list[str]:
    weighted, cautions = walk.weighted, []
    if weighted.effective_rows < _FEW_ROWS:
        cautions.append(f"Only about {weighted.effective_rows:,.0f} rows' worth of the log bears on it.")
    if weighted.mean_weight - _SURE_ERRORS * weighted.mean_weight_error > 1 + _MOST_UNCOVERED:
        cautions.append(
            f"Its weights average {weighted.mean_weight:.3g}, not 1. The log's probabilities may be wrong, "
            "or rows may have been left out; ips suffers most from that."
        )
    return cautions


def _notes(survey: Survey) -> list[str]:
    file, dropped = survey.file, survey.file.without_outcome
    notes = {
        f"Stopped at the first pending row, after {survey.rows:,} settled ones.": file.stopped,
        f"Left out {dropped:,} rows with no outcome, taking that to be unrelated to their arms.": dropped,
        f"Left out {file.skipped['later_slots']:,} rows past the first slot.": file.skipped["later_slots"],
        "The arms have values, so each figure is value x reward.": survey.has_values,
        "Without probabilities, dm holds only if nothing outside the log steered its choices.": (
            not survey.has_probabilities
        ),
    }
    return [note for note, applies in notes.items() if applies]
