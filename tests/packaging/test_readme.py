"""The README's and the core pages' examples, and every page's links."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.node import run
from tests.support.pages import ROOT, blocks
from tests.support.programs import require
from tests.support.service import Service

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]


def test_the_curl_lines_create_choose_and_reward(tmp_path):
    require("curl")
    config = tmp_path / "bandits.toml"
    config.write_text(blocks("docs/operations.md", "toml")[0].replace("hero", "from-config"))
    lines = [
        line for block in blocks("README.md", "sh") for line in block.splitlines() if line.startswith("curl")
    ]
    with Service("--config", config, key=None) as service:
        commands = (line.replace("localhost:8000", f"localhost:{service.port}") for line in lines)
        created, chosen, rewarded = (
            json.loads(run("sh", "-c", command, cwd=tmp_path)) for command in commands
        )
        assert chosen["arm"] in [arm["id"] for arm in created["arms"]]
        assert rewarded == {"status": "recorded"}
        assert service.stats("hero")["total_reward"] == 1
        assert service.choose("from-config", arms=["sale"])["payload"] == {"text": "20% off"}


def test_the_example_policy_works():
    use = """
from pullarm.offline.simulation import fixed_rates, simulate
print(simulate("proportional", fixed_rates([0.1, 0.3], 0), 0).regret[-1])
"""
    (policy,) = blocks("docs/architecture.md", "python")
    regret = float(subprocess.check_output([sys.executable, "-c", policy + use]))
    # A share of 0.11 / 0.42 of the 40,000 decisions goes to the arm that is worse by 0.2.
    assert regret == pytest.approx(0.11 / 0.42 * 40_000 * 0.2, rel=0.1)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = set()
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = (page.parent / target).resolve() if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.+)", file.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            if page.name == "README.md":
                linked.add(file)
    assert set(ROOT.glob("docs/**/*.md")) <= linked


def test_the_benchmarks_that_the_docs_name_exist():
    areas = "|".join(folder.name for folder in (ROOT / "benchmarks").iterdir())
    text = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(rf"(?:`|benchmark\.py )({areas})\.(?!md|py|NAME)(\w+)", text))
    assert len(named) > 20
    assert [each for each in named if not (ROOT / "benchmarks" / each[0] / f"{each[1]}.py").exists()] == []


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "pullarm", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "serve" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "fastapi", "pydantic", "httpx", "redis"}
