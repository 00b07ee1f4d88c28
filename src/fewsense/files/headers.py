"""What the name of a column or an array says: quantity, component, unit, position or time."""

import re

_UNIT = re.compile(r"(.*?\S)\s*(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\])")
# As in "Temp, °F". Other words after a comma may belong to a station's name.
_LOGGER_UNIT = re.compile(r", (°[CF]|%)$")
_COMPONENT = re.compile(r"(.+?)(?::([012])|\[([ijk012])\])")
_AXES = {"0": "x", "1": "y", "2": "z", "i": "x", "j": "y", "k": "z"}
_POSITION = re.compile(
    r"(?:(?:points?|position|centroid|coordinates?|coords?|cellcenters)[ _:]?)?([xyz])"
    r"(?:[-_ ]?(?:coordinate|coord|position|pos))?|points_([012])"
)
_GEOGRAPHIC = {"lon": "lon", "long": "lon", "lng": "lon", "longitude": "lon"}
_GEOGRAPHIC |= {"lat": "lat", "latitude": "lat"}
_TIME = re.compile(
    r"t|times|(?:.*[ _])?(?:date|time|date_?time|time_?stamp|datum|zeit|uhrzeit)(?:[ _,/-].*)?"
)
_SAMPLE = re.compile(r"(?:sample|snapshot|case|step|timestep|frame|run|member|realization)s?|label")

POSITIONS = ("x", "y", "z", "lon", "lat")
# In a long table, the column that says which variable a row's value is of.
QUANTITY = ("variable", "parameter", "element", "quantity")


def split_unit(header: str) -> tuple[str, str]:
    """Return "Velocity[i] (m/s)" as ("Velocity_x", "m/s")."""
    name, unit = header.strip().replace("（", "(").replace("）", ")"), ""
    if not _COMPONENT.fullmatch(name) and (match := _UNIT.fullmatch(name)):
        name, unit = match[1], (match[2] or match[3] or "").strip()
        unit = "" if ":" in unit else unit  # a remark, such as a serial number
    if match := _COMPONENT.fullmatch(name):
        name = f"{match[1]}_{_AXES[match[2] or match[3]]}"
    return name, unit


def stated_unit(header: str) -> str:
    """Return the unit in brackets, or a logger's after a comma, or ""."""
    name, unit = split_unit(header)
    return unit or (match[1] if (match := _LOGGER_UNIT.search(name)) else "")


def position(name: object) -> str | None:
    """Return x, y, z, lon or lat if the name is one of its usual spellings."""
    plain = str(name).casefold()
    match = _POSITION.fullmatch(plain)
    return (match[1] or _AXES[match[2]]) if match else _GEOGRAPHIC.get(plain)


def names_time(name: object) -> bool:
    """Say whether this is a name for the time. A capital T is a temperature."""
    return name != "T" and bool(_TIME.fullmatch(str(name).casefold()))


def names_sample(name: object) -> bool:
    """Say whether this is a name for samples that are not times."""
    return bool(_SAMPLE.fullmatch(str(name).casefold()))
