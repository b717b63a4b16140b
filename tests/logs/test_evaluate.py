import csv
import gzip
import math
from pathlib import Path

import numpy as np
import pytest
from estimators.bandits import ips, snips

from pullarm.cli.policies import parse_policies
from pullarm.offline.evaluation.candidate import Candidate
from pullarm.offline.evaluation.estimates import Estimators, RewardScale, Unsupported
from pullarm.offline.evaluation.loaded_log import LoadedLog
from pullarm.offline.evaluation.results import ESTIMATORS
from pullarm.offline.logs.layout import Layout
from pullarm.policies.registry import POLICIES, parse_policy
from tests.support.logs import clicks, covers, evaluation, run, split, write_csv, write_lines

DATA = Path(__file__).parents[1] / "data"


def two_audiences(count, seed=0):
    """A uniform log in which each of two audiences likes its own arm."""
    rng = np.random.default_rng(seed)
    pairs = rng.choice(["a", "b"], (count, 2)).tolist()
    return [
        {"arm": arm, "reward": int(arm == likes), "probability": 0.5, "context": {"likes": likes}}
        for arm, likes in pairs
    ]


@pytest.mark.parametrize("logger", ["random", "bts"])
def test_fixed_policies_agree_with_vw_estimators_on_the_open_bandit_logs(logger):
    path = DATA / f"open_bandit_{logger}.csv.gz"
    rows = list(csv.DictReader(gzip.decompress(path.read_bytes()).decode().splitlines()))
    targets = [{str(item): 1 for item in range(34)}, {"0": 5, "13": 2, "30": 3}]
    result = evaluation(path, "split", split(**targets[1]))
    assert (result["rows"], result["arms"]) == (10_000, 34)
    for weights, judged in zip(targets, result["policies"], strict=True):
        for name, peer in {"ips": ips.Estimator(), "snips": snips.Estimator()}.items():
            for row in rows:
                chance = weights.get(row["item_id"], 0) / sum(weights.values())
                peer.add_example(float(row["propensity_score"]), float(row["click"]), chance)
            assert judged[name]["value"] == pytest.approx(peer.get(), rel=1e-12)


def test_direct_doubly_robust_and_effective_size_follow_their_definitions(tmp_path):
    rows, target = clicks(300, [0.2, 0.7], [0.8, 0.2]), {"a": 0.3, "b": 0.7}
    direct, robust, weights = [], [], []
    own = {arm: [each["reward"] for each in rows if each["arm"] == arm] for arm in target}
    pooled = np.mean(own["a"] + own["b"])
    for row in rows:
        guess = {
            arm: (sum(each) - (arm == row["arm"]) * row["reward"] + 2 * pooled)
            / (len(each) - (arm == row["arm"]) + 2)
            for arm, each in own.items()
        }
        weights.append(target[row["arm"]] / row["probability"])
        direct.append(sum(target[arm] * guess[arm] for arm in target))
        robust.append(direct[-1] + weights[-1] * (row["reward"] - guess[row["arm"]]))
    (judged,) = evaluation(write_csv(tmp_path / "log.csv", rows), split(**target))["policies"]
    assert judged["dm"]["value"] == pytest.approx(np.mean(direct), abs=1e-12)
    assert judged["dr"]["value"] == pytest.approx(np.mean(robust), abs=1e-12)
    assert judged["effective_sample_size"] == pytest.approx(sum(weights) ** 2 / sum(np.square(weights)))


