"""The sites' calls to the service: the same ones that any app would make."""

from random import Random
from typing import Any

import httpx

from pullarm.cli.demo.sites import Site
from pullarm.cli.output import fail

REWARD_WINDOW_SECONDS = 5  # Short, so that decisions settle and verdicts appear while one watches.


def create(client: httpx.Client, site: Site) -> None:
    definition = site.definition | {"reward_window_seconds": REWARD_WINDOW_SECONDS}
    client.put(f"/bandits/{site.bandit}", json=definition).raise_for_status()


def step(client: httpx.Client, site: Site, random: Random) -> None:
    """Shows a batch of visitors their arms, and reports the clicks."""
    visitors = [site.next_visitor(random) for _ in range(site.visitors_per_step)]
    bandit = {"bandit": site.bandit}
    choices = _batch(client, "/choose/batch", [bandit | visitor.request for visitor in visitors])
    rewards = []
    for visitor, choice in zip(visitors, choices, strict=True):
        page = choice.get("slots", [choice])
        for slot, clicked in zip(
            page, site.show(visitor, [slot["arm"] for slot in page], random), strict=True
        ):
            if clicked:
                outcomes = [{"reward": 1}, *site.metrics_after_click(random)]
                rewards += [bandit | {"decision_id": slot["decision_id"]} | outcome for outcome in outcomes]
    if rewards:
        _batch(client, "/reward/batch", rewards)
        # These visitors come far faster than real ones. Reading the statistics waits for the learner.
        client.get(f"/bandits/{site.bandit}/stats").raise_for_status()


def conclusion(client: httpx.Client, site: Site) -> str:
    """The sentence of the bandit's report that matters most for it."""
    report = client.get(f"/bandits/{site.bandit}/report").raise_for_status().json()
    if report["baseline"]:
        return str(report["baseline"]["reason"])
    return str((report["personalised"] and report["lift_reason"]) or report["winner_reason"])


def _batch(client: httpx.Client, route: str, requests: list[Any]) -> list[dict[str, Any]]:
    results: list[dict[str, Any]] = (
        client.post(route, json={"requests": requests}).raise_for_status().json()["results"]
    )
    # A click is late only if the machine slept between the two calls.
    if problems := [result for result in results if result.get("code") not in (None, "decision_expired")]:
        fail(f"the demo's service refused {route}: {problems[0]['detail']}")
    return results
