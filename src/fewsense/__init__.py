"""Choose where a few sensors go, and rebuild the whole field from their readings.

Names are imported when first used, so that `import fewsense` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewsense import bases as bases
    from fewsense.bases import Basis as Basis
    from fewsense.errors import FewsenseError as FewsenseError
    from fewsense.estimation.linear import Estimator as Estimator
    from fewsense.placement.place import place as place
    from fewsense.priors import Prior as Prior
    from fewsense.sensors import Sensors as Sensors
    from fewsense.space import Space as Space

_HOMES = {
    "Basis": "bases",
    "Estimator": "estimation.linear",
    "FewsenseError": "errors",
    "Prior": "priors",
    "Sensors": "sensors",
    "Space": "space",
    "place": "placement.place",
}
_MODULES = {"bases": "bases"}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        value = import_module(f"fewsense.{_MODULES[name]}")
    elif name in _HOMES:
        value = getattr(import_module(f"fewsense.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module 'fewsense' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
