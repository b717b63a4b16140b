"""Running the commands that work on logs, and making small logs for them."""

import csv
import json

import numpy as np
from typer.testing import CliRunner

from pullarm.cli.main import app


def run(*arguments, service=None, exit_code=0):
    remote = ["--url", service.url, "--key", service.key] if service else []
    result = CliRunner().invoke(app, [*map(str, arguments), *remote], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def log_of(service, name, **params):
    response = service.http.get(f"/bandits/{name}/log", params=params)
    assert response.status_code == 200, response.text
    return list(map(json.loads, response.content.splitlines()))


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def clicks(count, rates, shares=None, seed=0):
    """Rows of a log that chose among arms a, b, c... with fixed shares."""
    rng = np.random.default_rng(seed)
    shares = shares or [1 / len(rates)] * len(rates)
    arms = rng.choice(len(rates), count, p=shares).tolist()
    return [
        {"arm": chr(97 + arm), "reward": int(draw < rates[arm]), "probability": shares[arm]}
        for arm, draw in zip(arms, rng.random(count).tolist(), strict=True)
    ]


def evaluation(path, *policies, options=()):
    specs = [each if isinstance(each, str) else json.dumps(each) for each in policies]
    arguments = [word for spec in specs for word in ("--policy", spec)]
    return json.loads(run("evaluate", path, *arguments, *options, "--json").stdout)


def covers(estimate, truth):
    return estimate["interval"][0] <= truth <= estimate["interval"][1]


def split(**weights):
    return {"type": "split", "weights": weights}
