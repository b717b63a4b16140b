"""`pullarm bandits` and `pullarm keys`, against a real service."""

import json

import pytest
from typer.testing import CliRunner

from pullarm.cli.main import app


@pytest.fixture
def pullarm(service):
    def pullarm(*arguments, exit_code=0, **options):
        environment = {"PULLARM_URL": service.url, "PULLARM_KEY": service.key}
        result = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False, **options)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in arguments and not exit_code else result.output

    return pullarm


def test_a_bandits_life(pullarm, service, name):
    pullarm("bandits", "put", name, "a", "b", "--policy", '{"type": "ucb", "rho": 0.2}', "--set", "control=b")
    pullarm("bandits", "update", name, "--set", "reward_window_seconds=60")
    pullarm("bandits", "set-arm", name, "c", "--set", "payload=hello")
    pullarm("bandits", "set-arm", name, "c", "--set", "paused=true")
    pullarm("bandits", "delete-arm", name, "a")
    saved = pullarm("bandits", "get", name, "--json")
    assert (saved["policy"]["rho"], saved["control"], saved["reward_window_seconds"]) == (0.2, "b", 60)
    arms = [(arm["id"], arm["payload"], arm["paused"]) for arm in saved["arms"]]
    assert arms == [("b", None, False), ("c", "hello", True)]
    assert pullarm("bandits", "put", name, "-f", "-", "--json", input=json.dumps(saved)) == saved

    service.choose(name)
    pullarm("bandits", "reset", name, input="n\n", exit_code=1)
    pullarm("bandits", "delete", name, input="", exit_code=1)
    assert pullarm("bandits", "stats", name, "--json")["decisions"] == 1
    pullarm("bandits", "reset", name, "--set", "reward_range=[0, 5]", input="y\n")
    assert service.call("GET", f"/bandits/{name}")["reward_range"] == [0, 5]
    assert service.stats(name)["decisions"] == 0
    pullarm("bandits", "delete", name, "--yes")
    assert "bandit_not_found" in pullarm("bandits", "get", name, exit_code=1)


def test_a_reset_can_remove_a_metric(pullarm, service):
    name = service.create(metrics={"refund": {}, "visit": {}})
    pullarm("bandits", "reset", name, "--set", "metrics.refund=null", "--yes")
    assert list(service.call("GET", f"/bandits/{name}")["metrics"]) == ["visit"]


def test_a_test_is_ramped_paused_and_shipped(pullarm, service, bandit):
    def definition():
        return service.call("GET", f"/bandits/{bandit}")

    assert "coverage is 25%" in pullarm("bandits", "ramp", bandit, "25%")
    assert "not a share" in pullarm("bandits", "ramp", bandit, "25", exit_code=1)
    assert pullarm("bandits", "ramp", bandit, "--baseline-share", "0.1", "--json")["coverage"] == 0.25
    pullarm("bandits", "pause", bandit, "sale")
    assert "last live arm" in pullarm("bandits", "pause", bandit, "plain", input="n\n", exit_code=1)
    assert [arm["paused"] for arm in definition()["arms"]] == [False, True]
    pullarm("bandits", "resume", bandit, "sale")
    pullarm("bandits", "ship", bandit, "sale")
    assert (definition()["serve"], definition()["arms"][1]["payload"]) == ("sale", {"text": "20% off"})
    assert pullarm("bandits", "ship", bandit, "--undo", "--json")["serve"] is None
    assert "precondition_failed" in pullarm("bandits", "put", bandit, "x", "--new", exit_code=1)


def test_dots_set_a_field_inside_another(pullarm, bandit):
    pullarm("bandits", "update", bandit, "--set", "metrics.refund.goal=min", "--set", "metrics.click={}")
    saved = pullarm("bandits", "update", bandit, "--set", "metrics.click=null", "--json")
    assert {name: metric["goal"] for name, metric in saved["metrics"].items()} == {"refund": "min"}
    pullarm("bandits", "set-arm", bandit, "sale", "--set", "budget.amount=500")
    assert '"amount": 500' in pullarm("bandits", "get", bandit)


def test_explain_names_the_feature_that_matters(pullarm, service):
    name = service.create(policy="linucb")
    visitors = [{"likes": "ab"[n % 2], "noise": n % 7} for n in range(600)]
    assert "no model" in pullarm("bandits", "explain", name)
    choices = service.batch("choose", name, [{"context": context} for context in visitors])
    pairs = zip(choices, visitors, strict=True)
    rewards = [
        {"decision_id": each["decision_id"], "reward": each["arm"] == who["likes"]} for each, who in pairs
    ]
    service.batch("reward", name, rewards)
    lines = [line.split() for line in pullarm("bandits", "explain", name).splitlines()]
    assert [line[:3] for line in lines if line[:2] == ["likes", "b"]] == [["likes", "b", "b"]]
    trial = pullarm("bandits", "explain", name, "--context", '{"likes": "b"}').split()
    assert trial.index("b") < trial.index("a")
    assert service.stats(name)["decisions"] == 600


