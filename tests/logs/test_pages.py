"""`evaluate` on what the service logs: pages, pins, baselines, budgets, and a policy that seldom explores."""

from itertools import permutations

import numpy as np
import pytest

from benchmarks.evaluation import own_log
from tests.support.logs import covers, evaluation, run, split, write_lines

RATES = {"a": 0.1, "b": 0.3, "c": 0.6}
POSITION_BIAS = [1, 0.5]


def even_pages(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {"arms": list(RATES), "arm": arm, "slot": slot, "probability": 1 / (3 - slot)}
        | {"reward": int(rng.random() < RATES[arm] * POSITION_BIAS[slot])}
        for _ in range(count)
        for slot, arm in enumerate(rng.permutation(list(RATES))[:2].tolist())
    ]


def page_reward(weights):
    total = sum(weights.values())
    return sum(
        weights[first]
        / total
        * weights[second]
        / (total - weights[first])
        * (RATES[first] + RATES[second] / 2)
        for first, second in permutations(RATES, 2)
    )


def test_a_whole_pages_estimate_holds_the_truth_at_its_rate(tmp_path):
    weights, found = {"a": 1, "b": 2, "c": 7}, []
    for seed in range(120):
        result = evaluation(write_lines(tmp_path / "log", even_pages(400, seed)), split(**weights))
        found.append(result["policies"][0]["page"])
    assert (result["rows"], result["pages"], result["skipped"]["later_slots"]) == (800, 400, 0)
    assert np.mean([each["value"] for each in found]) == pytest.approx(page_reward(weights), abs=0.02)
    assert sum(covers(each, page_reward(weights)) for each in found) >= 108
    assert np.mean([np.ptp(each["interval"]) for each in found]) < 0.3


def test_a_policy_learns_from_later_slots_and_is_ranked_by_its_pages(tmp_path):
    path = write_lines(tmp_path / "log", even_pages(2000))
    result = evaluation(path, "split", "thompson")
    assert (result["ranking"], result["ranked_by"]) == (["thompson", "split"], "page")
    assert result["policies"][1]["page"]["value"] == pytest.approx(0.75, abs=0.07)
    assert "A whole page earns" in run("evaluate", path, "--policy", "split").stdout


def test_pages_that_were_pulled_apart_give_only_first_slots(tmp_path):
    rows = np.random.default_rng(0).permutation(even_pages(100)).tolist()
    result = evaluation(write_lines(tmp_path / "log", rows), "split")
    assert (result["rows"], result["skipped"]["later_slots"], "pages" in result) == (100, 100, False)


def test_rows_that_the_policy_did_not_draw_are_left_out(tmp_path):
    certain = {"arms": list(RATES), "arm": "c", "slot": 0, "probability": 1, "reward": 1}
    drawn = [certain | {"arm": arm, "slot": 1, "probability": 0.5, "reward": arm == "b"} for arm in "ab" * 50]
    rows = [each for row in drawn for each in (certain | {"source": "pin"}, row)]
    rows += [certain | {"source": "baseline"}] * 30 + [certain | {"source": "serve"}] * 20
    result = evaluation(write_lines(tmp_path / "log", rows), "split")
    assert result["skipped"].items() >= {"pin": 100, "baseline": 30, "serve": 20}.items()
    # The pinned arm is taken, so an even split is one between the other two.
    assert result["policies"][0]["ips"]["value"] == pytest.approx(0.5)


def test_a_paced_arm_is_not_called_a_mistake(tmp_path):
    arms = [{"id": "capped", "value": 4, "pacing": 0.2}, {"id": "open", "value": 1}]
    rows = [{"arms": arms, "arm": "capped", "probability": 0.2, "reward": at % 2} for at in range(200)]
    rows += [{"arms": arms, "arm": "open", "probability": 0.8, "reward": at % 2} for at in range(800)]
    policies = split(capped=1, open=4), split(capped=1), "thompson"
    result = evaluation(write_lines(tmp_path / "log", rows), *policies)
    logged, overspending, learning = (each["snips"]["value"] for each in result["policies"])
    assert logged == pytest.approx(result["logged_reward"]) == pytest.approx(0.8)
    assert overspending < learning
    assert overspending < logged


@pytest.mark.parametrize("site", ["plain", "context"])
def test_auto_gets_a_useful_estimate_on_its_own_log(tmp_path, site):
    rates = own_log.make_log(tmp_path / "log", site, 8000, seed=0)
    result, truth = own_log.judge(tmp_path / "log", rates, "auto")
    assert covers(result["dr"], truth)
    assert np.ptp(result["dr"]["interval"]) < 0.7 * truth
