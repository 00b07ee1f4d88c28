"""`fewsense simulate`: example fields from a solver."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from fewsense.errors import FewsenseError

simulate = App(name="simulate", help="Make example fields with a solver.")


@simulate.command
def wake(
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    reynolds: float = 100,
    snapshots: int = 300,
    rows: int = 111,
    resolution: float = 1.0,
    step: float | None = None,
    packed: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Solve the flow past a cylinder, and record its periodic vortex shedding.

    Parameters
    ----------
    output
        The NetCDF file to write, with variables u and v.
    reynolds
        The Reynolds number, from 50 to 800. Higher ones take longer.
    snapshots
        How many snapshots to record, 0.2 time units apart.
    rows
        Grid points across the stream. There are about twice as many along it.
    resolution
        How many times smaller than the default the elements are, from 0.4 to 3.
    step
        The longest time step. By default it follows the mesh.
    packed
        Store compressed 16-bit integers, for a smaller file.
    """
    from fewsense.files.atomic import check_output, replacing
    from fewsense.files.output import write_fields
    from fewsense.problems.wake import simulate_wake

    if check_output(output).suffix.lower() != ".nc":
        raise FewsenseError(f"The wake is written as NetCDF. Give {output} the suffix .nc.")
    fields = simulate_wake(
        reynolds, snapshots=snapshots, rows=rows, resolution=resolution, step=step, packed=packed
    )
    if packed:  # write_fields drops the encoding that does the packing
        with replacing(output) as scratch:
            fields.to_netcdf(scratch, engine="netcdf4")
    else:
        write_fields(fields, output)
    print(
        f"Wrote {snapshots} snapshots of u and v to {output}. "
        f"Strouhal number {fields.strouhal:.4f}, mean drag coefficient {fields.mean_drag:.3f}."
    )
