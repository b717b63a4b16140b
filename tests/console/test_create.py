"""From a job to a bandit with code that works."""

import json
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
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
)
from tests.support.node import client_copy, node_app, run
from tests.support.programs import require
from tests.support.service import bearer, clean_environment


@pytest.fixture
def name():
    return f"b{uuid.uuid4().hex[:12]}"


def create(page):
    press(page, "Create")
    expect(card(page, "Connect your app")).to_be_visible()


def code(page, language):
    page.get_by_role("radio", name=language).check()
    expect(page.get_by_role("radio", name=language)).to_be_checked()
    return page.locator("main pre").all_text_contents()


def shell(line, **variables):
    require("curl")
    environment = clean_environment(no_proxy="*", **variables)
    return subprocess.run(["sh", "-c", line], env=environment, text=True, capture_output=True)


def run_python(source, key, monkeypatch):
    from pullarm_client import Client

    monkeypatch.setenv("PULLARM_KEY", key)
    # The code keeps the default timeout, which a busy machine could pass.
    monkeypatch.setitem(Client.__init__.__kwdefaults__, "timeout", 60)
    names = {}
    exec(source, names)
    return names


def run_typescript(source, key):
    patient = source.replace("new Client({", "new Client({ timeoutMs: 60_000,")
    declared = "declare const process: { env: Record<string, string | undefined> };"
    with tempfile.TemporaryDirectory(dir=node_app()) as folder:
        Path(folder, "app.mts").write_text(f"{declared}\n{patient}")
        options = "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"
        run(client_copy() / "node_modules/.bin/tsc", *options, "app.mts", cwd=folder)
        run("node", "app.mjs", cwd=folder, env=clean_environment(PULLARM_KEY=key))


def test_a_revenue_test_from_plain_words_to_working_code(page, service, visit, name, monkeypatch):
    visit("new")
    expect_accessible(page)
    page.get_by_role("link", name="An A/B test").click()
    fill(page, {"Name": f"Bütton test {name}!", "Variants": "Buy now, It's free"})
    page.get_by_role("radio", name="Revenue").check()
    field(page, "The most that one user's orders count for").fill("100")
    expect(page.locator(".chip")).to_have_text(["Buy now (control)", "It's free"])
    expect_accessible(page)
    create(page)
    bandit = f"button-test-{name}"
    assert definition(service, bandit)["policy"]["type"] == "split"

    press(page, "Make this key")
    press(dialog(page), "Make key")
    key = dialog(page).locator("pre").inner_text()
    press(page, "I have copied it")
    grant = service.call("GET", "/keys/self", headers=bearer(key))
    assert (grant["role"], grant["bandits"]) == ("decide", [bandit])

    check, choose, reward = code(page, "curl")
    assert json.loads(shell(check, PULLARM_KEY=key).stdout)["probabilities"].keys() == {
        "Buy now",
        "It's free",
    }
    assert all(shell(line, PULLARM_KEY=key).returncode for line in (choose, reward))
    app = run_python(*code(page, "Python"), key, monkeypatch)
    assert service.stats(bandit)["decisions"] == 0

    arm = json.loads(shell(choose, PULLARM_KEY=key, USER_ID="ann").stdout)["arm"]
    shell(reward, PULLARM_KEY=key, USER_ID="ann", AMOUNT="40", ORDER_ID="1")
    assert app["choose"]("ann", {"device": "ios"}).arm == arm
    app["report_result"]("ann", 40, "2")
    assert service.stats(bandit)["total_reward"] == 80

    (source,) = code(page, "TypeScript")
    run_typescript(f'{source}\nawait choose("ann");\nawait reportResult("ann", 25, "3");', key)
    stats = service.stats(bandit)
    assert (stats["decisions"], stats["total_reward"]) == (1, 100)
    assert "YOUR_BROWSER_KEY" in code(page, "Web page")[0]
    expect(page.locator("main")).to_contain_text("the browser role")
    expect_accessible(page)


