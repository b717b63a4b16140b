"""`pullarm evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from pullarm.cli import columns
from pullarm.cli.output import fail, print_json, print_table, progress, safe, say
from pullarm.cli.remote import Json

app = typer.Typer()


class RewardModel(StrEnum):
    AUTO = "auto"
    CONTEXT = "context"
    ARMS = "arms"


@app.command()
def evaluate(
    log: Annotated[Path, typer.Argument(help="JSON Lines or CSV, plain or gzipped.")],
    policy: Annotated[list[str], typer.Option(help="A type name or a policy's JSON. Repeat it to compare.")],
    arm_column: columns.ArmColumn = None,
    reward_column: columns.RewardColumn = None,
    probability_column: columns.ProbabilityColumn = None,
    context_columns: columns.ContextColumns = None,
    default_reward: columns.DefaultReward = None,
    uniform: Annotated[
        bool, typer.Option("--uniform", help="The log drew its arms evenly, so it needs no probabilities.")
    ] = False,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = 0.95,
    replay_batch: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, help="Rows learned at a time. By default, 4% of those so far."),
    ] = None,
    reward_model: Annotated[
        RewardModel, typer.Option(help="What dm and dr predict rewards from.")
    ] = RewardModel.AUTO,
    seed: Annotated[int, typer.Option(min=0, help="For replay's draws.")] = 0,
    as_json: Json = False,
) -> None:
    """Estimate what policies would have earned on logged traffic. It needs no running service."""
    from pullarm.cli.policies import parse_policies
    from pullarm.offline.evaluation import judging
    from pullarm.offline.tables import BadFile

    if not 0.5 <= confidence <= 0.999999:
        fail("--confidence must be from 0.5 to 0.999999, such as 0.95.")
    policies = parse_policies(policy)
    layout = columns.layout(arm_column, reward_column, probability_column, context_columns, default_reward)
    options = judging.Options(confidence, uniform, replay_batch, reward_model.value, seed)
    with progress() as bar:
        tasks = {name: bar.add_task(safe(name), total=1) for name in ("reading", *policies)}
        try:
            result = judging.evaluate(
                log, policies, layout, options, lambda name, share: bar.update(tasks[name], completed=share)
            )
        except BadFile as error:
            fail(safe(error))
    if as_json:
        print_json(result)
    else:
        _show(result, judging.ESTIMATORS)


def _show(result: dict[str, Any], estimators: tuple[str, ...]) -> None:
    judged = {each["policy"]: each for each in result["policies"]}
    say("{rows:,} rows and {arms:,} arms. The log earned {logged_reward:.4g} a row.".format_map(result))
    for note in result["notes"]:
        say(note)
    level = f"{100 * result['confidence']:g}% from"
    for spec in dict.fromkeys([*result["ranking"], *judged]):
        each = judged[spec]
        say(f"\n{safe(spec)}")
        effective = each["effective_sample_size"] and round(each["effective_sample_size"])
        rows = [
            [name, found["value"], *found["interval"], each["replay_rows"] if name == "replay" else effective]
            for name in estimators
            if (found := each[name])
        ]
        if rows:
            print_table(["estimate", "reward a row", level, "to", "effective rows"], rows)
        for reason in dict.fromkeys(each[f"{name}_reason"] for name in estimators if not each[name]):
            say(safe(f"  No {'other ' * bool(rows)}estimate: {reason.rstrip('.')}."))
        for note in each["notes"]:
            say(f"  {note}")
    if len(result["ranking"]) > 1:
        _show_ranking([judged[spec] for spec in result["ranking"]])


def _show_ranking(ranked: list[dict[str, Any]]) -> None:
    name = "dr" if ranked[0]["dr"] else "dm"
    say(f"\nRanking, by {name}:")
    for place, each in enumerate(ranked, 1):
        behind = each[name]["interval"][1] < ranked[0][name]["interval"][0]
        remark = ", clearly behind the first" if behind else ", too close to the first to tell"
        say(f"  {place}. {safe(each['policy'])}: {each[name]['value']:.4g}{remark if place > 1 else ''}")
