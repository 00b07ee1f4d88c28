"""`fewsense inspect`."""

import shlex
from dataclasses import asdict

from fewsense.cli.console import show_json
from fewsense.cli.options import FieldOptions, Flag


def inspect(*files: str, json: Flag = False, reading: FieldOptions | None = None) -> None:
    """Say how some fields were understood, and suggest the fit command.

    Parameters
    ----------
    files
        The fields: files, a folder or a pattern.
    json
        Print JSON.
    """
    from fewsense.fitting.inspection import inspect_fields

    reading = reading or FieldOptions()
    fields = reading.open(list(files))
    found = inspect_fields(fields)
    usable = [each for each in found if each.problem is None]
    command = None
    if usable:
        alike = [each for each in usable if each.sizes == usable[0].sizes]
        options = [word for each in alike for word in ("--var", each.name)]
        count = str(max(each.suggested_sensors for each in alike))
        ending = ["--sensors", count, "-o", "model.fewsense"]
        command = shlex.join(["fewsense", "fit", *files, *options, *reading.words(), *ending])
    if json:
        notes = fields.attrs["notes"].splitlines()
        show_json({"variables": [asdict(each) for each in found], "notes": notes, "fit": command})
        return
    for each in found:
        grid = " × ".join(f"{size:,} {dim}" for dim, size in each.sizes.items())
        print(f"{each.name}" + (f" [{each.units}]" if each.units else ""))
        print(f"  samples  {each.samples:,} along {each.sample_dim}")
        print(f"  points   {grid}, placed by {', '.join(each.coordinates)}; {each.masked:,} masked")
        print(f"  gaps     {each.gaps:.1%} of the values at the other points")
        if each.problem:
            print(f"  problem  {each.problem}")
        else:
            needs = ", ".join(f"{share} in {count}" for share, count in each.modes_needed.items())
            leading = " ".join(f"{share:.1%}" for share in each.spectrum)
            print(f"  POD      energy of the first modes: {leading}\n           {needs}")
    if command:
        print(f"\nNext:\n  {command}")
