"""The package works when installed outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(tmp_path, source):
    copy, site = tmp_path / "copy", tmp_path / "site"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    alone = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        run(*PIP, "wheel", *alone, "--wheel-dir", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
            run("git", *words, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(*PIP, "install", *alone, "--target", site, package)
    script = "import fewsense.cli as cli; print(cli.__file__); raise SystemExit(cli.main(['demo']))"
    printed = run(
        sys.executable, "-c", script, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}
    )
    assert printed.startswith(str(site)) and (site / "fewsense" / "py.typed").exists()
    assert (tmp_path / "demo" / "demo.png").stat().st_size > 10_000
