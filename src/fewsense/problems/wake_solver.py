"""Incompressible flow past a cylinder of unit diameter in a stream of unit speed.

Taylor–Hood elements on curved triangles. Viscosity and pressure are implicit (third-order backward
differences) and convection is extrapolated, so one factorisation serves every step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fewsense.arrays import Array, Matrix, Vector
from fewsense.errors import FewsenseError, optional

ngsolve = optional("ngsolve", "wake")
geom2d = optional("netgen.geom2d", "wake")
meshing = optional("netgen.meshing", "wake")

_RADIUS = 0.5
_ORDER = 4
_DOMAIN = ((-25, -20), (45, 20))

# Element sizes at Re = 100. A box is (first x, last x, half-height, size).
_WALL_SIZE = 0.2
_FAR_SIZE = 6.0
_WINDOW_BOXES = ((-1.0, 4.0, 1.0, 0.35), (0.0, 11.0, 2.2, 0.55))
_FAR_WAKE_BOX = (0.0, 45.0, 3.5, 1.6)

# The far wake's elements cannot carry the small eddies of a faster flow, so over this stretch,
# behind the window, the viscosity rises to that of Re = 100.
_BUFFER = (12.0, 18.0)
_BUFFER_VISCOSITY = 0.01
# Taylor–Hood velocities are only weakly free of divergence; a penalty keeps fast flows stable.
_DIVERGENCE_PENALTY = 0.1
# Gives the pressure block a diagonal, so that the factorisation needs no pivoting.
_PRESSURE_SHIFT = 1e-10

_NEW_WEIGHT = 11 / 6
_EARLIER_WEIGHTS = np.array([3, -3 / 2, 1 / 3])
_EXTRAPOLATION = np.array([3.0, -3.0, 1.0])
_COURANT = 0.065

# The stream has speed 1, and a sound solution's coefficients stay far below this.
_DIVERGED = 1e3


def window_axes(rows: int) -> tuple[Vector, Vector]:
    """Return x and y of a square grid on the part of the domain that is recorded."""
    return np.linspace(-2, 10, 2 * rows - 1), np.linspace(-3, 3, rows)


def build_mesh(reynolds: float, resolution: float) -> Any:
    """Return the curved mesh, finer where a faster flow thins the shear layers."""
    faster = max(reynolds / 100, 1.0)
    geometry = geom2d.SplineGeometry()
    geometry.AddRectangle(*_DOMAIN, bcs=("stream", "outlet", "stream", "stream"))
    wall_size = _WALL_SIZE / resolution / faster**0.4
    geometry.AddCircle((0, 0), _RADIUS, leftdomain=0, rightdomain=1, bc="wall", maxh=wall_size)
    sizes = meshing.MeshingParameters(
        maxh=_FAR_SIZE / resolution, grading=0.4, curvaturesafety=resolution
    )
    for box in _WINDOW_BOXES:
        _refine(sizes, box, resolution * faster**0.3)
    _refine(sizes, _FAR_WAKE_BOX, resolution)
    mesh = ngsolve.Mesh(geometry.GenerateMesh(mp=sizes))
    mesh.Curve(_ORDER)
    return mesh


def _refine(sizes: Any, box: tuple[float, float, float, float], factor: float) -> None:
    first, last, height, size = box
    size /= factor
    for x in np.arange(first, last, size / 2):
        for y in np.linspace(-height, height, int(4 * height / size) + 2):
            sizes.RestrictH(x, y, 0, size)


def stable_step(mesh: Any, reynolds: float) -> float:
    """Return a time step short enough for explicit convection across the thinnest triangle."""
    corners = mesh.ngmesh.Coordinates()[mesh.ngmesh.Elements2D().NumPy()["nodes"][:, :3] - 1]
    edges = corners - np.roll(corners, 1, axis=1)
    heights = np.abs(np.linalg.det(edges[:, :2])) / np.linalg.norm(edges, axis=2).max(axis=1)
    # Viscosity damps the fastest waves, and does so less in a faster flow.
    return _COURANT * float(heights.min()) / max(reynolds / 100, 1.0) ** 0.15


class Flow:
    """The state of the flow, which `advance` moves on by one step."""

    def __init__(self, mesh: Any, reynolds: float, step: float) -> None:
        self.step = step
        self.steps = 0
        self._mesh = mesh
        velocities = ngsolve.VectorH1(mesh, order=_ORDER, dirichlet="stream|wall")
        space = velocities * ngsolve.H1(mesh, order=_ORDER - 1)
        self._state = ngsolve.GridFunction(space)
        self._velocity = self._state.components[0]
        self._velocity.Set(_initial_velocity(), dual=True)
        self._work = ngsolve.GridFunction(velocities)
        self._load = ngsolve.GridFunction(space)

        u, v = velocities.TnT()
        self._mass = ngsolve.BilinearForm(u * v * ngsolve.dx).Assemble().mat.DeleteZeroElements(0)
        self._convection = ngsolve.BilinearForm(velocities, nonassemble=True)
        self._convection += (ngsolve.grad(u) * u * v).Compile() * ngsolve.dx(bonus_intorder=2)

        form = _implicit_form(space, reynolds, step)
        matrix = ngsolve.BilinearForm(form).Assemble().mat
        self._inverse = _factorise(space, form)
        self._boundary = self._state.vec.CreateVector()
        self._boundary.data = self._state.vec - self._inverse * (matrix * self._state.vec)
        self._on_wall, self._reaction = _force_functionals(space, matrix)

        self._earlier = np.tile(self.velocity, (3, 1))
        self._convected = np.tile(self._apply(self._convection.mat, self.velocity), (3, 1))

    @property
    def time(self) -> float:
        """Time since the start, in diameters travelled by the stream."""
        return self.steps * self.step

    @property
    def velocity(self) -> Vector:
        """A copy of the velocity's finite-element coefficients."""
        return np.array(_view(self._velocity.vec))

    def advance(self) -> Vector:
        """Take one step, and return the drag and lift coefficients after it."""
        inertia = self._apply(self._mass, _EARLIER_WEIGHTS @ self._earlier / self.step)
        _view(self._load.components[0].vec)[:] = inertia - _EXTRAPOLATION @ self._convected
        self._state.vec.data = self._boundary + self._inverse * self._load.vec
        self.steps += 1
        velocity = self.velocity
        if not np.abs(velocity).max() < _DIVERGED:
            raise FewsenseError(
                f"The flow solver diverged at time {self.time:.4g}: the time step {self.step:.3g} "
                "is too long for this mesh, or the mesh too coarse for this Reynolds number. "
                "Use a shorter step or a higher resolution."
            )
        self._earlier[1:], self._convected[1:] = self._earlier[:-1], self._convected[:-1]
        self._earlier[0] = velocity
        self._convected[0] = self._apply(self._convection.mat, velocity)
        force = self._on_wall @ _view(self._load.vec) - self._reaction @ _view(self._state.vec)
        return 2 * force

    def sampler(self, rows: int) -> Callable[[Vector], Array]:
        """Return a function from a velocity's coefficients to (2, y, x) values on the window."""
        x, y = np.meshgrid(*window_axes(rows))
        # Points on the wall count as solid, whichever way their coordinates were rounded.
        fluid = np.hypot(x, y) > _RADIUS + 1e-6
        located = self._mesh(x[fluid], y[fluid])

        def sample(velocity: Vector) -> Array:
            _view(self._work.vec)[:] = velocity
            values = np.full((2, *fluid.shape), np.nan)
            values[:, fluid] = self._work(located).T
            return values

        return sample

    def _apply(self, operator: Any, velocity: Vector) -> Vector:
        _view(self._work.vec)[:] = velocity
        return np.array(_view((operator * self._work.vec).Evaluate()))


