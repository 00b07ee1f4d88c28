"""Units are never converted, so values in other units than the model's are refused."""

import re
import unicodedata
from typing import Any

from fewsense.errors import FewsenseError

# Other names of a unit, in lower case and without a plural s.
_SYMBOLS = {
    "celsius": "C", "oc": "C", "fahrenheit": "F", "kelvin": "K", "meter": "m", "metre": "m",
    "second": "s", "sec": "s", "pascal": "Pa", "percent": "%", "psu": "psu", "degree": "deg",
}  # fmt: skip
_TEMPERATURE = re.compile(r"(?i)deg(?:rees?)?[ _]*(c|f|k)(?:elsius|ahrenheit|elvin)?\b")
# As in "m s-1", "m.s^-2", "m s**-1" and "s-1".
_NEGATIVE_POWER = re.compile(r"(?:^|[ .*·])([^\W\d]+)(?:\^|\*\*)?[-\N{MINUS SIGN}](\d)")


def check_unit(stated: Any, expected: Any, what: str = "The values") -> None:
    """Refuse a stated unit that is not the model's, however the two are spelt."""
    if stated and expected and _plain(str(stated)) != _plain(str(expected)):
        raise FewsenseError(
            f"{what} are in {stated!r}, but the model was fitted in {expected!r}. Convert them, or "
            "correct the unit in their header or in their attrs."
        )


def is_temperature(word: str) -> bool:
    """Return whether a word names a scale of temperature."""
    return _plain(word) in ("C", "F", "K")


def _plain(unit: str) -> str:
    """Return one spelling for °C, degC and Celsius, and one for m/s and m s-1."""
    # The normal form turns superscripts into digits, and ℃ into °C.
    unit = unicodedata.normalize("NFKC", unit.replace("º", "°")).replace("°", "deg")
    unit = _TEMPERATURE.sub(lambda found: found[1].upper(), unit)
    unit = re.sub(r"[A-Za-z]+", lambda word: _symbol(word[0]), unit)
    unit = _NEGATIVE_POWER.sub(lambda found: f"/{found[1]}{found[2].replace('1', '')}", unit)
    return re.sub(r"^1(?=/)|[*·^_ ]", "", unit)


def _symbol(word: str) -> str:
    name = word.casefold()
    return _SYMBOLS.get(name) or _SYMBOLS.get(name.removesuffix("s"), word)
