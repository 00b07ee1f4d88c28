import numpy as np
import pytest
from fields import dense_covariance, smooth
from scipy.linalg import qr

import fewsense as fs
from fewsense.placement import pivots
from fewsense.placement.conditioning import Conditioning
from fewsense.placement.criteria import Variance, reading_covariance
from fewsense.placement.problem import Problem
from fewsense.placement.shortlist import Shortlisted
from fewsense.sensors.sensors import site_rows

NOISE = 0.05


def setting(rng, components=1, points=40, modes=10):
    space = fs.Space(np.linspace(0, 1, points), rng.uniform(0.5, 2, points), components=components)
    basis = fs.bases.pod(smooth(rng, 30, points, components), space, modes)
    return fs.Prior.kriging(basis), fs.Sensors.points(space)


def expected_error(prior, sites):
    covariance, rows = dense_covariance(prior), site_rows(sites, prior.basis.space.components)
    seen = covariance[np.ix_(rows, rows)] + NOISE**2 * np.eye(len(rows))
    explained = np.sum(covariance[rows] * np.linalg.solve(seen, covariance[rows]), axis=0)
    return prior.basis.space.weights @ (np.diag(covariance) - explained)


def lack_of_information(prior, sites, leading=4):
    rows = site_rows(sites, prior.basis.space.components)
    seen = prior.basis.modes[:leading, rows]
    modal = (seen.T * prior.variances[:leading]) @ seen
    whole = dense_covariance(prior)[np.ix_(rows, rows)] + NOISE**2 * np.eye(len(rows))
    return np.linalg.slogdet(whole - modal)[1] - np.linalg.slogdet(whole)[1]


LOSSES = {"variance": expected_error, "d-optimal": lack_of_information}


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("name", LOSSES)
def test_greedy_picks_match_brute_force(rng, name, components):
    prior, candidates = setting(rng, components)
    chosen = []
    for _ in range(13):
        others = [site for site in range(40) if site not in chosen]
        chosen.append(min(others, key=lambda site: LOSSES[name](prior, [*chosen, site])))
    found = fs.place(prior, candidates, name, 13, noise=NOISE, refine=False, modes=4)
    assert found.chosen.tolist() == chosen


@pytest.mark.parametrize("components", [1, 2])
@pytest.mark.parametrize("name", LOSSES)
def test_no_single_swap_improves_an_exchanged_layout(rng, name, components):
    prior, candidates = setting(rng, components)
    chosen = fs.place(prior, candidates, name, 5, noise=NOISE, modes=4).chosen.tolist()
    loss = LOSSES[name](prior, chosen)
    for place in range(5):
        rest = chosen[:place] + chosen[place + 1 :]
        slack = 2e-4 * (LOSSES[name](prior, rest) - loss)
        for site in set(range(40)) - set(chosen):
            assert LOSSES[name](prior, [*rest, site]) >= loss - slack


@pytest.mark.parametrize("noise", [0.0, NOISE])
@pytest.mark.parametrize("components", [1, 2])
def test_state_after_many_swaps_equals_a_fresh_one(rng, components, noise):
    prior, candidates = setting(rng, components, modes=25)
    covariance = reading_covariance(Problem(prior, candidates, candidates.noise_levels(noise), 25))
    carried = np.sqrt(prior.variances)[:, None] * covariance.factor
    state = Conditioning(covariance, carried)
    for _ in range(200):
        chosen = rng.choice(40, rng.integers(0, 9), replace=False).tolist()
        state.given(chosen)
    fresh = Conditioning(covariance, carried).given(chosen)
    np.testing.assert_allclose(state.variance, fresh.variance, atol=1e-8)
    np.testing.assert_allclose(state.energy, fresh.energy, atol=1e-7)


@pytest.mark.parametrize("small", [2**20, 100], ids=["all columns", "leaders"])
@pytest.mark.parametrize("seed", range(4))
def test_qr_gives_lapacks_pivots(monkeypatch, small, seed):
    monkeypatch.setattr(pivots, "SMALL", small)
    rng = np.random.default_rng(seed)
    space = fs.Space(np.arange(3000))
    modes = rng.standard_normal((20, 3000)) if seed % 2 else smooth(rng, 20, 3000, decay=0.95)
    if seed == 3:  # residuals fall far below the rounding of the first norms
        modes = np.linalg.qr(rng.standard_normal((20, 20)))[0] * np.logspace(0, -11, 20) @ modes
    found = fs.place(fs.Prior.gappy(fs.Basis(space, modes)), fs.Sensors.points(space), "qr", 20)
    assert found.chosen.tolist() == qr(modes, pivoting=True, mode="r")[1][:20].tolist()


def test_qr_goes_on_as_d_optimal(rng):
    prior, candidates = setting(rng)
    chosen = fs.place(prior, candidates, "qr", 9, noise=NOISE, modes=4).chosen
    rest = fs.place(
        prior, candidates, "d-optimal", 9, noise=NOISE, modes=4, installed=chosen[:4], refine=False
    )
    assert chosen.tolist() == rest.chosen.tolist()


def test_qr_takes_the_volume_of_a_probe_not_the_sum_of_its_rows():
    space = fs.Space(np.arange(2), components=2)
    modes = np.array([[3.0, 3.0, 1.0, 0.0], [3.0, 3.0, 0.0, 1.0]])
    found = fs.place(fs.Prior.gappy(fs.Basis(space, modes)), fs.Sensors.points(space), "qr", 1)
    assert found.chosen.tolist() == [1]


@pytest.mark.parametrize("name", ["variance", "d-optimal", "qr", "random"])
@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("components", [1, 2])
def test_every_point_can_be_taken_without_noise(rng, name, refine, components):
    prior, candidates = setting(rng, components, points=15, modes=3)
    for count in (2, 14, 15):
        chosen = fs.place(prior, candidates, name, count, refine=refine).chosen
        assert len(set(chosen.tolist())) == count


def test_a_shortlist_loses_little(rng):
    prior, candidates = setting(rng, points=900, modes=20)
    whole = fs.place(prior, candidates, "variance", 8, noise=NOISE).chosen
    short = fs.place(
        prior, candidates, Shortlisted(Variance, 80), 8, noise=NOISE, refine=True
    ).chosen
    assert expected_error(prior, short) < 1.03 * expected_error(prior, whole)
