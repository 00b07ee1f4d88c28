"""The pursuits against the poster's formulas on dense, stored representers."""

import numpy as np
import pytest
from scipy.linalg import orth

from fewsense import Basis, FewsenseError, Prior, Sensors, Space, place
from fewsense.bases import pod
from fewsense.placement import dictionary, until_beta
from fewsense.placement.beta import clearances, rises
from fewsense.placement.constraints import Budget, Forbid, open_sites
from fewsense.placement.omp import CollectiveOmp, WorstCaseOmp
from fewsense.placement.place import CRITERIA
from fewsense.problems.checkerboard import checkerboard

RULES = [kind(conditioned=flag) for kind in (CollectiveOmp, WorstCaseOmp) for flag in (False, True)]


def example(rng, components=1, inner="h1", side=9):
    scales = [1.0, 1e4][:components]
    axes = [np.linspace(0, 1, side), np.linspace(0, 1, side) ** 1.3]
    space = Space.grid(axes, inner, components=components, scales=scales)
    waves = np.cos(space.points @ rng.normal(0, 3, (2, 12)) + rng.uniform(0, 6, 12))
    fields = np.einsum("pk,skc->spc", waves, rng.normal(size=(30, 12, components)))
    candidates = Sensors.averages(space, radius=0.25)
    if components > 1:  # single readings among the probes
        candidates = candidates.union(Sensors.from_matrix(space, np.eye(space.size)[::7]))
    return pod((fields / np.sqrt(scales)).reshape(30, -1), space, 5), candidates


class Plain:
    """Modes and representers in coordinates where the inner product is the dot product."""

    def __init__(self, basis, candidates):
        root = np.linalg.cholesky(basis.space.apply(np.eye(basis.space.size)))
        self.modes = orth(root.T @ basis.modes.T)
        columns = np.linalg.solve(root, candidates.matrix.toarray().T)
        self.sites = np.split(columns, len(candidates), axis=1)

    def span(self, chosen):
        return orth(np.hstack([0 * self.sites[0], *(self.sites[site] for site in chosen)]))

    def beta(self, chosen):
        seen = self.span(chosen).T @ self.modes
        return np.sqrt(max(np.linalg.eigvalsh(seen.T @ seen)[0], 0))

    def scores(self, rule, chosen):
        span = self.span(chosen)
        left = self.modes - span @ (span.T @ self.modes)
        if isinstance(rule, WorstCaseOmp):
            values, vectors = np.linalg.eigh(left.T @ left)
            left = left @ vectors[:, values > values[-1] - 1e-12]
        atoms = [w - span @ (span.T @ w) if rule.conditioned else w for w in self.sites]
        return np.array([np.linalg.norm(left.T @ orth(atom, 1e-9)) for atom in atoms])

    def weakness(self, rule, chosen, allowed=True, start=0):
        """The least ratio of a pick's score to the best one."""
        ratios = []
        for step in range(start, len(chosen)):
            scores = self.scores(rule, chosen[:step]) * allowed
            scores[chosen[:step]] = 0
            ratios.append(scores[chosen[step]] / scores.max())
        return min(ratios)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("components", "inner"), [(1, "h1"), (2, "h1"), (2, "l2")])
def test_every_pick_is_the_best(rng, rule, components, inner):
    basis, candidates = example(rng, components, inner)
    placement, plain = place(Prior.pbdw(basis), candidates, rule, 9), Plain(basis, candidates)
    assert plain.weakness(rule, placement.chosen) > 1 - 1e-8
    betas = [plain.beta(placement.chosen[:count]) for count in range(1, 10)]
    np.testing.assert_allclose(placement.history.beta, betas, atol=1e-7)
    assert placement.history.candidate.tolist() == placement.chosen.tolist()


