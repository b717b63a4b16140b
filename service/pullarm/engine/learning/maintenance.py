"""What a learner does for a bandit now and then: settle, rebuild, checkpoint, trim, erase, and sum it up."""

from functools import partial
from time import monotonic

from pullarm.core.events import Forgotten, Winner
from pullarm.engine.learning.exposure import decided_at, expose_waiting
from pullarm.engine.learning.projections import STATE
from pullarm.engine.learning.rebuild import Rebuild
from pullarm.engine.learning.runner import Runner
from pullarm.engine.reading.summary import summary
from pullarm.store.base import START

SOONEST_MS = 500
_LATEST_MS = 3_600_000
"""Even an idle bandit is looked at now and then, in case a worker died before it could tell of a write."""
_CHECKPOINT_SECONDS, _CHECKPOINT_BYTES_A_SECOND = 1.0, 2**20
"""A bandit's checkpoints are this far apart, or further if they would write more than this."""
_PAGES = 16
"""Of the log, for settling or a rebuild at one maintenance. Other bandits get their turns in between."""


async def maintain(runner: Runner) -> tuple[bytes, int]:
    """Returns the summary, and the milliseconds until the next maintenance if nothing is written.

    With 0, there is more to do at once.
    """
    # In this order, since the log is trimmed up to the checkpoint, and that up to what is settled.
    delays = [await job(runner) for job in (_advance, _checkpoint, _keep_log, runner.eraser.advance)]
    text = await runner.offload.run("summary", partial(summary, runner))
    return text, min(delay for delay in delays if delay is not None)


async def _advance(runner: Runner) -> int:
    """Does all that can change the projections. Each of these jobs returns when it is next due, if ever."""
    exposed = await expose_waiting(runner.bandit, runner.projections)
    is_settled = await runner.settle(_PAGES)
    is_rebuilt = await _rebuild(runner)
    if await _log_changes(runner) or exposed:
        # A policy that has been told of a winner must not go on testing until the next visit.
        await runner.catch_up()
        await runner.publish()
        return 0
    return _until_figures_move(runner) if is_settled and is_rebuilt else 0


async def _checkpoint(runner: Runner) -> int | None:
    if runner.is_saved and not runner.rebuild:
        return None
    gap = max(_CHECKPOINT_SECONDS, runner.saved_bytes / _CHECKPOINT_BYTES_A_SECOND)
    if (wait := runner.saved_at + gap - monotonic()) > 0:
        return max(SOONEST_MS, round(wait * 1000))
    await runner.save()
    return None


async def _keep_log(runner: Runner) -> int | None:
    if runner.rebuild:
        return None  # It needs all of the log that there is.
    bandit, state = runner.bandit, runner.state
    limit = state.checkpoints.get(STATE, START).seq
    delay_ms = await runner.keeper.keep(bandit, state, limit, runner.projections.progress.settled_bytes)
    runner.state = await bandit.journal.state(bandit.revision)
    return delay_ms


async def _rebuild(runner: Runner) -> bool:
    """Returns whether the wanted policy is the one that serves."""
    bandit, policy, goal = runner.bandit, runner.projections.policy, runner.projections.progress.position.seq
    if not policy.needs_rebuild:
        runner.rebuild = None
        return True
    rebuild, runner.rebuild = runner.rebuild, None
    if rebuild is None or rebuild.policy != bandit.definition.policy:
        rebuild = Rebuild(bandit, runner.state, goal)
    with runner.on_rows():
        reached = await rebuild.advance(bandit, runner.offload, goal, _PAGES)
    runner.rebuild = rebuild
    runner.projections.progress.rebuilt_share = 0.0 if reached else rebuild.progress(goal)
    if not reached:
        return False
    record = bandit.record
    lengths = (
        record.context_length or rebuild.lengths["context"],
        record.arm_feature_length or rebuild.lengths["arm"],
    )
    if lengths != (record.context_length, record.arm_feature_length):
        await bandit.agree_on(record.changed(context_length=lengths[0], arm_feature_length=lengths[1]))
    await runner.change("fold", partial(policy.take_over, rebuild.learner, rebuild.since))
    runner.rebuild = None
    # An entry gives the new model and its checkpoint a later position than the old ones have.
    await bandit.append(None)
    await runner.catch_up()
    await runner.save()
    await runner.publish()
    return True


async def _log_changes(runner: Runner) -> bool:
    """What changes a model goes through the log, so that all its readers agree. True if any did."""
    bandit, policy, experiment = runner.bandit, runner.projections.policy, runner.projections.experiment
    learner, wrote = policy.learner, False
    if arms := learner.surplus_arms(bandit.record.capacity):
        wrote = bool(await bandit.append(Forgotten(arms)))
    if confidence := learner.definition.policy.stops_at():
        find = partial(experiment.winner, learner.arm_index, confidence)
        if (winner := await runner.offload.run("winner", find)) != policy.winner:
            wrote = bool(await bandit.append(Winner(winner)))
    return wrote


def _until_figures_move(runner: Runner) -> int:
    """Without traffic, only time moves them: silence gains weight, and windows and periods close."""
    projections, state = runner.projections, runner.state
    learner, definition = projections.policy.learner, projections.definition
    delays = [_LATEST_MS]
    for name, cursor in projections.progress.settled.items():
        if cursor.closes_at is not None:
            window_ms = definition.metric_window_ms(name or None, definition.window_ms)
            delays.append(max(cursor.closes_at - state.now, window_ms // 64))
    if (closes_at := learner.pending.next_close()) is not None:
        delays.append(max(closes_at - state.now, definition.window_ms // 64))
    if learner.means_still_move() or definition.budgets:
        # Delays are counted in bins that each end about half again as late as the last.
        delays.append((state.now - state.head.time) // 2)
    if (moment := decided_at(projections)) is not None and moment > state.now:
        delays.append(moment - state.now)
    return max(min(delays), SOONEST_MS)
