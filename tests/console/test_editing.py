"""A bandit's whole life: its settings and arms, ramping, shipping, resetting and deleting."""

import re

from playwright.sync_api import expect

from tests.console.steps import (
    PHONE,
    card,
    definition,
    dialog,
    expect_accessible,
    expect_error,
    field,
    fill,
    follow,
    press,
    rows,
    save,
)
from tests.support.redis_servers import wait_until

AWKWARD_IDS = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    'say "hi", it\'s\nnew',
    "..",
    "__proto__",
    "a/b?c#d%",
    "\u202ereversed",
    "w" * 256,
]


def paused(service, bandit):
    return [arm["id"] for arm in definition(service, bandit)["arms"] if arm["paused"]]


def expect_button(page, name):
    expect(page.get_by_role("button", name=name, exact=True)).to_be_enabled()


def test_every_field_of_a_definition_has_a_control(page, service, visit):
    limits = {"budget": {"amount": 5}, "frequency_cap": {"count": 1, "period_seconds": 60}}
    bandit = service.create([{"id": "a", **limits}], open_arms=True, metrics={"refund": {}})
    schemas = service.call("GET", "/openapi.json")["components"]["schemas"]

    def fields_behind(*buttons):
        names = set()
        for button in buttons:
            press(page, button)
            expect(dialog(page)).to_be_visible()
            names |= set(dialog(page).locator("[name]").evaluate_all("all => all.map(each => each.name)"))
            page.keyboard.press("Escape")
        return {part for name in names for part in name.split(".")}

    def properties(*names):
        return {each for name in names for each in schemas[name]["properties"]}

    visit(f"bandits/{bandit}/settings")
    sections = ["Traffic", "What is measured", "Comparison", "Learning", "How long data is kept"]
    settings = fields_behind(*(f"Edit: {section}" for section in sections), "Give everyone one arm")
    assert properties("Bandit") - settings == {"name", "arms", "metrics"}
    assert properties("Metric") <= fields_behind("Edit refund")
    expect_accessible(page)
    follow(page, "Arms")
    assert properties("Arm", "Budget", "FrequencyCap") - fields_behind("Edit a") == {"paused"}


def test_ramp_ship_roll_back_resume_reset_and_delete(page, service, visit):
    bandit = service.create(["old", "new"], policy="split", coverage=0.1)

    def served():
        return {choice["arm"] for choice in service.batch("choose", bandit, 60)}

    visit(f"bandits/{bandit}")
    press(page, "Change traffic")
    fill(page, {"Share of users who take part": "100", "Weight of new": "3"})
    expect(dialog(page)).to_contain_text("75% of the test's traffic")
    expect_accessible(page)
    save(page)
    saved = definition(service, bandit)
    assert (saved["coverage"], saved["policy"]["weights"]) == (1, {"old": 1, "new": 3})

    expect(page.locator(".subtitle")).not_to_contain_text("take part")
    press(page, "Change traffic")
    fill(page, {"Share of users who take part": "0"})
    press(page, "Save")
    expect(dialog(page)).to_contain_text("Nobody will take part")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(1)
    page.keyboard.press("Escape")
    assert definition(service, bandit)["coverage"] == 1

    press(page, "Ship")
    field(page, "Arm to ship").select_option(label="new")
    expect(dialog(page)).to_contain_text("There is no winner")
    save(page, "Ship to everyone")
    expect(card(page, "Verdict")).to_contain_text("Shipped: everyone gets new")
    assert served() == {"new"}
    press(page, "Roll back")
    save(page, "Roll back")
    expect(card(page, "Verdict")).to_contain_text("Rolled back: everyone gets old")
    assert served() == {"old"}
    press(page, "Resume")
    save(page, "Resume")
    assert served() == {"old", "new"}

    follow(page, "Settings")
    for action in "Reset", "Delete":
        press(page, action)
        expect(dialog(page)).to_contain_text("cannot be undone")
        press(dialog(page), action)
        expect_error(page, f"Type {bandit} to confirm", "Fill this in")
        fill(page, {f"Type {bandit} to confirm": bandit})
        save(page, action)
        if action == "Reset":
            assert service.stats(bandit)["decisions"] == 0
    service.call("GET", f"/bandits/{bandit}", status=404)
    expect(page).to_have_url(re.compile("#/$"))


