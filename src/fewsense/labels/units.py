"""Units are never converted, so values in other units than the model's are refused."""

import re
from typing import Any

from fewsense.errors import FewsenseError

_TEMPERATURES = {"celsius": "C", "oc": "C", "fahrenheit": "F", "kelvin": "K"}
# As in "m s-1", "m.s^-2" and "m s**-1".
_NEGATIVE_POWER = re.compile(r"[ .*]([A-Za-z]+)(?:\^|\*\*)?-(\d)")


def check_unit(stated: Any, expected: Any, what: str = "The values") -> None:
    """Refuse a stated unit that is not the model's, however the two are spelt."""
    if stated and expected and _plain(str(stated)) != _plain(str(expected)):
        raise FewsenseError(
            f"{what} are in {stated!r}, but the model was fitted in {expected!r}. Convert them, or "
            "correct the unit in their header or in their attrs."
        )


def _plain(unit: str) -> str:
    """Return one spelling for °C, degC and Celsius, and one for m/s and m s-1."""
    unit = _NEGATIVE_POWER.sub(lambda found: f"/{found[1]}{found[2].replace('1', '')}", unit)
    bare = re.sub(r"(?i)deg(rees?)?|[°º*^_ ]", "", unit.translate(str.maketrans("²³", "23")))
    return _TEMPERATURES.get(bare.casefold(), bare)