@pytest.mark.parametrize(("rate", "share"), [(0.4, 0.5), (0.004, 0.5), (0.05, 0.03), (0.97, 0.1)])
def test_intervals_cover_the_truth_also_with_rare_clicks_and_large_weights(rate, share):
    rng, runs, covered = np.random.default_rng(1), 1000, dict.fromkeys(["ips", "snips", "dm", "dr"], 0)
    wrong_guess = np.full(1000, rate / 2)
    for _ in range(runs):
        weighted = Estimators(cap=math.inf)
        weighted.add(
            (rng.random(1000) < share) / share, 1.0 * (rng.random(1000) < rate), wrong_guess, wrong_guess
        )
        for name, estimate in weighted.estimates(RewardScale(0, 1, 0.95), Unsupported(0, 2 * rate)).items():
            covered[name] += estimate.interval[0] <= rate <= estimate.interval[1]
    assert min(covered.values()) >= 0.93 * runs, covered
    if rate == 0.4:
        assert covered["dr"] <= 0.97 * runs


def test_replay_of_ucb_is_the_textbook_one(tmp_path):
    rng = np.random.default_rng(3)
    rows = [
        {"time": at, "arm": at % 2, "reward": rng.beta(1 + at % 2, 2), "probability": 0.5}
        for at in range(300)
    ]
    kept = {0: [rows[0]["reward"]], 1: [rows[1]["reward"]]}
    for row in rows[2:]:
        log_t = math.log(len(kept[0]) + len(kept[1]))
        best = max(kept, key=lambda arm: np.mean(kept[arm]) + math.sqrt(log_t / 2 / len(kept[arm])))
        if best == row["arm"]:
            kept[best].append(row["reward"])
    # The first row is a tie, which this seed gives to the logged arm.
    options = ["--replay-batch", 1, "--seed", 1]
    (judged,) = evaluation(write_lines(tmp_path / "log", rows), "ucb", options=options)["policies"]
    assert judged["replay_rows"] == len(kept[0] + kept[1])
    assert judged["replay"]["value"] == pytest.approx(np.mean(kept[0] + kept[1]))


def test_replay_of_an_uneven_log_corrects_for_its_shares(tmp_path):
    path = write_csv(tmp_path / "log.csv", clicks(20_000, [0.1, 0.9], [0.9, 0.1]))
    (judged,) = evaluation(path, "split")["policies"]
    assert all(covers(judged[name], 0.5) for name in ESTIMATORS)
    assert judged["replay_rows"] == pytest.approx(2000, rel=0.1)


def test_a_policy_gains_nothing_from_the_row_that_it_is_scored_on(tmp_path):
    rng = np.random.default_rng(0)
    # Each row has a feature of its own, so learning from it first would give the reward away.
    rows = [row | {"context": (30 * rng.standard_normal(150)).tolist()} for row in clicks(150, [0.5, 0.5])]
    policy = {"type": "linucb", "alpha": 0}
    path = write_lines(tmp_path / "log", rows)
    (judged,) = evaluation(path, policy, options=["--reward-model", "arms"])["policies"]
    assert all(covers(judged[name], 0.5) for name in ESTIMATORS)


def test_the_ranking_puts_a_policy_that_uses_the_context_first(tmp_path):
    path = write_lines(tmp_path / "log", two_audiences(600))
    result = evaluation(path, "split", "linucb")
    even, personal = result["policies"]
    assert result["ranking"] == ["linucb", "split"]
    assert min(personal[name]["value"] for name in ESTIMATORS) > 0.85
    assert np.ptp(even["dr"]["interval"]) < np.ptp(even["ips"]["interval"]) / 2
    text = run("evaluate", path, "--policy", "split", "--policy", "linucb").stdout
    assert "1. linucb" in text
    assert "clearly behind the first" in text


