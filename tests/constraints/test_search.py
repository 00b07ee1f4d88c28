"""Cases that plain greedy picks get wrong."""

from itertools import combinations

import numpy as np
import pytest
from fields import smooth
from scipy.spatial.distance import pdist

import fewsense as fs
from fewsense.placement import pivots, repair
from fewsense.placement.constraints import Budget, Forbid, Quota, Spacing
from fewsense.placement.criteria import Variance
from fewsense.placement.problem import Problem
from fewsense.placement.rules import Rules
from fewsense.placement.search import search
from fewsense.placement.shapes import Box


def setting(rng, points=None, **options):
    space = fs.Space(np.linspace(0, 1, 101) if points is None else points, **options)
    basis = fs.bases.pod(smooth(rng, 40, len(space.points), decay=0.85), space, 20)
    return fs.Prior.kriging(basis), fs.Sensors.points(space)


def independent(variances):
    space = fs.Space(np.arange(len(variances)))
    basis = fs.Basis(space, np.eye(len(variances)))
    return fs.Prior(basis, np.array(variances, float), statistical=True), fs.Sensors.points(space)


@pytest.mark.parametrize("name", ["variance", "qr", "random"])
def test_the_tightest_packing_is_found_and_one_more_is_refused(rng, name):
    prior, candidates = setting(rng)
    found = fs.place(prior, candidates, name, 11, constraints=[Spacing(0.1)])
    assert sorted(found.chosen) == list(range(0, 101, 10))
    constraints = [Spacing(0.1), Forbid(Box(0.005, 0.015))]
    with pytest.raises(fs.FewsenseError, match=r"Only 11 of 12 .* Relax Spacing\(0.1\),"):
        fs.place(prior, candidates, name, 12, constraints=constraints)


@pytest.mark.parametrize("seed", range(5))
def test_the_integer_programme_finds_the_largest_layout(seed, monkeypatch):
    monkeypatch.setattr(repair, "SWEEPS", 0)
    points = np.random.default_rng(seed).random((14, 2))
    subsets = (list(s) for size in range(9, 1, -1) for s in combinations(range(14), size))
    most = len(next(s for s in subsets if pdist(points[s]).min() >= 0.35))
    rules = Rules.of(fs.Sensors.points(fs.Space(points)), [Spacing(0.35)], [])
    assert pdist(points[repair.repaired(rules, [], most)]).min() >= 0.35
    with pytest.raises(fs.FewsenseError, match=f"Only {most} of"):
        repair.repaired(rules, [], most + 1)


def test_spacing_takes_units_and_crosses_the_date_line(rng):
    prior, candidates = setting(rng, units=("m",))
    found = fs.place(prior, candidates, count=4, constraints=[Spacing("300 mm")])
    assert pdist(found.sensors.positions).min() > 0.3 - 1e-12
    with pytest.raises(fs.FewsenseError, match="cannot be converted"):
        fs.place(*setting(rng), count=2, constraints=[Spacing("300 mm")])
    places = [[179.5, 60], [-179.5, 60], [170, 60]]  # the first two are 55.6 km apart
    candidates = fs.Sensors.points(fs.Space(places, geographic=(0, 1)))
    assert Rules.of(candidates, [Spacing("55 km")], [0]).allowed([0], 1).tolist() == [0, 1, 1]
    assert Rules.of(candidates, [Spacing("56 km")], [0]).allowed([0], 1).tolist() == [0, 0, 1]
    with pytest.raises(fs.FewsenseError, match="needs a unit"):
        Rules.of(candidates, [Spacing(56)], [])