def test_settings_send_only_what_changed_and_undo_nobody(page, service, visit):
    bandit = service.create(policy="split")
    service.choose(bandit)
    visit(f"bandits/{bandit}/settings")
    press(page, "Edit: What is measured")
    fill(page, {"Wait for a result for": "2", "Name of the result": "Sign up"})
    service.call("PATCH", f"/bandits/{bandit}", {"out_of_range": "clip", "reward_window_seconds": 60})
    press(page, "Save")
    expect_error(page, "Wait for a result for", "Someone else changed this")
    save(page)
    saved = definition(service, bandit)
    assert [saved[each] for each in ("reward_window_seconds", "reward_metric", "out_of_range")] == [
        7200,
        "sign-up",
        "clip",
    ]

    press(page, "Edit: What is measured")
    fill(page, {"Lowest result": "9"})
    press(page, "Save")
    expect_error(page, "Lowest result", "The first number must be below the second.")
    fill(page, {"Lowest result": "0", "Highest result": "50"})
    press(page, "Save")
    expect(dialog(page)).to_contain_text("must be reset")
    assert service.stats(bandit)["decisions"] == 1
    fill(page, {f"Type {bandit} to confirm": bandit})
    save(page, "Reset and save")
    assert (definition(service, bandit)["reward_range"], service.stats(bandit)["decisions"]) == ([0, 50], 0)

    press(page, "Add a metric")
    fill(page, {"Name": "refund"})
    field(page, "Better is").select_option(label="Less of it")
    page.get_by_label("It is a guardrail").check()
    save(page, "Add metric")
    assert (
        definition(service, bandit)["metrics"]["refund"].items() >= {"goal": "min", "guardrail": True}.items()
    )
    press(page, "Remove refund")
    save(page, "Remove metric")
    assert definition(service, bandit)["metrics"] == {}


def test_arms_are_added_edited_renamed_and_removed_with_all_else_kept(page, service, visit):
    sale = {"id": "sale", "payload": {"sku": 2**63 + 1, "price": 1.0, "note": None}, "features": {"off": 0.2}}
    bandit = service.create(["plian", sale], policy={"type": "split", "weights": {"plian": 9, "sale": 1}})
    before = service.http.get(f"/bandits/{bandit}").text
    visit(f"bandits/{bandit}/arms")
    expect(rows(page, "Arms").last).to_contain_text('"sku":9223372036854775809')
    press(page, "Edit plian")
    fill(page, {"Name": "plain"})
    save(page)
    assert service.http.get(f"/bandits/{bandit}").text == before.replace("plian", "plain").replace(
        '"plain":9.0,"sale":1.0', '"sale":1.0,"plain":9.0'
    )

    press(page, "Add an arm")
    fill(page, {"Name": " ", "Weight": "2", "Payload": "{oops"})
    press(page, "Add arm")
    expect_error(page, "Name", "Fill this in")
    expect(dialog(page)).to_contain_text("This is not valid JSON")
    page.keyboard.press("Escape")
    press(page, "Add an arm")
    expect(field(page, "Payload")).to_have_value("{oops")
    fill(page, {"Name": "sale", "Payload": '{"sku": 9007199254740993}'})
    press(page, "Add arm")
    expect_error(page, "Name", "has an arm of that name already")
    page.get_by_text("Advanced").click()
    fill(page, {"Name": "ad", "Bid": "2.5", "Budget": "500", "Most times for one user": "3"})
    fill(page, {"Starts": "2040-07-02T09:00", "Ends": "2040-07-01T09:00"})
    press(page, "Add arm")
    expect_error(page, "Ends", "It must be after the start.")
    expect_accessible(page)
    fill(page, {"Ends": "2040-07-03T09:00"})
    save(page, "Add arm")
    saved = definition(service, bandit)
    assert saved["policy"]["weights"]["ad"] == 2
    assert (
        saved["arms"][2].items()
        >= {
            "payload": {"sku": 2**53 + 1},
            "value": 2.5,
            "starts_at": "2040-07-02T07:00:00Z",
            "budget": {"amount": 500, "period_seconds": 86400, "per": "reward"},
            "frequency_cap": {"count": 3, "period_seconds": 86400},
        }.items()
    )

    press(page, "Edit ad")
    page.get_by_text("Advanced").click()
    fill(page, {"Budget": ""})
    save(page)
    assert definition(service, bandit)["arms"][2] == saved["arms"][2] | {"budget": None}
    press(page, "Remove ad")
    save(page, "Remove arm")
    assert definition(service, bandit)["policy"]["weights"] == {"plain": 9, "sale": 1}


def test_fractional_weights_add_up_without_a_rounding_error(page, service, visit):
    bandit = service.create(policy={"type": "split", "weights": {"a": 0.1, "b": 0.2}})
    visit(f"bandits/{bandit}/arms")
    press(page, "Add an arm")
    expect(dialog(page)).to_contain_text("The weights now add up to 0.3.")


