"""The wake of a circular cylinder: periodic vortex shedding, simulated or from the package."""

import math
from dataclasses import asdict
from importlib.resources import as_file, files
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from fewsense.arrays import Array, Matrix, Vector, whole_number
from fewsense.errors import FewsenseError
from fewsense.problems.wake_cycle import settle
from fewsense.progress import track

if TYPE_CHECKING:
    from fewsense.problems.wake_solver import Flow

INTERVAL = 0.2
REYNOLDS_RANGE = (50, 800)
_MOST_VALUES = 250_000_000
# Rounding to this step is an error of about 1e-4 of the fluctuation at Re = 100.
_PACKING_STEP = 2.0**-14


def load_wake() -> xr.Dataset:
    """Return the package's small copy of the wake at Re = 100. It needs no solver."""
    with as_file(files("fewsense.problems") / "data" / "wake.nc") as path:
        # Without the packing, so that fields derived from these are not saved in its range.
        return xr.load_dataset(path, engine="netcdf4").drop_encoding()


def simulate_wake(
    reynolds: float,
    *,
    snapshots: int = 300,
    rows: int = 111,
    resolution: float = 1.0,
    step: float | None = None,
    packed: bool = False,
) -> xr.Dataset:
    """Solve the Navier–Stokes equations, and return u and v (time, y, x) on the limit cycle.

    Snapshots are 0.2 apart, on `rows` × (2 `rows` − 1) points of −2 ≤ x ≤ 10, −3 ≤ y ≤ 3, and NaN
    in the cylinder. `resolution` divides the size of the elements, and `step` is the longest time
    step; both follow the Reynolds number by default. `packed` sets the fields' encoding to
    compressed 16-bit integers, which takes effect when they are written.
    """
    _check_range(reynolds, "The Reynolds number", *REYNOLDS_RANGE, _OUTSIDE_REYNOLDS_RANGE)
    _check_range(resolution, "resolution", 0.4, 3)
    if step is not None:
        _check_range(step, "step", 1e-4, INTERVAL)
    _check_size(whole_number(snapshots, "snapshots"), whole_number(rows, "rows", least=2))

    from fewsense.problems import wake_solver  # needs NGSolve, which load_wake does not

    mesh = wake_solver.build_mesh(reynolds, resolution)
    longest = step or wake_solver.stable_step(mesh, reynolds)
    steps_between = math.ceil(round(INTERVAL / longest, 9))
    flow = wake_solver.Flow(mesh, reynolds, INTERVAL / steps_between)
    cycle = settle(flow)
    settling_time = flow.time
    fields, forces = _record(flow, snapshots, rows, steps_between)
    wake = _labelled(fields, forces, *wake_solver.window_axes(rows)).assign_attrs(
        title=f"Cylinder wake at Re = {reynolds:g}",
        reynolds=float(reynolds),
        **asdict(cycle),
        settling_time=settling_time,
        time_step=flow.step,
        elements=mesh.ne,
    )
    if packed:
        for field in wake.data_vars.values():
            field.encoding = _packing(field)
    return wake


_OUTSIDE_REYNOLDS_RANGE = (
    " Below about 47 the wake is steady and sheds no vortices, and just above that it settles very"
    " slowly. The mesh is not made for faster flows."
)


def _check_range(value: object, name: str, low: float, high: float, reason: str = "") -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise FewsenseError(f"{name} must be from {low:g} to {high:g}, but got {value!r}.{reason}")


def _check_size(snapshots: int, rows: int) -> None:
    values = 2 * snapshots * rows * (2 * rows - 1)
    if values > _MOST_VALUES:
        raise FewsenseError(
            f"{snapshots} snapshots of {rows} rows hold {values:,} values, and the limit is "
            f"{_MOST_VALUES:,}. Ask for fewer snapshots or rows."
        )


def _record(flow: "Flow", snapshots: int, rows: int, steps_between: int) -> tuple[Array, Matrix]:
    """Return the (2, time, y, x) velocities and the (2, time) drag and lift."""
    sample = flow.sampler(rows)
    fields = np.empty((2, snapshots, rows, 2 * rows - 1), dtype=np.float32)
    forces = np.empty((2, snapshots))
    for index in track(range(snapshots), "Recording the wake", snapshots):
        for _ in range(steps_between):
            forces[:, index] = flow.advance()
        fields[:, index] = sample(flow.velocity)
    return fields, forces


def _labelled(fields: Array, forces: Matrix, x: Vector, y: Vector) -> xr.Dataset:
    """Return the record in units of the diameter D and the stream's speed U."""
    time = np.round(INTERVAL * np.arange(forces.shape[1]), 9)
    dims = ("time", "y", "x")
    return xr.Dataset(
        {
            "u": (dims, fields[0], {"units": "U", "long_name": "streamwise velocity"}),
            "v": (dims, fields[1], {"units": "U", "long_name": "cross-stream velocity"}),
        },
        coords={
            "time": ("time", time, {"units": "D/U", "long_name": "time"}),
            "y": ("y", y, {"units": "D", "long_name": "cross-stream position"}),
            "x": ("x", x, {"units": "D", "long_name": "streamwise position"}),
            "drag": ("time", forces[0], {"units": "1", "long_name": "drag coefficient"}),
            "lift": ("time", forces[1], {"units": "1", "long_name": "lift coefficient"}),
        },
    )


def _packing(field: xr.DataArray) -> dict[str, object]:
    limits = np.iinfo(np.int16)
    return {
        "dtype": "int16",
        "scale_factor": np.float32(max(_PACKING_STEP, float(abs(field).max()) / limits.max)),
        "_FillValue": limits.min,
        "zlib": True,
        "complevel": 9,
        "shuffle": True,
        # A row of the grid nearly repeats every cycle, which the compression can use.
        "chunksizes": (field.sizes["time"], 1, field.sizes["x"]),
    }
