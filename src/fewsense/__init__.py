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
    from fewsense.estimation.sparse import L1 as L1
    from fewsense.files.fields import open_fields as open_fields
    from fewsense.files.model_file import load as load
    from fewsense.files.model_file import save as save
    from fewsense.files.output import write_fields as write_fields
    from fewsense.files.readings import read_readings as read_readings
    from fewsense.fitting.fill import fill as fill
    from fewsense.fitting.fit import error_curve as error_curve
    from fewsense.fitting.fit import fit as fit
    from fewsense.fitting.options import Averages as Averages
    from fewsense.fitting.options import Gappy as Gappy
    from fewsense.fitting.options import Kind as Kind
    from fewsense.model import Model as Model
    from fewsense.model import Result as Result
    from fewsense.placement.constraints import Allow as Allow
    from fewsense.placement.constraints import Budget as Budget
    from fewsense.placement.constraints import Forbid as Forbid
    from fewsense.placement.constraints import Quota as Quota
    from fewsense.placement.constraints import Spacing as Spacing
    from fewsense.placement.omp import CollectiveOmp as CollectiveOmp
    from fewsense.placement.omp import WorstCaseOmp as WorstCaseOmp
    from fewsense.placement.place import place as place
    from fewsense.placement.polygons import Polygon as Polygon
    from fewsense.placement.radius import scan_radius as scan_radius
    from fewsense.placement.shapes import Ball as Ball
    from fewsense.placement.shapes import Box as Box
    from fewsense.placement.shapes import Cylinder as Cylinder
    from fewsense.priors import Prior as Prior
    from fewsense.priors.stability import stability as stability
    from fewsense.report import plot as plot
    from fewsense.report.page import write_report as write_report
    from fewsense.sensors import Sensors as Sensors
    from fewsense.space import Space as Space

_HOMES = {
    "Basis": "bases",
    "Estimator": "estimation.linear",
    "L1": "estimation.sparse",
    "FewsenseError": "errors",
    "open_fields": "files.fields",
    "load": "files.model_file",
    "save": "files.model_file",
    "read_readings": "files.readings",
    "fill": "fitting.fill",
    "error_curve": "fitting.fit",
    "fit": "fitting.fit",
    "Averages": "fitting.options",
    "Gappy": "fitting.options",
    "Kind": "fitting.options",
    "Model": "model",
    "Result": "model",
    "Allow": "placement.constraints",
    "Budget": "placement.constraints",
    "Forbid": "placement.constraints",
    "Quota": "placement.constraints",
    "Spacing": "placement.constraints",
    "CollectiveOmp": "placement.omp",
    "WorstCaseOmp": "placement.omp",
    "place": "placement.place",
    "Polygon": "placement.polygons",
    "Ball": "placement.shapes",
    "Box": "placement.shapes",
    "Cylinder": "placement.shapes",
    "scan_radius": "placement.radius",
    "stability": "priors.stability",
    "write_report": "report.page",
    "write_fields": "files.output",
    "Prior": "priors",
    "Sensors": "sensors",
    "Space": "space",
}
_MODULES = {"bases": "bases", "plot": "report.plot"}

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
