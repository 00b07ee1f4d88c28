"""`fewsense inspect`."""

import shlex
from typing import TYPE_CHECKING

from fewsense.cli.console import show_json
from fewsense.cli.options import FieldOptions, Flag
from fewsense.errors import listed

if TYPE_CHECKING:
    from fewsense.fitting.inspection import Inspection


def inspect(*files: str, json: Flag = False, reading: FieldOptions | None = None) -> None:
    """Say how some fields were understood, and suggest the fit command.

    Parameters
    ----------
    files
        The fields: files, a folder or a pattern.
    json
        Print JSON.
    """
    from fewsense.fitting.inspection import inspect_fields, suggested_fit

    reading = reading or FieldOptions()
    fields = reading.open(list(files))
    found = inspect_fields(fields)
    names, sensors = suggested_fit(found)
    options = [word for name in names for word in ("--var", _item(name))] + reading.words()
    ending = ["--sensors", str(sensors), "-o", "model.fewsense"]
    command = shlex.join(["fewsense", "fit", *files, *options, *ending]) if names else None
    if json:
        variables = [{k: v for k, v in vars(each).items() if k != "has_values"} for each in found]
        notes = fields.attrs["notes"].splitlines()
        show_json({"variables": variables, "notes": notes, "fit": command})
        return
    for each in found:
        _show(each)
    if command is None:
        print("\nNothing here can be fitted.")
        return
    if apart := [each.name for each in found if each.problem is None and each.name not in names]:
        print(f"\nOn other points, and so left for a fit of their own: {listed(apart)}.")
    print(f"\nNext:\n  {command}")


def _item(name: str) -> str:
    """Return a name as one item of an option that is split at commas."""
    return '"' + name.replace('"', '""') + '"' if "," in name else name


def _show(each: "Inspection") -> None:
    shape = " × ".join(f"{size:,}" for size in each.sizes.values())
    if list(each.sizes) != ["point"]:
        shape += f" along {', '.join(each.sizes)}"
    if each.coordinates == ("point",):
        shape += ", without coordinates"
    elif each.coordinates and each.coordinates != tuple(each.sizes):
        shape += f", placed by {', '.join(each.coordinates)}"
    print(each.name + (f" [{each.units}]" if each.units else ""))
    print(f"  samples  {each.samples:,} along {each.sample_dim}")
    print(f"  points   {shape}; {each.masked:,} always empty")
    print(f"  gaps     {each.gaps:.1%} of the values at the other points")
    if each.problem:
        print(f"  problem  {each.problem}")
        return
    leading = " ".join(f"{share:.1%}" for share in each.spectrum)
    needs = ", ".join(f"{count} for {share}" for share, count in each.modes_needed.items())
    print(f"  POD      energy of the first modes: {leading}\n           modes needed: {needs}")
