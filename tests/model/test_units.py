import pytest

import fewsense as fs
from fewsense.labels.units import check_unit


@pytest.mark.parametrize(
    "spellings",
    [
        ("m/s", "m s-1", "m.s^-1", "m s**-1", "m·s⁻¹", "meter second-1", "metres/sec"),
        ("°C", "℃", "ºC", "oC", "C", "degC", "degc", "deg_C", "degrees Celsius", "Celsius"),
        ("K", "kelvin", "degK"),
        ("1/s", "s-1", "s⁻¹"),
        ("W/m^2", "W m-2", "W/m²"),
        ("deg/s", "degrees s-1", "°/s"),
        ("%", "percent"),
    ],
)
def test_spellings_of_one_unit_agree(spellings):
    for each in spellings:
        check_unit(each, spellings[0])


@pytest.mark.parametrize(
    "pair",
    [
        ("mPa", "MPa"),
        ("mm/s", "m/s"),
        ("m s-2", "m/s"),
        ("°C", "K"),
        ("ms", "m"),
        ("s-1", "s"),
        ("deg/s", "1/s"),
    ],
)
def test_other_units_are_refused(pair):
    with pytest.raises(fs.FewsenseError, match="Convert them"):
        check_unit(*pair)
