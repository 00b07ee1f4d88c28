"""Matrices as a C header, for a controller."""

import re
from collections.abc import Mapping

import numpy as np


def header(arrays: Mapping[str, np.ndarray]) -> str:
    """Return a `static const` array `fewsense_NAME` for each, row by row."""
    lines = ["/* Written by fewsense. */", "#pragma once", "#include <math.h>", ""]
    for name, array in arrays.items():
        kind = {"f": "double", "U": "char *const"}.get(array.dtype.kind, "long")
        shape = "".join(f"[{size}]" for size in array.shape)
        identifier = re.sub(r"\W", "_", name, flags=re.ASCII)
        if array.size:  # C has no empty arrays
            lines.append(
                f"static const {kind} fewsense_{identifier}{shape} = {_literal(array.tolist())};"
            )
    return "\n".join(lines) + "\n"


def _literal(value: list | str | float) -> str:
    if isinstance(value, list):
        separator = ",\n    " if isinstance(value[0], list) else ", "
        return "{" + separator.join(map(_literal, value)) + "}"
    if isinstance(value, str):
        plain = re.compile(rb"[\w :.+/=-]")
        codes = (chr(c) if plain.match(bytes([c])) else f"\\{c:03o}" for c in value.encode())
        return '"' + "".join(codes) + '"'
    if isinstance(value, float):
        return repr(value).replace("nan", "NAN").replace("inf", "INFINITY")
    return str(int(value))
