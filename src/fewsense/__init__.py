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
    from fewsense.files.fields import open_fields as open_fields
    from fewsense.files.model_file import load as load
    from fewsense.files.model_file import save as save
    from fewsense.fitting.fit import fit as fit
    from fewsense.model import Model as Model
    from fewsense.model import Result as Result
    from fewsense.placement.place import place as place
    from fewsense.priors import Prior as Prior
    from fewsense.sensors import Sensors as Sensors
    from fewsense.space import Space as Space

_HOMES = {
    "Basis": "bases",
    "Estimator": "estimation.linear",
    "FewsenseError": "errors",
    "Model": "model",
    "Result": "model",
    "fit": "fitting.fit",
    "load": "files.model_file",
    "open_fields": "files.fields",
    "save": "files.model_file",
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
