"""`fewsense --help` beside importing PySensors. The target is at most half the time."""

import subprocess
import sys
from functools import partial

from timing import fastest

if __name__ == "__main__":
    commands = (["-m", "fewsense", "--help"], ["-c", "import pysensors"])
    run = partial(subprocess.run, check=True, capture_output=True)
    own, peer = fastest(*(partial(run, [sys.executable, *words]) for words in commands), repeats=5)
    print(f"--help takes {own:.2f} s, {own / peer:.2f}× the {peer:.2f} s of importing PySensors")
