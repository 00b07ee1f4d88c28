import subprocess
import sys

import fewsense as fs

HEAVY = {"xarray", "pandas", "matplotlib", "sklearn"}


def imported_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


def test_the_package_and_its_help_import_nothing_heavy():
    code = "import fewsense.cli; fewsense.cli.main(['--help'])"
    assert not imported_by(code) & {*HEAVY, "numpy", "scipy"}


def test_the_numerical_layers_need_no_labels_or_plots():
    code = """
import importlib, pkgutil
for name in "space sensors bases priors placement estimation assessment".split():
    package = importlib.import_module(f"fewsense.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"fewsense.{name}."):
        importlib.import_module(module.name)
"""
    assert not imported_by(code) & HEAVY


def test_every_public_name_exists():
    assert all(getattr(fs, name) is not None for name in fs.__all__)
