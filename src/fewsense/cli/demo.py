"""`fewsense demo`."""

from pathlib import Path
from shlex import quote

from fewsense.cli.console import records, show_json, show_table
from fewsense.cli.options import Flag, Output


def demo(*, output: Output = Path("demo"), json: Flag = False) -> None:
    """Place a few probes in the wake of a cylinder, and rebuild snapshots not seen before.

    Parameters
    ----------
    output
        The folder for the picture, the fields, the model, the sites and the readings.
    json
        Print JSON.
    """
    from fewsense.studies.demo import FILES, run

    done = run(output)
    scores, paths = done.scores.reset_index(), [str(output / name) for name in FILES]
    if json:
        show_json({"sites": records(done.model.sites), "scores": records(scores), "files": paths})
        return
    print(done.model)
    print(f"\nErrors on {done.tested} later snapshots, rebuilt from noisy readings:\n")
    columns = {
        "variable": scores.variable,
        "these sensors": scores.rmse,
        "random sites, kriging": scores.random_error * scores.mean_field_rmse,
        "no sensors": scores.mean_field_rmse,
        "inside the 95% bars": scores.coverage.map("{:.0%}".format),
    }
    show_table(scores.assign(**columns)[list(columns)].round(5))
    print("\nThese are root mean squares, in units of the stream's speed.\n")
    for path, purpose in zip(paths, FILES.values(), strict=True):
        print(f"{path:<{max(map(len, paths))}}  {purpose}")
    model, test, page = (
        quote(str(output / name)) for name in ("wake.fewsense", "later.nc", "report.html")
    )
    print(f"\nNext: fewsense report {model} --test {test} -o {page}")