def test_the_other_jobs_give_bandits_that_their_code_can_drive(page, service, visit, name, monkeypatch):
    def app():
        return run_python(*code(page, "Python"), service.key, monkeypatch)

    visit("new/ads")
    fill(page, {"Name": f"{name}-ads", "Ads": "shoes.com\nHats, caps"})
    fill(page, {"Bid of shoes.com": "1.5", "Daily budget of shoes.com": "200", "Bid of Hats, caps": "0.4"})
    create(page)
    shoes, hats = definition(service, f"{name}-ads")["arms"]
    assert (shoes["value"], shoes["budget"]["amount"], hats["value"], hats["budget"]) == (1.5, 200, 0.4, None)
    ads = app()
    choice = ads["choose"]("ann", "house")
    ads["report_result"](choice.decision_id)
    assert service.stats(f"{name}-ads")["total_value"] == {"shoes.com": 1.5, "Hats, caps": 0.4}[choice.arm]

    visit("new/feed")
    fill(page, {"Name": f"{name}-feed"})
    create(page)
    assert "probabilities" in shell(code(page, "curl")[0], PULLARM_KEY=service.key).stdout
    assert service.stats(f"{name}-feed")["arms"] == []
    feed = app()
    slots = feed["choose"]("ann", ["a", "b", "c"], 2, ["a", "b"]).slots
    assert feed["report_result"](slots[1].decision_id) == "recorded"

    visit("new/best")
    fill(page, {"Name": f"{name}-fast", "Variants": "old\nnew"})
    page.get_by_role("radio", name="A number to keep low").check()
    fill(page, {"The highest value that counts": "5000"})
    page.get_by_text("Advanced").click()
    field(page, "Policy").select_option("epsilon_greedy")
    fill(page, {"epsilon": "0.3"})
    create(page)
    assert definition(service, f"{name}-fast")["policy"] == {"type": "epsilon_greedy", "epsilon": 0.3}
    fast = app()
    fast["choose"]("ann")
    fast["report_result"]("ann", 230)
    assert service.stats(f"{name}-fast")["total_reward"] == -230


def test_mistakes_are_named_beside_their_fields_and_nothing_typed_is_lost(page, service, visit):
    taken = service.create()
    page.set_viewport_size(PHONE)
    visit("new/ab-test")
    press(page, "Create")
    expect_error(page, "Name", "Fill this in")
    fill(page, {"Name": "тест"})
    press(page, "Create")
    expect_error(page, "Name", "letters from a to z")
    fill(page, {"Name": taken})
    for variants, complaint in ("only\n \n", "at least two"), ("a\nb\n a", "“a” is there twice"):
        fill(page, {"Variants": variants})
        press(page, "Create")
        expect_error(page, "Variants", complaint)
    fill(page, {"Variants": "x\ty", "Share of users who take part": "1,5"})
    press(page, "Create")
    expect_error(page, "Share of users who take part", "without commas")
    fill(page, {"Share of users who take part": "10%"})
    press(page, "Create")
    expect_error(page, "Name", f"There is a bandit named {taken} already")
    assert list(service.arm_stats(taken)) == ["a", "b"]
    expect_accessible(page)

    follow(page, "New")
    page.go_back()
    expect(field(page, "Variants")).to_have_value("x\ty")
    fill(page, {"Name": f"{taken}-2"})
    create(page)
    assert definition(service, f"{taken}-2")["coverage"] == 0.1


def test_a_lost_answer_is_not_taken_for_a_taken_name(page, service, visit, name):
    def lose_the_answer(route):
        if route.request.method != "PUT":
            return route.continue_()
        route.fetch()
        return route.abort()

    visit("new/ab-test")
    page.route(f"**/bandits/{name}", lose_the_answer)
    fill(page, {"Name": name, "Variants": "a\nb"})
    create(page)


def test_by_keyboard_alone(page, service, visit, name):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reached {target}")

    def activate(role, label):
        tab_to(page.get_by_role(role, name=label).last)
        page.keyboard.press("Enter")

    visit("new")
    activate("link", "An A/B test")
    for label, text in ("Name", name), ("Variants", "red\nblue"):
        tab_to(field(page, label))
        page.keyboard.type(text)
    activate("button", "Create")
    activate("button", "Roll back")
    expect(dialog(page).get_by_role("button", name="Close")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Roll back")).to_be_focused()
    activate("button", "Ship")
    page.keyboard.press("ArrowDown")
    activate("button", "Ship to everyone")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert definition(service, name)["serve"] == "blue"
