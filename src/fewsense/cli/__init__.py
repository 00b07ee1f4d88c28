"""The command line: arguments and printing only. Heavy imports wait until a command runs."""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version

from cyclopts import App

from fewsense.cli import decoder, demo, fill, fit, inspect, report, simulate, study, use
from fewsense.cli.cluster import connections
from fewsense.cli.console import progress_bars, tell
from fewsense.errors import FewsenseError

app = App(
    name="fewsense",
    help="Choose where a few sensors go, and rebuild the whole field from their readings.",
    version=lambda: version("fewsense"),
    result_action="return_value",
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    inspect.inspect,
    fit.fit,
    use.sites,
    use.measure,
    use.reconstruct,
    use.evaluate,
    report.report,
    decoder.decoder,
    fill.fill,
)
for _rank, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_rank)
app.command(simulate.simulate)
app.command(study.study)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    words = tuple(sys.argv[1:] if arguments is None else arguments)
    fit.typed.set(words)
    try:
        with connections, progress_bars(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell([str(message)])
            app(words)
    except (FewsenseError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Earlier outputs are unchanged.", file=sys.stderr)
        return 130
    except MemoryError as error:
        print(
            f"Error: out of memory ({error}). Use fewer samples, points or modes.", file=sys.stderr
        )
        return 1
    return 0
