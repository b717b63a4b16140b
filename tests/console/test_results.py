"""What each kind of bandit shows, checked against the API and against what the traffic really did."""

from random import Random

import pytest
from playwright.sync_api import expect

from tests.console.steps import (
    PHONE,
    card,
    expect_accessible,
    expect_error,
    fill,
    follow,
    play,
    press,
    report_when,
    rows,
)
from tests.support.redis_servers import wait_until

PAINTED_SHARE = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((value, at) => at % 4 === 3 && value).length / (data.length / 4);
}"""
MARKUP = "<img src=x onerror=alert(1)>"


def figures_in(row, column):
    """The numbers in a cell, with percentages as shares."""
    words = row.locator(f"[data-title='{column}']").inner_text().replace("\N{MINUS SIGN}", "-").split()
    return [float(word.rstrip("%")) / (100 if "%" in word else 1) for word in words if word != "to"]


def test_an_ab_test_reads_in_percentages_with_metrics_and_segments(page, service, visit):
    metrics = {"refund": {"goal": "min", "guardrail": True}}
    bandit = service.create(["old", MARKUP, "pushy"], policy="split", metrics=metrics, segments=["device"])
    random, rates = Random(1), {"old": 0.2, MARKUP: 0.5, "pushy": 0.2}
    requests = [{"context": {"device": device}} for device in ["ios", "web"] * 1200]
    choices = play(service, bandit, requests, lambda arm, _: random.random() < rates[arm])
    refunds = [
        {"decision_id": each["decision_id"], "metric": "refund", "reward": each["arm"] == "pushy"}
        for each in choices
    ]
    service.batch("reward", bandit, refunds)
    report = report_when(service, bandit, lambda report: report["metrics"]["refund"]["arms"][2]["harmed"])
    visit(f"bandits/{bandit}")

    expect(card(page, "Verdict").get_by_role("heading")).to_have_text(f"{MARKUP} is the winner")
    expect(card(page, "Verdict")).to_contain_text(report["winner_reason"])
    row, arm = rows(page, "Result").nth(1), report["arms"][1]
    assert figures_in(row, "Rate") == pytest.approx([arm["mean_reward"], *arm["interval"]], abs=0.00051)
    effect = [arm["relative_effect"], *arm["relative_interval"]]
    assert figures_in(row, "Against the control") == pytest.approx(effect, abs=0.0051)
    expect(rows(page, "Metrics and guardrails").filter(has_text="harmed")).to_contain_text("pushy")
    expect(rows(page, "Segments")).to_have_count(4)
    for meaningless in "Regret", "even split":
        expect(page.locator("main")).not_to_contain_text(meaningless)

    page.get_by_role("radio", name="24h").check()
    page.reload()
    expect(page.get_by_role("radio", name="24h")).to_be_checked()
    chart = page.get_by_role("group", name="Traffic over time")
    assert chart.locator("canvas").evaluate(PAINTED_SHARE) > 0.5
    chart.press("End")
    expect(chart.get_by_role("listitem")).to_have_count(3)
    expect_accessible(page)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    expect_accessible(page)

    press(page, "Ship")
    page.get_by_label("Arm to ship").select_option(label="pushy")
    expect(page.get_by_role("dialog")).to_contain_text("It harms the guardrail refund")
    expect(page.locator("main").locator("script, img")).to_have_count(0)


def test_open_windows_show_interim_figures_and_no_verdict(page, service, visit):
    bandit = service.create(policy="split", reward_range=[0, 5000], aggregation="sum")
    choice = service.choose(bandit, arms=["b"])
    service.reward(bandit, choice["decision_id"], 1850, reward_id="order")
    visit(f"bandits/{bandit}")
    expect(rows(page, "So far").last).to_contain_text("1,850.00")
    expect(card(page, "Verdict").get_by_role("heading")).to_have_text("Too early to say")


def test_a_number_to_keep_low_is_shown_without_its_minus(page, service, visit):
    bandit = service.create(["old", "fast"], policy="split", reward_range=[-500, 0], default_reward="ignore")
    play(service, bandit, 1000, lambda arm, _: {"old": -400, "fast": -200}[arm])
    report_when(service, bandit, lambda report: report["winner"])
    visit(f"bandits/{bandit}")
    fast = rows(page, "Result").last
    mean, low, high = figures_in(fast, "Average")
    assert low <= mean == 200 <= high
    expect(fast.locator("span.better")).to_have_text("\N{MINUS SIGN}50%")


def test_ads_lead_with_money_and_spend(page, service, visit):
    budget = {"amount": 1e6, "period_seconds": 86400}
    over = {"id": "over", "ends_at": "2020-01-01T00:00:00Z"}
    bandit = service.create([{"id": "shoes", "value": 18.5, "budget": budget}, over])
    play(service, bandit, 100, lambda *_: 1)
    visit(f"bandits/{bandit}")
    expect(card(page, "Verdict").get_by_role("heading")).to_have_text("The ads have earned 1,850.00")
    expect(rows(page, "Spend").first).to_contain_text("of 1,000,000.00 a day")
    expect(rows(page, "Spend").first.locator("[data-title=Bid]")).to_have_text("18.50")
    expect(rows(page, "Spend").last).to_contain_text("ended")
    expect_accessible(page)


def test_a_feed_shows_its_lift_and_model_and_a_trial_stores_nothing(page, service, visit):
    bandit = service.create([], open_arms=True, baseline_share=0.3)
    random, topics = Random(2), ["sport", "food"]

    def reader():
        context = {"likes": random.choice(topics), "noise": random.choice("xy")}
        return {"arms": ["dull", *topics], "baseline": ["dull"], "context": context}

    for _ in range(6):
        play(
            service,
            bandit,
            [reader() for _ in range(300)],
            lambda arm, asked: arm == asked["context"]["likes"],
        )
        service.stats(bandit)
    report = report_when(service, bandit, lambda report: (report["baseline"]["lift_interval"] or [0])[0] > 0)
    visit(f"bandits/{bandit}")
    expect(card(page, "Verdict").get_by_role("heading")).to_contain_text("better than your app's own choice")
    expect(card(page, "Verdict")).to_contain_text(report["baseline"]["reason"])
    expect(rows(page, "What matters").first).to_contain_text("likes")
    expect(rows(page, "Who likes what").filter(has_text="likes: food").locator(".arm")).to_have_text("food")
    expect(page.locator("main")).not_to_contain_text("winner")
    expect_accessible(page)

    follow(page, "Try it")
    fill(page, {"Context": "likes food"})
    press(page, "Try it")
    expect_error(page, "Context", "name: value")
    fill(page, {"Context": "likes: food\nnoise: x"})
    press(page, "Try it")
    expect(rows(page, "What it would do").first.locator("bdi")).to_have_text("food")
    expect_accessible(page)
    fill(page, {"Context": "[1, 2]"})
    with page.expect_response("**/choose"):
        press(page, "Try it")
    assert service.stats(bandit)["decisions"] == 1800
    service.choose(bandit, context=[1, 2, 3])  # The trial's vector has not fixed the length.


def test_a_lift_that_rounds_to_nothing_keeps_its_first_digit(page, service, visit):
    bandit = service.create([], open_arms=True)
    service.choose(bandit, arms=["a", "b"])
    report = service.call("GET", f"/bandits/{bandit}/report")
    tiny = {"lift": 1e-4, "lift_interval": [5e-5, 2e-4], "relative_lift": 2e-4}
    page.route("**/report", lambda route: route.fulfill(json=report | tiny))
    visit(f"bandits/{bandit}")
    expect(card(page, "Verdict").get_by_role("heading")).to_have_text(
        "It does 0.0% better than an even split"
    )


def test_a_log_that_lost_rows_says_so_and_the_charts_outlive_it(page, service, visit):
    bandit = service.create(policy="split", retention_bytes=0, reward_window_seconds=1)
    service.batch("choose", bandit, 400)
    wait_until(lambda: not service.http.get(f"/bandits/{bandit}/log").text, "the log to be trimmed")
    visit(f"bandits/{bandit}")
    expect(page.locator("canvas")).to_have_count(2)
    expect(page.locator("main")).to_contain_text("The log has lost rows")
