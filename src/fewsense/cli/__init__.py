"""The command line: arguments and printing only. Heavy imports wait until a command runs."""

import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App

from fewsense.cli import fit, inspect, simulate, use
from fewsense.cli.console import progress_bars
from fewsense.errors import FewsenseError

app = App(
    name="fewsense",
    help="Choose where a few sensors go, and rebuild the whole field from their readings.",
    version=lambda: version("fewsense"),
    result_action="return_value",
    help_format="plaintext",
)
_COMMANDS = (
    inspect.inspect,
    fit.fit,
    use.sites,
    use.measure,
    use.reconstruct,
    use.evaluate,
)
for _rank, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_rank)
app.command(simulate.simulate)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    try:
        with progress_bars():
            app(arguments)
    except (FewsenseError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except MemoryError as error:
        print(
            f"Error: out of memory ({error}). Use fewer samples, points or modes.", file=sys.stderr
        )
        return 1
    return 0
