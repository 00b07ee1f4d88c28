"""NumPy's .npy, as a memory map, and .npz."""

from pathlib import Path

import numpy as np
import xarray as xr

from fewsense.files import bare
from fewsense.files.request import Request, reading


def read(paths: list[Path], request: Request) -> xr.Dataset:
    """Read the files. The array of a .npy is called "value", or what `variables` calls it."""
    name = request.variables[0] if len(request.variables) == 1 else "value"

    def load(path: Path) -> bare.Contents:
        with reading(path, "NumPy arrays"):
            if path.suffix.lower() == ".npy":
                # Each memory map holds a file open, and joining many copies them anyway.
                array = np.load(path, mmap_mode="r" if len(paths) == 1 else None)
                return bare.Contents({name: array})
            with np.load(path) as archive:
                return bare.Contents(dict(archive))

    return bare.read(paths, request, load)