def _view(vector: Any) -> Vector:
    return vector.FV().NumPy()


def _initial_velocity() -> Any:
    """Return a stream that parts smoothly round the cylinder, and an eddy to start shedding."""
    x, y = ngsolve.x, ngsolve.y
    gap = ngsolve.sqrt(x * x + y * y) - _RADIUS
    eddy = 0.5 * ngsolve.exp(-((x - 1.5) * (x - 1.5) + y * y))
    stream_function = (1 - ngsolve.exp(-gap * gap)) * (y + eddy)
    return ngsolve.CF((stream_function.Diff(y), -stream_function.Diff(x)))


def _implicit_form(space: Any, reynolds: float, step: float) -> Any:
    """Return the Stokes operator with the new velocity's share of the time derivative."""
    (u, p), (v, q) = space.TnT()
    grad, div = ngsolve.grad, ngsolve.div
    along = (ngsolve.x - _BUFFER[0]) / (_BUFFER[1] - _BUFFER[0])
    ramp = ngsolve.IfPos(along, ngsolve.IfPos(along - 1, 1, along), 0)
    viscosity = 1 / reynolds + ramp * max(_BUFFER_VISCOSITY - 1 / reynolds, 0.0)
    return (
        _NEW_WEIGHT / step * u * v
        + viscosity * ngsolve.InnerProduct(grad(u), grad(v))
        + _DIVERGENCE_PENALTY * div(u) * div(v)
        - p * div(v)
        - q * div(u)
        - _PRESSURE_SHIFT * p * q
    ) * ngsolve.dx


def _factorise(space: Any, form: Any) -> Any:
    """Return the form's inverse on the free unknowns, with those inside elements condensed out."""
    system = ngsolve.BilinearForm(form, symmetric=True, condense=True).Assemble()
    coupled = system.mat.Inverse(space.FreeDofs(coupling=True), inverse="sparsecholesky")
    identity = ngsolve.IdentityMatrix(space.ndof)
    extend = identity + system.harmonic_extension
    restrict = identity + system.harmonic_extension_trans
    return extend @ coupled @ restrict + system.inner_solve


def _force_functionals(space: Any, matrix: Any) -> tuple[Matrix, Matrix]:
    """Return unit velocities on the wall, along x and y, and the matrix applied to each.

    The momentum residual tested with these is the force on the cylinder. It converges faster than
    the integral of the stress over the wall.
    """
    on_wall, reaction = np.empty((2, 2, space.ndof))
    for axis, direction in enumerate([(1, 0), (0, 1)]):
        unit = ngsolve.GridFunction(space)
        unit.components[0].Set(direction, definedon=space.mesh.Boundaries("wall"))
        on_wall[axis] = _view(unit.vec)
        reaction[axis] = _view((matrix * unit.vec).Evaluate())
    return on_wall, reaction