def test_pausing_twice_quickly_or_to_the_last_arm(page, service, visit):
    bandit = service.create(["a", "b", "c", "d"])
    visit(f"bandits/{bandit}/arms")
    # The second press comes just as the button turns into Resume.
    page.get_by_role("button", name="Pause a").evaluate(
        """button => {
          new MutationObserver(() => button.click()).observe(button, { attributeFilter: ["aria-label"] });
          button.click();
        }"""
    )
    expect_button(page, "Resume a")
    assert paused(service, bandit) == ["a"]

    page.get_by_role("button", name=re.compile("^Pause")).evaluate_all(
        "all => all.forEach(each => each.click())"
    )
    expect(dialog(page)).to_contain_text("Every request for this bandit will fail")
    assert paused(service, bandit) == ["a", "b", "c"]
    save(page, "Pause it")
    expect(page.locator("main")).to_contain_text("Every arm is paused")


def test_an_edit_made_meanwhile_is_kept(page, service, visit):
    bandit = service.create()
    visit(f"bandits/{bandit}/arms")

    def edit_first(route):
        service.call("PATCH", f"/bandits/{bandit}/arms/a", {"payload": "theirs"})
        route.continue_()

    page.route("**/arms/a", edit_first, times=1)
    press(page, "Pause a")
    expect(page.get_by_role("button", name="Resume a")).to_be_visible()
    assert definition(service, bandit)["arms"][0]["payload"] == "theirs"


def test_a_save_that_fails_after_its_dialog_was_closed_says_so(page, service, visit):
    bandit, held = service.create(), []
    visit(f"bandits/{bandit}/arms")
    page.route("**/arms/c", lambda route: held.append(route))
    press(page, "Add an arm")
    fill(page, {"Name": "c"})
    press(page, "Add arm")
    page.keyboard.press("Escape")
    # Playwright runs route handlers only during its own calls.
    wait_until(lambda: page.evaluate("() => true") and held, "the request")
    held[0].abort()
    expect(page.locator(".toast.failure")).to_contain_text("Add an arm failed. The service did not answer")
    press(page, "Add an arm")
    expect(field(page, "Name")).to_have_value("c")


def test_awkward_ids_stay_text_and_controls_fit_a_finger(page, service, visit):
    bandit = service.create(AWKWARD_IDS, policy={"type": "split", "weights": dict.fromkeys(AWKWARD_IDS, 1)})
    page.set_viewport_size(PHONE)
    visit(f"bandits/{bandit}/arms")
    assert rows(page, "Arms").locator("bdi").all_text_contents() == AWKWARD_IDS
    heights = page.locator("button, select, nav a").evaluate_all("all => all.map(each => each.offsetHeight)")
    assert min(heights) >= 44
    expect_accessible(page)
    for arm in "..", "__proto__", "a/b?c#d%":
        press(page, f"Pause {arm}")
        expect(page.get_by_role("button", name=f"Resume {arm}", exact=True)).to_be_focused()
    assert paused(service, bandit) == ["..", "__proto__", "a/b?c#d%"]
    press(page, "Remove ..")
    save(page, "Remove arm")
    expect(page.get_by_role("button", name="Remove ..")).to_have_count(0)
    press(page, "Change traffic")
    fill(page, {"Weight of __proto__": "5"})
    save(page)
    weights = dict.fromkeys(set(AWKWARD_IDS) - {".."}, 1) | {"__proto__": 5}
    assert definition(service, bandit)["policy"]["weights"] == weights
    expect(page.locator("main").locator("script, img")).to_have_count(0)


def test_many_arms_are_sorted_naturally_paged_and_found(page, service, visit):
    arms = [{"id": f"ad-{number}", "payload": f"Headline {number}!"} for number in range(2000)]
    bandit = service.create(arms, policy="split")
    service.batch("choose", bandit, [{"arms": ["ad-1234"]}] * 100)
    page.set_viewport_size(PHONE)
    visit(f"bandits/{bandit}/arms")
    names = rows(page, "Arms").locator(".arm bdi")
    expect(names.first).to_have_text("ad-1234")
    expect(rows(page, "Arms").first.locator("[data-title='Traffic, last hour']")).to_have_text("100.0%")
    press(page, "Arm")
    expect(names).to_have_text([f"ad-{number}" for number in range(15)])
    press(page, "Next")
    expect(names.first).to_have_text("ad-15")
    expect(names.first).to_be_in_viewport()
    field(page, "Find arms").fill("headline 1999")
    expect(names).to_have_text(["ad-1999"])
