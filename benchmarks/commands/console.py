"""The seconds from opening a page of the console until Chromium shows its content."""

import argparse
from collections import defaultdict
from statistics import median
from time import perf_counter

from playwright.sync_api import sync_playwright

from benchmarks.commands.cost import MANY, empty_store, fill
from benchmarks.commands.inputs import SHAPES
from pullarm.cli.output import print_table
from tests.support.programs import chromium

PAGES = {
    "list": ("", "tbody tr"),
    "results": ("bandits/{name}", "canvas"),
    "arms": ("bandits/{name}/arms", "tbody tr"),
}
"""Each page's path, and the last of its content to appear."""


def seconds_to_show(browser, service, path, content):
    """With an empty cache, as on a first visit."""
    with browser.new_page() as page:
        page.add_init_script(f"if (location.host) sessionStorage.setItem('pullarm.key', '{service.key}')")
        started = perf_counter()
        page.goto(f"{service.url}/#/{path}")
        page.wait_for_function("content => document.querySelector(content)", arg=content)
        return perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000, help="Decisions in each input.")
    options, columns = parser.parse_args(), ["20 arms", "2,000 arms", "named", "512 numbers", MANY]
    seconds = defaultdict(list)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        for kind in "SQLite", "Redis":
            for column in columns:
                names = [f"bandit{number}" for number in range(1000 if column == MANY else 1)]
                with empty_store(kind) as (service, _):
                    service.start()
                    fill(service, names, SHAPES.get(column, SHAPES["20 arms"]), options.rows)
                    for title, (path, content) in PAGES.items():
                        visit = browser, service, path.format(name=names[0]), content
                        seconds[f"{title}, {kind}"].append(median(seconds_to_show(*visit) for _ in range(5)))
    print_table(["page", *columns], [[title, *row] for title, row in sorted(seconds.items())], "Seconds")


if __name__ == "__main__":
    main()