@pytest.mark.parametrize("rule", RULES)
def test_picks_depend_on_the_span_alone(rng, rule):
    basis, candidates = example(rng)
    mixed = Basis(basis.space, rng.normal(size=(6, 5)) @ basis.modes)
    longer = Basis(basis.space, np.vstack([basis.modes, rng.normal(size=(2, 81))]))
    scaled = Sensors.from_matrix(basis.space, candidates.matrix * rng.lognormal(0, 8, (81, 1)))
    expected = place(Prior.pbdw(basis), candidates, rule, 10)
    for other in (
        place(Prior.gappy(mixed), candidates, rule, 10),
        place(Prior.kriging(basis), scaled, rule, 10, noise=3.0),
        place(Prior.gappy(longer), candidates, rule, 10, modes=5),
    ):
        assert other.chosen.tolist() == expected.chosen.tolist()
        assert other.beta == pytest.approx(expected.beta)


@pytest.mark.parametrize("kind", [CollectiveOmp, WorstCaseOmp])
def test_a_weak_pursuit_takes_the_first_that_is_good_enough(rng, kind):
    basis, candidates = example(rng)
    chosen, plain = (
        place(Prior.pbdw(basis), candidates, kind(0.6), 9).chosen,
        Plain(basis, candidates),
    )
    assert 0.6 <= plain.weakness(kind(), chosen) < 0.9
    first = plain.scores(kind(), [])
    assert chosen[0] == np.argmax(first >= 0.6 * first.max())


@pytest.mark.parametrize("components", [1, 2])
@pytest.mark.parametrize(
    ("rule", "least"),
    [
        (WorstCaseOmp(), 0.85),
        (WorstCaseOmp(conditioned=True), 0.85),
        (CollectiveOmp(0.7), 0.7),
        (CollectiveOmp(1.0), 1 - 1e-8),
        (WorstCaseOmp(1.0, conditioned=True), 1 - 1e-8),
    ],
)
def test_estimated_norms_keep_to_kappa(rng, monkeypatch, rule, least, components):
    monkeypatch.setattr(dictionary, "EXACT_ROWS", 0)
    monkeypatch.setattr(dictionary, "EXACT_WORK", 0)
    basis, candidates = example(rng, components, side=12)
    placement, plain = place(Prior.pbdw(basis), candidates, rule, 8), Plain(basis, candidates)
    assert "products" not in vars(candidates)
    assert plain.weakness(rule, placement.chosen) >= least
    assert placement.beta == pytest.approx(plain.beta(placement.chosen))
    assert place(Prior.pbdw(basis), candidates, rule, 8, refine=True).beta > placement.beta


@pytest.mark.parametrize("width", [1, 2, 5])
def test_rank_updates_match_dense_eigenvalues(rng, width):
    gaps, columns = np.array([0, 0.2, 0.3, 0.9]), rng.normal(0, 0.4, (4, 50, width))
    roots = rng.normal(size=(50, width, width + 2))
    variances = roots @ roots.transpose(0, 2, 1)
    updates = np.einsum("ksi,sij,lsj->skl", columns, np.linalg.inv(variances), columns)
    values = np.linalg.eigvalsh(np.diag(gaps) + updates)
    found = rises(gaps, columns, variances)
    assert found.max() == pytest.approx(values[:, 0].max(), rel=1e-5)
    assert (found <= values[:, 0] + 1e-12).all()
    expected = np.where(values[:, 0] > 0.03, 1 / (1 / (values - 0.03)).sum(axis=1), 0)
    np.testing.assert_allclose(clearances(gaps - 0.03, columns, variances), expected, atol=1e-10)


@pytest.mark.parametrize("components", [1, 2])
def test_after_exchange_no_swap_raises_beta(rng, components):
    basis, candidates = example(rng, components)
    placement = place(Prior.pbdw(basis), candidates, "beta", 6, installed=[3])
    plain, chosen = Plain(basis, candidates), placement.chosen.tolist()
    assert chosen[0] == 3
    swaps = [
        [*chosen[:k], *chosen[k + 1 :], s] for k in range(1, 6) for s in range(len(candidates))
    ]
    assert max(map(plain.beta, swaps)) < placement.beta * (1 + 1e-3)