def test_stats_show_value_and_spend(pullarm, service):
    name = service.create([{"id": "ad", "value": 2.5, "budget": {"amount": 800}}])
    service.reward(name, service.choose(name)["decision_id"])
    header, _, row = [line.split() for line in pullarm("bandits", "stats", name).strip().splitlines()[-3:]]
    assert (
        dict(zip(header, row, strict=True)).items()
        >= {"total_value": "2.5", "spent": "2.5", "budget": "800"}.items()
    )


def test_stats_speak_of_imported_rows(pullarm, service, bandit):
    service.call("POST", f"/bandits/{bandit}/import", {"rows": [{"arm": "sale", "reward": 1}] * 1000})
    assert "1,000 imported rows" in pullarm("bandits", "stats", bandit)


def test_listing_reads_every_page(pullarm, many_bandits):
    assert many_bandits <= set(pullarm("bandits", "list").split())
    assert many_bandits <= {bandit["name"] for bandit in pullarm("bandits", "list", "--json")["bandits"]}


@pytest.mark.parametrize(
    ("file", "text", "encoding"),
    [
        ("b.json", '{"arms": ["é"]}', "utf-8-sig"),
        ("b.json", '{"arms": ["é"]}\r\n', "utf-16"),
        ("b.toml", '[[arms]]\nid = "é"\nends_at = 2030-01-01T00:00:00Z', "utf-8"),
        ("B.TOML", 'arms = ["é"]\r\n', "utf-8-sig"),
    ],
)
def test_definition_files_as_editors_save_them(pullarm, name, tmp_path, file, text, encoding):
    (tmp_path / file).write_text(text, encoding)
    assert pullarm("bandits", "put", name, "-f", str(tmp_path / file), "--json")["arms"][0]["id"] == "é"


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        (["-f", "-"], '{"arms": [', "not a definition"),
        (["-f", "-"], '["a"]', "must hold an object"),
        (["a", "--set", "control"], "", "FIELD=VALUE"),
        (["a", "--set", "windw=1"], "", "windw"),
        (["a", "--set", "uniform_share=NaN"], "", "invalid_request"),
        (["a", "--policy", "{type: ucb}"], "", "not valid JSON"),
        (["a", "--key", "wrong"], "", "PULLARM_KEY"),
        (["a", "--key", "clé"], "", "ASCII"),
        (["a", "--url", "nonsense"], "", "--url must look like"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(pullarm, service, name, arguments, text, cause):
    assert cause in pullarm("bandits", "put", name, *arguments, input=text, exit_code=1)
    service.call("GET", f"/bandits/{name}", status=404)


def test_a_service_that_is_absent_or_is_something_else(pullarm, dead_url, proxy):
    assert "pullarm serve" in pullarm("bandits", "list", "--url", dead_url, exit_code=3)
    proxy.faults.extend(["bad_gateway", "login_page"])
    assert "502" in pullarm("keys", "list", "--url", proxy.url, exit_code=3)
    assert "Is it a pullarm service?" in pullarm("keys", "list", "--url", proxy.url, exit_code=1)


def test_users_text_stays_text(pullarm, service):
    name = service.create(["[/bold]:smile:", "\x1b[2Jtwo\nlines\u202e", "..", "a/b"])
    for command in ("get", "stats"):
        output = pullarm("bandits", command, name)
        assert "[/bold]:smile:" in output
        assert r"\x1b[2Jtwo\nlines\u202e" in output
    for arm in ("..", "a/b"):
        pullarm("bandits", "delete-arm", name, arm)
    assert len(pullarm("bandits", "get", name, "--json")["arms"]) == 2


def test_a_name_cannot_reach_into_another_route(pullarm, service, bandit):
    pullarm("bandits", "delete", f"{bandit}/arms/sale", "--yes", exit_code=1)
    assert len(service.call("GET", f"/bandits/{bandit}")["arms"]) == 2


def test_keys(pullarm, bandit, name):
    made = pullarm("keys", "create", name, "--role", "READ", "--bandit", f"{bandit}, other", "--json")
    assert (made["role"], made["bandits"]) == ("read", [bandit, "other"])
    assert pullarm("bandits", "stats", bandit, "--key", made["key"], "--json")["decisions"] == 0
    listed = pullarm("keys", "list")
    assert made["id"] in listed
    assert made["key"] not in listed
    pullarm("keys", "delete", made["id"])
    assert "unauthorized" in pullarm("bandits", "stats", bandit, "--key", made["key"], exit_code=1)