@pytest.mark.parametrize(("refine", "large"), [(False, 0), (False, 9), (True, 9)])
def test_neither_a_cheap_nor_a_dear_site_spoils_the_budget(refine, large, monkeypatch):
    monkeypatch.setattr("fewsense.placement.search.LARGE_SEARCH", large)
    loose = fs.place(
        *independent([1, 1, 5, 5]), count=2, constraints=[Budget([1, 1, 9, 9], 99)], refine=refine
    )
    assert sorted(loose.chosen) == [2, 3]
    cheap = fs.place(*independent([2, 1000]), constraints=[Budget([1, 1000], 1000)], refine=refine)
    assert cheap.chosen.tolist() == [1]
    budget = Budget([5, 1, 1, 1, 1, 1], 5)
    dear = fs.place(*independent([2, 1, 1, 1, 1, 1]), constraints=[budget], refine=refine)
    assert sorted(dear.chosen) == [1, 2, 3, 4, 5]


def test_money_is_kept_back_for_the_count():
    problem, costs = independent([9, 8, 1, 1]), {"x": [0, 1, 2, 3], "cost": [5, 3, 1, 1]}
    assert sorted(fs.place(*problem, count=3, constraints=[Budget(costs, 6)]).chosen) == [1, 2, 3]
    with pytest.raises(fs.FewsenseError, match=r"Only 2 of 3 .* Budget"):
        fs.place(*problem, count=3, constraints=[Budget(costs, 4)])
    assert len(fs.place(*problem, constraints=[Budget(0.1, 0.3)]).chosen) == 3
    with pytest.raises(fs.FewsenseError, match="cost at"):
        fs.place(*problem, constraints=[Budget([1, np.nan, 1, 1], 2)])


def test_cost_aware_pivots_are_the_same_from_leaders(rng, monkeypatch):
    space = fs.Space(np.linspace(0, 1, 3000))
    prior = fs.Prior.gappy(fs.Basis(space, rng.standard_normal((20, 3000))))
    arguments = prior, fs.Sensors.points(space), "qr", 15
    for total in (25, 1000):
        constraints = [Budget(rng.uniform(1, 5, 3000), total), Spacing(0.01)]
        monkeypatch.setattr(pivots, "SMALL", 2**20)
        plain = fs.place(*arguments, constraints=constraints).chosen
        monkeypatch.setattr(pivots, "SMALL", 100)
        assert fs.place(*arguments, constraints=constraints).chosen.tolist() == plain.tolist()


def test_how_installed_sensors_count(rng):
    problem, left = setting(rng), Box(0, 0.2)
    with pytest.warns(UserWarning, match="installed") as caught:
        constraints = [Forbid(left), Spacing(0.3), Budget(1, 2), Quota(left, exactly=2)]
        found = fs.place(*problem, constraints=constraints, installed=[5, 15])
    assert len(caught) == 2
    assert len(found.chosen) == 4
    assert found.chosen[2:].min() >= 45
    with pytest.raises(fs.FewsenseError, match="2 installed sensors already break"):
        fs.place(*problem, count=4, constraints=[Quota(left, at_most=1)], installed=[5, 15])


@pytest.mark.parametrize("count", [None, 50])
@pytest.mark.parametrize("refine", [False, True])
def test_a_target_does_not_end_the_search_before_the_quotas_are_filled(rng, count, refine):
    prior, candidates = setting(rng)
    rules = Rules.of(candidates, [Quota(Box(0, 0.1), at_least=3), Budget(1, 8)], [])
    criterion = Variance(Problem(prior, candidates, candidates.noise_levels(0.1), 20))
    chosen = search(criterion, rules, count, refine, lambda sites: len(sites) >= 2)
    assert len(chosen) <= 5
    assert np.count_nonzero(np.array(chosen) <= 10) == 3


def test_a_quota_that_cannot_be_met_is_named(rng):
    constraints = [Quota(Box(0, 0.1), at_least=3), Spacing(0.1), Budget(1, 9)]
    with pytest.raises(fs.FewsenseError, match=r"meets Quota.* only 2 .* or Spacing\(0.1\)[.,]"):
        fs.place(*setting(rng), count=5, constraints=constraints)


def test_the_final_check_does_not_trust_the_masks(rng):
    def shifting(positions):
        return positions[:, 0] > np.median(positions)

    with pytest.raises(fs.FewsenseError, match=r"breaks Forbid\(shifting\)"):
        fs.place(*setting(rng), count=4, constraints=[Forbid(shifting)])