def test_results_do_not_depend_on_the_format_or_on_where_chunks_end(tmp_path):
    rows = two_audiences(300)
    flat = [
        {
            "Note": "x" * 9000,
            "P": 0.5,
            "Got": row["reward"],
            "Shown": row["arm"],
            "LIKES": row["context"]["likes"],
        }
        for row in rows
    ]
    named = ["--arm-column", "shown", "--reward-column", "got", "--probability-column", "p"]
    assert evaluation(write_lines(tmp_path / "log", rows), "split", "thompson") == evaluation(
        write_csv(tmp_path / "log.csv", flat),
        "split",
        "thompson",
        options=[*named, "--context-columns", "likes"],
    )


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_can_be_evaluated_on_a_log_with_all_that_it_needs(tmp_path, name):
    arms = [{"id": "a", "features": [0.0]}, {"id": "b", "features": [1.0]}]
    extra = {"arms": arms, "arm_rewards": {"a": 0, "b": 1}, "advice": {"one": [1, 0], "other": [0, 1]}}
    extra["context"] = {"device": "ios"}
    rows = [{"arm": arm, "reward": arm == "b", "probability": 0.5, **extra} for arm in "ab" * 20]
    rows = [row | {"time": at} for at, row in enumerate(rows)]
    path = write_lines(tmp_path / "log", rows)
    (judged,) = evaluation(path, name, options=["--replay-batch", 4, "--reward-model", "arms"])["policies"]
    assert all(covers(judged[each], judged[each]["value"]) for each in ESTIMATORS)
    assert judged["snips"]["value"] > 0.45


@pytest.mark.parametrize("name", ["auto", "linucb", "thompson", "ucb"])
def test_a_rows_probabilities_do_not_depend_on_the_rows_beside_it(tmp_path, name):
    rows = clicks(600, [0.2, 0.25, 0.3, 0.35])
    rows = [row | {"arms": sorted({row["arm"], "abcd"[at % 4]})} for at, row in enumerate(rows)]
    path = write_lines(tmp_path / "log", rows)
    loaded = LoadedLog(path, Layout(), details=True, uniform=False, progress=lambda _: None)
    candidate, rows = Candidate(POLICIES[name](), loaded), loaded.reader().peek(600)
    candidate.update(rows, rows.probability)
    alone = [candidate.probabilities(one := rows[at : at + 1].compact()).chosen(one)[0] for at in range(40)]
    assert candidate.probabilities(rows).chosen(rows)[:40] == pytest.approx(alone, abs=1e-3)


def test_later_slots_without_arms_are_left_out_also_as_a_data_frame_saves_them(tmp_path):
    rows = [row | {"slot": f"{at % 2}.0"} for at, row in enumerate(clicks(40, [0.5, 0.5]))]
    assert evaluation(write_csv(tmp_path / "log.csv", rows), "split")["skipped"]["later_slots"] == 20


@pytest.mark.parametrize("spec", ["split", '{"type": "split", "weights": {"a": 1}}', '{"type": "ucb"}'])
def test_the_shortcut_for_a_split_reads_it_as_the_registry_does(spec):
    assert parse_policies([spec]) == {spec: parse_policy(spec)}


