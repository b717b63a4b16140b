"""Keys and what each may see, the log, and one user's data."""

import csv
import json
import uuid

from playwright.sync_api import expect

from pullarm.offline.tables.formulas import unguard
from tests.console.steps import (
    card,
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
from tests.support.service import bearer


def test_keys_are_made_used_and_revoked(page, service, visit):
    bandit, name = service.create(), f"<b>{uuid.uuid4().hex}"
    visit("keys")
    press(page, "Make a key")
    fill(page, {"Name": name, "Bandits": "no such!"})
    page.get_by_role("radio", name="Read only").check()
    press(page, "Make key")
    expect_error(page, "Bandits", "cannot be a bandit's name")
    fill(page, {"Bandits": bandit})
    press(page, "Make key")
    key = dialog(page).locator("pre").inner_text()
    press(page, "I have copied it")
    headers = bearer(key)
    assert [each["name"] for each in service.call("GET", "/bandits", headers=headers)["bandits"]] == [bandit]
    expect_accessible(page)

    if field(page, "Find keys").count():
        field(page, "Find keys").fill(name)
    press(page, f"Revoke {name}")
    save(page, "Revoke key")
    wait_until(
        lambda: service.http.get("/bandits", headers=headers).status_code == 401, "the key to be refused"
    )


def test_a_rate_limit_is_shown_unrounded(page, service, visit):
    name = uuid.uuid4().hex
    service.call("POST", "/keys", {"name": name, "role": "decide", "requests_per_second": 0.25})
    visit("keys")
    expect(page.locator("tbody tr").first).to_be_visible()
    if field(page, "Find keys").count():
        field(page, "Find keys").fill(name)
    expect(page.locator("tr", has_text=name).locator("[data-title='Requests a second']")).to_have_text("0.25")


def test_a_read_key_sees_no_control_that_it_cannot_use(page, service):
    bandit, other = service.create(metrics={"refund": {}}), service.create()
    reader = service.call("POST", "/keys", {"name": "wall", "role": "read", "bandits": [bandit]})
    server = service.call("POST", "/keys", {"name": "app", "role": "decide"})
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto(service.url)
    for key, answer in ("wrong", "is wrong"), (server["key"], "needs a read key"), ("ключ", "ASCII"):
        fill(page, {"API key": key})
        press(page, "Open the console")
        expect_error(page, "API key", answer)
    expect_accessible(page)
    fill(page, {"API key": f" {reader['key']} "})
    press(page, "Open the console")
    expect(page.locator("main a")).to_have_text([bandit])
    expect(page.get_by_role("navigation", name="Console").get_by_role("link")).to_have_text(
        ["Bandits", "Users"]
    )
    follow(page, bandit)
    expect(page.get_by_role("link", name="Try it")).to_have_count(0)
    for tab, title, buttons in (
        ("Results", "Verdict", []),
        ("Arms", "Arms", []),
        ("Settings", "Learning", ["Show as JSON"]),
        ("Code", "Connect your app", ["Copy"] * 4),
        ("Data", "Latest decisions", ["Download", "Look up"]),
    ):
        follow(page, tab)
        expect(card(page, title)).to_be_visible()
        expect(page.locator("main button")).to_have_text(buttons)
    for path in "keys", "new", f"bandits/{other}":
        page.goto(f"{service.url}/#/{path}")
        expect(page.get_by_role("heading", name="Not allowed")).to_be_visible()

    assert page.evaluate("() => localStorage.length") == 0
    assert all(each.url.startswith(service.url) and reader["key"] not in each.url for each in requests)
    service.call("DELETE", f"/keys/{reader['id']}")
    expect(page.get_by_text("no longer accepted")).to_be_visible()


def test_the_log_is_downloaded_whole_and_a_decision_is_found(page, service, visit):
    arms = ["=1+1", 'say "hé", twice\nover']
    bandit = service.create(arms, policy="split")
    service.batch(
        "choose", bandit, [{"context": {"device": "ios"}, "unit": f"+{each}"} for each in range(1500)]
    )
    choice = service.choose(bandit, decision_id="view/1")
    service.reward(bandit, "view/1", 0.5)
    log = service.http.get(f"/bandits/{bandit}/log").text
    visit(f"bandits/{bandit}/data")
    expect(rows(page, "Latest decisions")).to_have_count(15)

    def download(kind):
        field(page, "Format").select_option(label=kind)
        with page.expect_download() as started:
            press(page, "Download")
        return started.value.path()

    assert download("JSON Lines, with every field").read_text() == log
    with download("CSV, for a spreadsheet").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    assert not any(cell.startswith(("=", "+")) for row in table for cell in row.values())
    logged = [(row["arm"], row["unit"] or "") for row in map(json.loads, log.splitlines())]
    assert [(unguard(row["arm"]), unguard(row["unit"])) for row in table] == logged
    assert (json.loads(table[0]["context"]), table[-1]["reward"]) == ({"device": "ios"}, "0.5")

    fill(page, {"Decision id": "view/2"})
    press(page, "Look up")
    expect_error(page, "Decision id", "no such decision")
    expect_accessible(page)
    fill(page, {"Decision id": "view/1"})
    press(page, "Look up")
    shown = json.loads(dialog(page).locator("pre").inner_text())
    assert (shown["arm"], shown["reward"]) == (choice["arm"], 0.5)


def test_a_user_is_looked_up_and_erased(page, service, visit):
    bandit, user = service.create(policy="split"), f"ann+{uuid.uuid4().hex}@example.com"
    arm = service.choose(bandit, unit=user, context={"city": "Oslo"})["arm"]
    visit("users")
    fill(page, {"User id": "nobody"})
    press(page, "Look up")
    expect(page.locator("main")).to_contain_text("Nothing is stored about nobody")
    fill(page, {"User id": user})
    press(page, "Look up")
    expect(card(page, bandit)).to_contain_text(f"Their arm is {arm}.")
    expect(rows(page, bandit)).to_contain_text("Oslo")
    expect_accessible(page)
    assert "ann" not in page.url
    press(page, "Erase")
    expect(dialog(page)).to_contain_text("cannot be undone")
    save(page, "Erase user")
    expect(page.locator("main")).to_contain_text("has been erased")
    assert "Oslo" not in page.locator("main").inner_text() + service.http.get(f"/bandits/{bandit}/log").text
