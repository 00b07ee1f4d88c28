"""The options of `fewsense fit` that choose a method in place of the defaults."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from fewsense.cli.options import Names, numbers_by_name, split
from fewsense.errors import FewsenseError


@Parameter(name="*", group=Group("Method", sort_key=7))
@dataclass(kw_only=True)
class MethodOptions:
    """How to place and to rebuild.

    Parameters
    ----------
    estimator
        auto, kriging, localised, nonlinear, temporal, gappy, l1 or pbdw.
    placement
        variance, d-optimal, qr, random, beta, collective-omp, worst-case-omp,
        collective-conditioned or worst-case-conditioned. By default the one that serves the
        estimator.
    refine
        Whether to exchange sites after the greedy search.
    basis
        pod, elm, fourier, cosine, wavelet or rbf.
    modes
        How many modes; for POD also an energy share such as 0.99.
    centre
        Whether to remove the mean.
    inner
        The norm: euclidean, l2, h1 or h1_0, or a SciPy .npz file of a sparse matrix.
    radius
        Sensors read a local average of this radius. It is in the coordinates' unit, or in km on
        the globe. Give several to have the best one chosen.
    kernel
        The shape of that average; hat by default.
    kappa
        The weakness of an OMP placement, up to 1.
    tikhonov
        For gappy: λ, or cv to cross-validate it.
    l1_method
        For l1: basis-pursuit, lasso, omp or stlsq.
    l1_setting
        For l1: penalty=λ, sparsity=K or threshold=T.
    activation
        For elm: gaussian, tanh or sigmoid.
    elm_scale
        For elm: compact, paper or a number.
    seed
        For the random draws.
    """

    estimator: str = "auto"
    placement: str | None = None
    refine: bool | None = None
    basis: str = "pod"
    modes: float | None = None
    centre: Annotated[bool | None, Parameter(negative="--keep-mean")] = None
    inner: str | None = None
    radius: Names = field(default_factory=list)
    kernel: Literal["hat", "box", "bump"] | None = None
    kappa: float | None = None
    tikhonov: str | None = None
    l1_method: str | None = None
    l1_setting: Names = field(default_factory=list)
    activation: str | None = None
    elm_scale: str | None = None
    seed: int = 0

    def inputs(self) -> list[Path]:
        """Return every file that will be read."""
        return [Path(self.inner)] if self.inner and self.inner.endswith(".npz") else []

    def keywords(self) -> dict[str, Any]:
        """Return the keywords of `fit`."""
        from scipy import sparse

        modes = self.modes
        return {
            "estimator": self._estimator(),
            "placement": self._placement(),
            "refine": self.refine,
            "basis": self._basis(),
            "modes": int(modes) if modes is not None and modes.is_integer() else modes,
            "centre": self.centre,
            "inner": sparse.load_npz(self.inputs()[0]) if self.inputs() else self.inner,
            "candidates": self._candidates(),
            "seed": self.seed,
        }

    def _candidates(self) -> Any:
        from fewsense.fitting.options import Averages

        if not self.radius:
            _needs(self.kernel is None, "--kernel", "--radius")
            return None
        radii = [_number_or_word(item) for item in split(self.radius)]
        plain = [radius for radius in radii if isinstance(radius, float)]
        _needs(
            plain == radii, "--radius", "bare numbers: the coordinates' unit, or km on the globe"
        )
        return Averages(plain if len(plain) > 1 else plain[0], self.kernel or "hat")

    def _estimator(self) -> Any:
        from fewsense.estimation.sparse import L1
        from fewsense.fitting.options import Gappy

        if self.tikhonov is not None:
            _needs(self.estimator == "gappy", "--tikhonov", "--estimator gappy")
            return Gappy(_number_or_word(self.tikhonov))
        if self.l1_method is None and not self.l1_setting:
            return self.estimator
        _needs(self.estimator == "l1", "--l1-method or --l1-setting", "--estimator l1")
        given = numbers_by_name(self.l1_setting, "--l1-setting") or {}
        known = isinstance(given, dict) and set(given) <= {"penalty", "sparsity", "threshold"}
        _needs(known, "--l1-setting", "penalty=, sparsity= or threshold= before its number")
        if given.get("sparsity", 0.5).is_integer():
            given["sparsity"] = int(given["sparsity"])
        return L1(self.l1_method or "auto", **given)

    def _placement(self) -> Any:
        from dataclasses import replace

        from fewsense.placement.omp import CollectiveOmp
        from fewsense.placement.place import CRITERIA

        if self.kappa is None:
            return self.placement
        pursuit = CRITERIA.get(self.placement or "", (None,))[0]
        if not isinstance(pursuit, CollectiveOmp) or self.placement == "beta":
            raise FewsenseError("--kappa needs a pursuit, such as --placement worst-case-omp.")
        return replace(pursuit, kappa=self.kappa)

    def _basis(self) -> Any:
        from fewsense.bases import elm

        if self.activation is None and self.elm_scale is None:
            return self.basis
        _needs(self.basis == "elm", "--activation or --elm-scale", "--basis elm")
        scale = _number_or_word(self.elm_scale or "compact")
        settings = {"scale": scale, "seed": self.seed, "centre": self.centre is not False}
        return partial(elm, activation=self.activation or "gaussian", **settings)  # type: ignore[arg-type]


def _needs(met: bool, option: str, remedy: str) -> None:
    if not met:
        raise FewsenseError(f"{option} needs {remedy}.")


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
