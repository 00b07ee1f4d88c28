"""The extreme learning machine as an autoencoder.

Al Mamun, Lu and Jayaraman, "Extreme Learning Machines as Encoders for Sparse Reconstruction",
eq. 13–19: random features h = g(Wx + b), and the modes Φ that best rebuild x from them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fewsense.arrays import Matrix, Vector, non_negative, whole_number
from fewsense.bases.basis import Basis
from fewsense.bases.passes import mixtures, products
from fewsense.bases.pod import masked_examples
from fewsense.bases.statistics import learned
from fewsense.bases.survey import centred, survey
from fewsense.errors import FewsenseError, unknown
from fewsense.snapshots import Snapshots
from fewsense.space import Space

ACTIVATIONS: dict[str, Callable[[Matrix], Matrix]] = {
    # Beyond this the value is lost beside any other, and would soon underflow.
    "gaussian": lambda z: np.exp(-np.square(np.clip(z, -10.0, 10.0))),
    "tanh": np.tanh,
    "sigmoid": lambda z: 0.5 + 0.5 * np.tanh(0.5 * z),
}
# The standard deviation of Wx. "compact" keeps g nearly linear. "paper" is what weights uniform on
# (−1, 1) give on the paper's wake of 24,000 points; as a number, it holds on any grid.
SCALES = {"compact": 0.1, "paper": 19.7}


@dataclass(frozen=True, eq=False)
class Autoencoder:
    """A trained network. Its errors are shares of the snapshots' squared norm about the mean.

    Attributes:
        weights: W, as (modes, points × components).
        basis: the output weights Φ, which are neither orthogonal nor ordered.
    """

    weights: Matrix
    biases: Vector
    activation: str
    basis: Basis
    examples: Snapshots

    def encode(self, fields: Any) -> Matrix:
        """Return the hidden layer's outputs, as (samples, modes)."""
        return _encoded(self.basis, self.weights, self.biases, self.activation, fields)

    @cached_property
    def training_error(self) -> float:
        """The error of the network's own output, ‖X − ΦH‖²."""
        return self._error(
            partial(_encoded, self.basis, self.weights, self.biases, self.activation)
        )

    @cached_property
    def projection_error(self) -> float:
        """The error of the best coefficients for the same modes, ‖X − ΦΦ⁺X‖². It is never more."""
        return self._error(self.basis.project)

    def _error(self, coefficients: Callable[[Matrix], Matrix]) -> float:
        batch = partial(_error_batch, self.basis, coefficients)
        (missed, total), _ = self.examples.sweep_samples(batch, label="Rebuilding the snapshots")
        return float(missed / total)


def _encoded(basis: Basis, weights: Matrix, biases: Vector, activation: str, fields: Any) -> Matrix:
    rows = centred(basis.space.flat(fields), basis.mean, basis.space.valid.ravel())
    return ACTIVATIONS[activation](rows @ weights.T + biases)


def _error_batch(
    basis: Basis, coefficients: Callable[[Matrix], Matrix], _: slice, rows: Matrix
) -> tuple[Vector, None]:
    varying = rows - basis.mean
    missed = varying - basis.combine(coefficients(rows))
    return np.square([basis.space.norms(missed), basis.space.norms(varying)]).sum(axis=1), None


def elm(
    snapshots: Any,
    space: Space,
    modes: int,
    *,
    activation: str = "gaussian",
    scale: float | str = "compact",
    seed: int = 0,
    centre: bool = True,
    orthogonal: bool = False,
) -> Basis:
    """Return the output weights of an ELM autoencoder with `modes` hidden nodes.

    Args:
        activation: "gaussian", "tanh" or "sigmoid".
        scale: the standard deviation of a node's input over snapshots and draws, or "compact"
            (0.1) or "paper" (19.7). It does not depend on the field's units or on the grid.
        orthogonal: return orthonormal modes of the same span, most energetic first, with their
            variances. Dependent modes are dropped.
    """
    network = autoencoder(
        snapshots, space, modes, activation=activation, scale=scale, seed=seed, centre=centre
    )
    return learned(network.basis, network.examples, centre=centre) if orthogonal else network.basis


def autoencoder(
    snapshots: Any,
    space: Space,
    modes: int,
    *,
    activation: str = "gaussian",
    scale: float | str = "compact",
    seed: int = 0,
    centre: bool = True,
) -> Autoencoder:
    """Return the whole network behind `elm`. With one seed, more nodes extend the same draw."""
    if activation not in ACTIVATIONS:
        raise unknown("activation", activation, ACTIVATIONS)
    deviation = _deviation(scale)
    examples, space = masked_examples(snapshots, space)
    if whole_number(modes, "modes") > examples.samples:
        raise FewsenseError(
            f"{examples.samples} snapshots span no more than as many modes, but {modes} were asked "
            f"for. Use at most {examples.samples}."
        )
    surveyed = survey(examples, space, centre, gram=False)
    if not surveyed.fluctuations(space) @ space.scales:
        raise FewsenseError("The snapshots are constant. Give examples that show the field vary.")
    for_weights, for_biases = np.random.default_rng(whole_number(seed, "seed", 0)).spawn(2)
    weights = for_weights.standard_normal((modes, space.size))
    weights *= deviation * np.sqrt(space.weights / (space.weights @ surveyed.variance.ravel()))
    inputs = products(surveyed, space, weights, "Encoding")
    biases = _awake(ACTIVATIONS[activation], inputs, for_biases.uniform(-1.0, 1.0, modes))
    hidden = ACTIVATIONS[activation](inputs + biases)
    outputs = mixtures(surveyed, space, np.linalg.pinv(hidden, rtol=1e-12), "Forming the modes")
    basis = Basis(space, outputs, mean=surveyed.mean.ravel())
    return Autoencoder(weights, biases, activation, basis, examples)


def _awake(activation: Callable[[Matrix], Matrix], inputs: Any, biases: Vector) -> Vector:
    """Return the biases, with any node that no snapshot excites centred on the nearest one."""
    nearest = inputs[np.abs(inputs + biases).argmin(axis=0), np.arange(len(biases))]
    return np.where(np.ptp(activation(inputs + biases), axis=0) < 1e-12, -nearest, biases)


def _deviation(scale: float | str) -> float:
    if not isinstance(scale, str):
        if np.ndim(scale) or not 1e-6 <= non_negative(scale, "scale") <= 1e3:
            raise FewsenseError(f"The ELM's scale must be from 1e-6 to 1000, but got {scale!r}.")
        return float(scale)
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    return SCALES[scale]
