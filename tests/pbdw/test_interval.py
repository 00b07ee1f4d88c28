"""The poster's example, held to closed forms, independent values and its two theorems."""

import numpy as np
import pytest

from fewsense import Basis, Estimator, FewsenseError, Prior, Sensors, place
from fewsense.placement.omp import CollectiveOmp, WorstCaseOmp
from fewsense.placement.radius import scan_radius
from fewsense.priors.stability import stability
from fewsense.problems.interval import (
    equispaced,
    exact_stability,
    interval,
    sines,
    sufficient_count,
)

SPACE = interval(840)
POINTS = Sensors.points(SPACE)


def equispaced_beta(count, modes):
    """sin t / t, with t = πn / (2(m + 1))."""
    return float(np.sinc(modes / (2 * (count + 1)))) if count >= modes else 0.0


# (n, m, β, r) for the dictionary j / 10000, from a separate program with exact representers.
REFERENCE = {
    "collective-omp": [
        (5, 3, 0, 2.4169915221),
        (5, 20, 0.977362883358, 0.105821710407),
        (10, 12, 0.489468235162, 1.9838435714),
        (20, 20, 0.000444329353355, 5.8360883211),
        (20, 40, 0.829514488021, 1.75962799769),
        (40, 160, 0.953648934733, 0.898189082418),
    ],
    "worst-case-omp": [
        (5, 3, 0, 2.41634754226),
        (5, 20, 0.976079103479, 0.105232726034),
        (10, 12, 0.703095757163, 1.7445431777),
        (20, 20, 0.270465993591, 5.06452659019),
        (20, 40, 0.877169308889, 1.64406861459),
        (40, 160, 0.9708781718, 0.813819635523),
    ],
}


@pytest.fixture(scope="module")
def fine():
    return Sensors.points(interval(10_000))


@pytest.mark.parametrize("method", REFERENCE)
def test_pursuits_match_the_reference(fine, method):
    for modes, count, beta, r in REFERENCE[method]:
        last = place(Prior.pbdw(sines(fine.space, modes)), fine, method, count).history.iloc[-1]
        assert (last.beta, last.r) == pytest.approx((beta, r), abs=1e-9)


@pytest.mark.parametrize(("modes", "count"), [(5, 4), (5, 5), (10, 13), (20, 20), (20, 39)])
def test_equispaced_points_have_the_closed_form(modes, count):
    found = stability(sines(SPACE, modes), Sensors.at(SPACE, equispaced(count)))
    assert found.beta == pytest.approx(equispaced_beta(count, modes), abs=1e-10)
    assert found.norm == "H¹₀"
    assert equispaced_beta(sufficient_count(modes, 0.9), modes) >= 0.9


def test_any_points_match_piecewise_linear_interpolation_repeats_and_ends_included(rng):
    for _ in range(20):
        sites = rng.integers(0, 841, rng.integers(3, 30))
        sites = np.concatenate([sites, sites[:2], sites[:1] // 2 * 2, [0, 840]])
        found = stability(sines(SPACE, 8), POINTS[sites])
        assert (found.beta, found.r) == pytest.approx(exact_stability(sites / 840, 8), abs=1e-9)
        assert 1 - found.r - 1e-9 <= found.beta**2 <= 1 - found.r / 8 + 1e-9


def test_a_tiny_beta_keeps_its_digits():
    sites = np.array([1, 2, 3, 4]) * 6
    expected, _ = exact_stability(sites / 840, 4)
    assert expected < 1e-8
    assert stability(sines(SPACE, 4), POINTS[sites]).beta == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("kappa", [1.0, 0.8, 0.4])
@pytest.mark.parametrize(("rule", "factor"), [(CollectiveOmp, 1), (WorstCaseOmp, 3**2)])
def test_the_convergence_theorems(rule, factor, kappa):
    basis = Basis(SPACE, sines(SPACE, 3).modes).orthonormalised()
    history = place(Prior.pbdw(basis), POINTS, rule(kappa), 300).history
    assert (history.beta**2 >= 1 - history.r - 1e-12).all()
    x = SPACE.points[:, 0]
    for step in (1, 60, 210):  # Ψ interpolates Φ at every so many nodes; first of all, Ψ = Φ
        nearby = np.array([np.interp(x, x[::step], mode[::step]) for mode in basis.modes])
        size = np.linalg.norm(SPACE.apply(nearby), axis=0) @ np.sqrt(x * (1 - x))
        gap = np.sum(SPACE.norms(basis.modes - nearby) ** 2)
        bound = factor * (4 * size**2 / kappa**2 / (history.sensors + 1) + gap)
        assert (history.r <= bound).all()


def test_exchange_passes_equispaced_points_and_nears_the_continuous_optimum():
    beta = place(Prior.pbdw(sines(SPACE, 10)), POINTS, "beta", 10).beta
    assert equispaced_beta(10, 10) < 0.76 < beta <= 0.76732574


def test_the_best_hat_has_a_radius_near_one_over_n():
    scan = scan_radius(Prior.pbdw(sines(SPACE, 20)), [0.005, 0.025, 0.05, 0.08, 0.1], 30)
    assert scan.radius == 0.05 and scan.placement.beta == scan.betas.max() > 0.99


@pytest.mark.parametrize(("kernel", "radius"), [("hat", 0.1), ("box", 0.05)])
def test_a_kernel_that_is_blind_to_a_mode_is_refused(kernel, radius):
    prior = Prior.pbdw(sines(SPACE, 20))
    blind = Sensors.averages(SPACE, np.arange(84, 757) / 840, radius, kernel=kernel)
    with pytest.raises(FewsenseError, match=r"best β found is 0\. .*smaller radius"):
        place(prior, blind, "worst-case-omp", until_beta=0.5)
    with pytest.raises(FewsenseError, match=r"β = 0.*at most 19 modes"):
        Estimator(prior, blind[::20])
