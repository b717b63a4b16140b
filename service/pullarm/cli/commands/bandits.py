"""`pullarm bandits`."""

import json
import tomllib
from typing import Annotated, Any

import typer

from pullarm.cli.output import fail, print_json, print_table, safe, say
from pullarm.cli.remote import DEFAULT_URL, Json, Key, Remote, Url, path

app = typer.Typer()
group = typer.Typer(help="Create, change and look at bandits.", no_args_is_help=True)
app.add_typer(group, name="bandits")

Name = Annotated[str, typer.Argument(help="The bandit's name.")]
ArmId = Annotated[str, typer.Argument(metavar="ARM", help="The arm's id.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Fields = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Set a field to JSON or plain text. Repeatable."),
]


@group.command("list")
def list_bandits(url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False) -> None:
    """List the bandits."""
    remote = Remote(url, key)
    bandits, after = [], ""
    while after is not None:
        page = remote.call("GET", "/bandits", params={"after": after})
        bandits += page["bandits"]
        after = page["next"]
    if as_json:
        return print_json({"bandits": bandits})
    rows = [(b["name"], b["policy"]["type"], len(b["arms"]), b["reward_window_seconds"]) for b in bandits]
    return print_table(["name", "policy", "arms", "window (s)"], rows)


@group.command()
def get(name: Name, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False) -> None:
    """Show a bandit's definition."""
    definition = Remote(url, key).call("GET", path("bandits", name))
    if as_json:
        return print_json(definition)
    fields = [(field, _text(value)) for field, value in definition.items() if field != "arms"]
    print_table(["field", "value"], fields, name)
    arms = [
        (
            arm["id"],
            arm.get("paused"),
            arm.get("value"),
            _text(arm.get("features")),
            _text(arm.get("payload")),
        )
        for arm in definition["arms"]
    ]
    return print_table(["arm", "paused", "value", "features", "payload"], arms)


@group.command()
def put(
    name: Name,
    arms: Annotated[list[str] | None, typer.Argument(metavar="[ARM]...", help="The arms' ids.")] = None,
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Option("--file", "-f", help="A whole definition, as JSON or in a .toml file; - is stdin."),
    ] = None,
    policy: Annotated[str | None, typer.Option(help="A type's name, or the policy's JSON.")] = None,
    fields: Fields = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Create a bandit, or replace its definition. What it learned is kept."""
    definition = _read_definition(file) if file else {}
    if arms:
        definition["arms"] = arms
    if policy is not None:
        definition["policy"] = _value(policy)
    saved = Remote(url, key).call(
        "PUT", path("bandits", name), content=json.dumps(definition | _parse(fields))
    )
    _print_saved(name, saved, as_json)


@group.command()
def update(
    name: Name, fields: Fields = None, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False
) -> None:
    """Change some fields of a bandit, and leave the others."""
    remote, changes = Remote(url, key), _parse(fields)
    definition, unchanged = _fetch(remote, name)
    body = json.dumps(definition | changes)
    _print_saved(name, remote.call("PUT", path("bandits", name), content=body, headers=unchanged), as_json)


@group.command()
def set_arm(
    name: Name,
    arm: ArmId,
    fields: Fields = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Add an arm, or change some of its fields: features, payload, paused, value."""
    remote, changes = Remote(url, key), _parse(fields)
    definition, unchanged = _fetch(remote, name)
    current: dict[str, Any] = next((known for known in definition["arms"] if known["id"] == arm), {})
    current.pop("id", None)
    body = json.dumps(current | changes)
    saved = remote.call("PUT", path("bandits", name, "arms", arm), content=body, headers=unchanged)
    _print_saved(name, saved, as_json)


@group.command()
def delete_arm(
    name: Name, arm: ArmId, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False
) -> None:
    """Stop serving an arm. What was learned of it is kept."""
    Remote(url, key).call("DELETE", path("bandits", name, "arms", arm))
    return print_json({"deleted": arm}) if as_json else say(f"Removed {safe(arm)} from {name}.")


@group.command()
def stats(name: Name, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False) -> None:
    """Show each arm's traffic and rewards."""
    totals = Remote(url, key).call("GET", path("bandits", name, "stats"))
    if as_json:
        return print_json(totals)
    counts = ["decisions", "rewarded_decisions", "total_reward"]
    columns = [*counts, "estimated_regret", "stored_bytes"]
    print_table(columns, [[totals[column] for column in columns]], name)
    columns = ["id", *counts, "mean_reward"]
    return print_table(columns, [[arm[column] for column in columns] for arm in totals["arms"]])


@group.command()
def reset(
    name: Name, yes: Yes = False, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False
) -> None:
    """Forget a bandit's log and all that it learned. Its definition stays."""
    if not yes:
        typer.confirm(f"Forget all that {safe(name)} has learned?", abort=True, err=True)
    Remote(url, key).call("POST", path("bandits", name, "reset"))
    return print_json({"reset": name}) if as_json else say(f"Reset {name}.")


@group.command()
def delete(
    name: Name, yes: Yes = False, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False
) -> None:
    """Delete a bandit with all its data."""
    if not yes:
        typer.confirm(f"Delete {safe(name)} with all its data?", abort=True, err=True)
    Remote(url, key).call("DELETE", path("bandits", name))
    return print_json({"deleted": name}) if as_json else say(f"Deleted {name}.")


def _fetch(remote: Remote, name: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The definition, and the header that makes a change fail if someone else's came first."""
    with remote.stream("GET", path("bandits", name)) as response:
        return remote.json(response), {"If-Match": response.headers["ETag"]}


def _read_definition(file: typer.FileBinaryRead) -> dict[str, Any]:
    content, name = file.read(), safe(getattr(file, "name", "<stdin>"))
    try:
        is_toml = name.lower().endswith(".toml")
        definition = tomllib.loads(content.decode("utf-8-sig")) if is_toml else json.loads(content)
        json.dumps(definition)  # TOML has dates, and JSON has not.
    except (ValueError, TypeError, RecursionError) as error:
        fail(f"{name} is not a definition in JSON or TOML: {error}")
    if not isinstance(definition, dict):
        fail(f'{name} must hold an object, such as {{"arms": ["a", "b"]}}.')
    return definition


def _parse(fields: list[str] | None) -> dict[str, Any]:
    parsed = {}
    for given in fields or []:
        field, equals, text = given.partition("=")
        if not equals:
            fail(f"--set takes FIELD=VALUE, not '{safe(given)}'.")
        parsed[field.strip()] = _value(text)
    return parsed


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[")):
            fail(f"'{safe(text)}' is not valid JSON: {error}")
        return text


def _text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _print_saved(name: str, definition: dict[str, Any], as_json: bool) -> None:
    summary = f"Saved {name}: {len(definition['arms'])} arm(s), policy {definition['policy']['type']}."
    return print_json(definition) if as_json else say(summary)
