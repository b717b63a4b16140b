"""An app outside the checkout, with the packed TypeScript client and the tests' npm packages installed."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support.pages import ROOT
from tests.support.programs import require

CLIENT = ROOT / "clients/typescript"
_folder = cache(lambda: tempfile.TemporaryDirectory(prefix="pullarm-node-"))


def run(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@cache
def client_copy():
    return _install(CLIENT, "client")


@cache
def node_app():
    app = _install(ROOT / "tests/clients/node", "app")
    packed = run("npm", "pack", "--silent", cwd=client_copy()).strip()
    run("npm", "install", "--no-save", "--no-audit", "--prefer-offline", client_copy() / packed, cwd=app)
    return app


def _install(source, name):
    require("npm")
    copy = Path(_folder().name, name)
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("node_modules", "dist"), dirs_exist_ok=True)
    run("npm", "ci", "--no-audit", "--ignore-scripts", "--prefer-offline", cwd=copy)
    return copy