def test_installed_sensors_forbidden_sites_and_costs(rng):
    basis, candidates = example(rng)
    prior, forbidden = Prior.pbdw(basis), basis.space.points[:, 0] > 0.7
    rule, costs = WorstCaseOmp(), rng.uniform(1, 3, 81)
    chosen = place(
        prior, candidates, rule, 9, installed=[4, 5], constraints=[Forbid(forbidden)]
    ).chosen
    assert chosen[:2].tolist() == [4, 5]
    allowed = open_sites(candidates, [Forbid(forbidden)])
    assert Plain(basis, candidates).weakness(rule, chosen, allowed, start=2) > 1 - 1e-8
    for name in ("collective-omp", "beta"):
        bought = place(prior, candidates, name, constraints=[Budget(costs, 16), Forbid(forbidden)])
        assert costs[bought.chosen].sum() <= 16 and not forbidden[bought.chosen].any()
        assert bought.beta > 0.2


def test_repeated_and_blind_candidates_add_nothing(rng):
    space = Space.grid([np.linspace(0, 1, 6)], "h1_0")
    basis = Basis(space, rng.normal(size=(2, 6)) * ~space.fixed)
    twice = Sensors.points(space).union(Sensors.points(space))
    for name in ("collective-conditioned", "worst-case-omp", "beta"):
        history = place(Prior.pbdw(basis), twice, name, 10).history
        assert history.beta.iloc[3:].tolist() == pytest.approx([1.0] * 7)


@pytest.mark.parametrize("name", CRITERIA)
def test_every_criterion_stops_at_the_target(rng, name):
    basis, candidates = example(rng)
    placement = place(Prior.pbdw(basis), candidates, name, until_beta=0.8, refine=False)
    assert placement.beta >= 0.8 > placement.history.beta.iloc[-2]
    if name != "random":
        refined = place(Prior.pbdw(basis), candidates, name, until_beta=0.8, refine=True)
        assert refined.beta >= 0.8 and len(refined.chosen) <= len(placement.chosen)


def test_a_target_out_of_reach_reports_the_best_beta(rng, monkeypatch):
    basis, candidates = example(rng)
    prior = Prior.pbdw(basis)
    best = place(prior, candidates, "worst-case-omp", 7).beta
    message = f"H¹ norm was not reached with 7 sensors. The best β found is {best:.6g}"
    with pytest.raises(FewsenseError, match=message):
        place(prior, candidates, "worst-case-omp", 7, until_beta=0.999)
    with pytest.raises(FewsenseError, match="not reached with 12 sensors"):
        place(prior, candidates[::7], "beta", until_beta=0.999)
    monkeypatch.setattr(until_beta, "MOST_SENSORS", 7)
    monkeypatch.setattr(until_beta, "MOST_A_MODE", 1)
    with pytest.raises(FewsenseError, match=message):
        place(prior, candidates, "worst-case-omp", until_beta=0.999)


@pytest.mark.parametrize("bad", [0, 1.5, np.nan, "high", "0.5", [0.5, 0.6]])
def test_bad_targets_and_weaknesses_are_refused(rng, bad):
    basis, candidates = example(rng)
    with pytest.raises(FewsenseError, match="until_beta"):
        place(Prior.pbdw(basis), candidates, "qr", until_beta=bad)
    with pytest.raises(FewsenseError, match="kappa"):
        WorstCaseOmp(bad)


def test_other_criteria_solve_for_no_representer(rng, monkeypatch):
    basis, candidates = example(rng)
    monkeypatch.delattr(Space, "solve")
    for name in ("qr", "variance"):
        assert len(place(Prior.kriging(basis), candidates, name, 5).chosen) == 5


def test_exchange_saves_sensors_on_the_checkerboard():
    board = checkerboard(nodes=33)
    prior = Prior.pbdw(pod(board.snapshots, board.space, 20))
    hats = Sensors.averages(board.space, radius=2 / 32)
    best, pursuit, chance = (
        len(place(prior, hats, name, until_beta=0.7).chosen)
        for name in ("beta", "worst-case-omp", "random")
    )
    assert best <= 0.85 * pursuit and 3 * best <= chance