def segregated(count):
    """Each audience sees two of four arms, so every arm is in the log and no row is certain."""
    rows = clicks(count, [0.5, 0.5])
    return [row | {"arm": row["arm"] + "12"[at % 2]} for at, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("rows", "policy", "reason"),
    [
        (
            [row | {"arms": ["a", "b", "c"]} for row in clicks(200, [0.5, 0.5])],
            "split",
            "33% of them are arms",
        ),
        ([row | {"probability": 1} for row in clicks(200, [0.5, 0.5])], "thompson", "with probability 1"),
        (segregated(400), "split", "about 50% of them"),
        (segregated(4000), split(a1=1), "next to no chance"),
        (clicks(50, [0.5, 0.5]), split(z=1), "names 'z'"),
        (clicks(50, [0.5, 0.5]), "hedge", "every arm's reward"),
        (clicks(50, [0.5, 0.5]), "exp4", "advice"),
        (clicks(50, [0.5, 0.5]), "gp_ucb", "features"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_log_that_could_not_have_held_the_choices_gives_the_reason(tmp_path, rows, policy, reason):
    result = evaluation(write_lines(tmp_path / "log", rows), policy)
    (judged,) = result["policies"]
    assert result["ranking"] == []
    assert all(judged[name] is None and reason in judged[f"{name}_reason"] for name in ESTIMATORS)


def test_without_probabilities_only_the_direct_method_is_given(tmp_path):
    rows = clicks(1000, [0.2, 0.6])
    path = write_csv(tmp_path / "bare.csv", [{"arm": row["arm"], "reward": row["reward"]} for row in rows])
    (judged,) = evaluation(path, split(b=1))["policies"]
    assert [name for name in ESTIMATORS if judged[name]] == ["dm"]
    assert covers(judged["dm"], 0.6)
    assert "--uniform" in judged["ips_reason"]
    whole = write_csv(tmp_path / "whole.csv", rows)
    assert evaluation(path, split(b=1), options=["--uniform"]) == evaluation(whole, split(b=1))


def test_it_uses_settled_first_slots_with_their_own_arms_and_values(tmp_path):
    arms = [{"id": "a", "value": 3}, {"id": "b"}]
    row = {"arms": arms, "arm": "a", "probability": 0.5, "slot": 0, "reward": 1, "status": "rewarded"}
    rows = [
        row | {"reward": 90, "clipped_reward": 1},
        row | {"slot": 1, "reward": None, "status": "pending"},
        row | {"arm": "b", "reward": 0, "status": "defaulted"},
        row | {"arms": ["b"], "arm": "b", "probability": 1},
        row | {"reward": None, "status": "unexposed"},
        row | {"reward": None, "status": "pending"},
        row,
    ]
    result = evaluation(write_lines(tmp_path / "log", rows), "split")
    assert (result["rows"], result["stopped_at_pending"]) == (3, True)
    assert result["skipped"] == {"ignored": 0, "unexposed": 1, "later_slots": 1}
    assert result["policies"][0]["ips"]["value"] == pytest.approx(4 / 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"probability": 0}, "probability: a chosen arm's must be above 0 and at most 1, not 0"),
        ({"probability": 50}, "probability: a chosen arm's must be above 0 and at most 1, not 50"),
        ({"probability": None}, "probability: it is empty"),
        ({"reward": None}, "reward: it is empty; if that means 0, add --default-reward 0"),
        ({"arm": ""}, "arm: an arm needs an id"),
        ({"arms": ["x", "y"]}, "arm: the chosen arm is not among"),
        ({"arms": [{"name": "a"}]}, "arms: Object missing required field `id`"),
        ({"context": [1, 2, 3]}, "context: this vector has 3 numbers, and earlier ones 2"),
        ({"context": {"age": 1e40}}, "context: a feature must be a finite number"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, change, message):
    rows = [row | {"context": [1, 2]} for row in clicks(5, [0.5, 0.5])]
    rows[3] |= change
    result = run("evaluate", write_lines(tmp_path / "log", rows), "--policy", "linucb", exit_code=1)
    assert f"line 4: {message}" in result.stderr


def test_estimates_and_intervals_follow_the_rewards_scale(tmp_path):
    rows = clicks(500, [0.2, 0.6])
    (whole,) = evaluation(write_csv(tmp_path / "log.csv", rows), split(b=1))["policies"]
    for unit in (0.001, 250):
        scaled = [row | {"reward": row["reward"] * unit} for row in rows]
        (judged,) = evaluation(write_csv(tmp_path / "log.csv", scaled), split(b=1))["policies"]
        for name in ESTIMATORS:
            assert judged[name]["interval"] == pytest.approx(np.multiply(whole[name]["interval"], unit))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_default_policy_is_evaluated_with_contexts_and_changing_arms(tmp_path):
    rows = [row | {"arms": ["a", "b"]} for row in two_audiences(120)]
    others = [row | {"arms": ["c"], "arm": "c", "probability": 1, "reward": 0} for row in rows[:3]]
    (judged,) = evaluation(write_lines(tmp_path / "log", rows + others), "auto")["policies"]
    assert judged["snips"]["value"] > 0.6
