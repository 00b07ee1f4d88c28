"""Time worst-case OMP on a large mesh, and beside the poster's formulas written plainly.

python benchmarks/pbdw.py [large] [plain]

The target for `large` is at most 4 times one factorisation and 600 solves, in under 2 GB.
"""

import resource
import sys
import time

import numpy as np
from scipy.sparse.linalg import splu

import fewsense as fs
from fewsense.space.meshes import grid_cells


def problem(nodes: int, candidates: int, modes: int) -> tuple[np.ndarray, ...]:
    """Return a triangle mesh of the unit square, products of sines on it, and random centres."""
    side = np.linspace(0, 1, nodes)
    points = fs.Space.grid([side, side], "euclidean").points
    waves = sorted(np.ndindex(modes, modes), key=lambda k: np.hypot(k[0] + 1, k[1] + 1))[:modes]
    fields = np.array([np.sin(np.pi * np.add(k, 1) * points).prod(axis=1) for k in waves])
    centres = np.random.default_rng(0).uniform(0.02, 0.98, (candidates, 2))
    return points, grid_cells((nodes, nodes)), fields, centres


def ours(given: tuple[np.ndarray, ...], count: int) -> tuple[fs.Space, float]:
    """Everything: assembly, factorisation, the dictionary, its norms, the picks, and β."""
    points, cells, fields, centres = given
    space = fs.Space.mesh(points, cells, "h1_0")
    prior = fs.Prior.pbdw(fs.Basis(space, fields))
    placement = fs.place(prior, fs.Sensors.averages(space, centres, 0.02), "worst-case-omp", count)
    return space, placement.history.beta.iloc[-1]


def factorised(space: fs.Space) -> tuple:
    stiffness = space.inner[~space.fixed][:, ~space.fixed].tocsc()
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.0}
    return stiffness, splu(stiffness, **options, options={"SymmetricMode": True})


def plainly(given: tuple[np.ndarray, ...], count: int) -> float:
    """Store every normalised representer, and project the modes afresh at each step."""
    points, cells, fields, centres = given
    space = fs.Space.mesh(points, cells, "h1_0")
    stiffness, factor = factorised(space)
    functionals = fs.Sensors.averages(space, centres, 0.02).matrix[:, ~space.fixed]
    omega = factor.solve(functionals.T.toarray())
    omega /= np.sqrt(np.einsum("ij,ij->j", omega, stiffness @ omega))
    phi = fs.Basis(space, fields).orthonormalised().modes[:, ~space.fixed].T
    chosen, left = [], phi
    for _ in range(count):
        values, vectors = np.linalg.eigh(left.T @ (stiffness @ left))
        weakest = left @ vectors[:, values > values[-1] - 1e-10]
        chosen.append(np.argmax(np.linalg.norm((stiffness @ weakest).T @ omega, axis=0)))
        span = omega[:, chosen]
        moments = (stiffness @ span).T
        left = phi - span @ np.linalg.solve(moments @ span, moments @ phi)
    return np.sqrt(1 - np.linalg.eigvalsh(left.T @ (stiffness @ left))[-1])


def timed(function, *arguments) -> tuple:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def large() -> None:
    (space, beta), seconds = timed(ours, problem(500, 20_000, 40), 160)
    peak = peak_gigabytes()

    def baseline() -> None:
        stiffness, factor = factorised(space)
        load = np.random.default_rng(0).normal(size=stiffness.shape[0])
        for _ in range(600):
            factor.solve(load)

    _, floor = timed(baseline)
    print(f"250,000 nodes, 20,000 averages, 40 modes, 160 sensors: β = {beta:.4f}, {peak:.2f} GB")
    print(
        f"  {seconds:.1f} s, {seconds / floor:.2f}× a factorisation and 600 solves ({floor:.1f} s)"
    )


def plain() -> None:
    given = problem(150, 8_000, 40)
    (_, beta), seconds = timed(ours, given, 160)
    other, slow = timed(plainly, given, 160)
    print("22,500 nodes, 8,000 averages, 40 modes, 160 sensors")
    print(f"  fewsense {seconds:.1f} s, β = {beta:.4f}; plainly {slow:.1f} s, β = {other:.4f}")
    print(f"  {slow / seconds:.1f}× as fast")


if __name__ == "__main__":
    for case in (large, plain):
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            case()
