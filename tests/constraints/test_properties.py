"""Random constraint sets, judged by plain formulas and by enumeration."""

from itertools import combinations

import numpy as np
import pytest
from fields import dense_covariance

import fewsense as fs
from fewsense.placement.constraints import Allow, Budget, Forbid, Quota, Spacing
from fewsense.placement.criteria import Variance
from fewsense.placement.place import CRITERIA
from fewsense.placement.shapes import Ball, Box
from fewsense.placement.shortlist import Shortlisted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NOISE = 0.1


def waves(rng, size, dimensions, components=1):
    points = rng.random((size, dimensions))
    numbers = rng.standard_normal((30 * components, dimensions)) * 4
    shapes = np.cos(numbers @ points.T + rng.uniform(0, 6, (30 * components, 1)))
    shapes = shapes.reshape(30, components, size).transpose(0, 2, 1).reshape(30, -1)
    fields = rng.standard_normal((40, 30)) * 0.9 ** np.arange(30) @ shapes
    space = fs.Space(points, components=components)
    return fs.Prior.kriging(fs.bases.pod(fields, space, 10)), fs.Sensors.points(space)


def random_region(rng, points):
    centre, size = rng.random(points.shape[1]), rng.uniform(0.15, 0.5)
    in_box = (np.abs(points - centre) <= size).all(axis=1)
    in_ball = np.linalg.norm(points - centre[::-1], axis=1) <= size
    box, ball = Box(centre - size, centre + size), Ball(centre[::-1], size)
    mask = rng.random(len(points)) < 0.4
    options = [(box, in_box), (ball, in_ball), (mask, mask), (box | ball, in_box | in_ball)]
    return [*options, (mask & ~ball, mask & ~in_ball)][rng.integers(5)]


def random_case(rng, points, count, budget_alone=False):
    """Return constraints, installed sites, and a plain test of (layouts, new sites)."""
    installed = rng.choice(len(points), rng.integers(2), replace=False)
    constraints, tests = [], []
    if rng.random() < 0.5:
        region, forbidden = random_region(rng, points)
        constraints.append(Forbid(region))
        tests.append(lambda new: ~forbidden[new].any(axis=1))
    if rng.random() < 0.3:
        region, excluded = random_region(rng, points)
        constraints.append(Allow(~region))
        tests.append(lambda new: ~excluded[new].any(axis=1))
    if rng.random() < 0.6:
        gap = rng.uniform(0.3, 1.0) * count ** (-1 / points.shape[1])
        near = np.linalg.norm(points[:, None] - points, axis=2) < gap
        constraints.append(Spacing(gap))
        tests.append(lambda new: near[new[:, :, None], new[:, None]].sum((1, 2)) == new.shape[1])
        tests.append(lambda new: ~near[installed].any(axis=0)[new].any(axis=1))
    for _ in range(rng.integers(4)):
        (region, inside), number = random_region(rng, points), int(rng.integers(1, 3))
        word, compare = [
            ("at_least", np.greater_equal),
            ("at_most", np.less_equal),
            ("exactly", np.equal),
        ][rng.integers(3)]
        constraints.append(Quota(region, **{word: number}))
        tests.append(
            lambda new, m=inside, c=compare, n=number: c(m[new].sum(1) + m[installed].sum(), n)
        )
    if budget_alone or rng.random() < 0.5:
        costs, total = rng.uniform(1, 4, len(points)), count * rng.uniform(1.4, 2.4)
        constraints.append(Budget(costs, total))
        tests.append(lambda new: costs[new].sum(axis=1) <= total)
    tests.append(lambda new: ~np.isin(new, installed).any(axis=1))
    return constraints, installed, lambda new: np.all([test(new) for test in tests], axis=0)


def feasible(size, counts, obeys):
    everything = (np.array(list(combinations(range(size), count)), int) for count in counts)
    return [layouts[obeys(layouts)] for layouts in everything]


def errors(prior, installed, new):
    covariance = dense_covariance(prior)
    sites = np.hstack([np.tile(installed, (len(new), 1)), new])
    seen = covariance[sites[:, :, None], sites[:, None]] + NOISE**2 * np.eye(sites.shape[1])
    rows = covariance[sites]
    return np.trace(covariance) - (rows * np.linalg.solve(seen, rows)).sum(axis=(1, 2))


@pytest.mark.parametrize("name", CRITERIA)
def test_no_violation_and_no_refusal_of_what_can_be_done(name):
    outcomes = []
    for seed in range(45):
        rng = np.random.default_rng([seed, len(name)])
        prior, candidates = waves(rng, 18, 1 + seed % 3, components=1 + (seed % 7 == 0))
        constraints, installed, obeys = random_case(rng, candidates.positions, 4)
        options = {"constraints": constraints, "installed": installed, "noise": NOISE}
        outcomes.append(len(feasible(18, [4], obeys)[0]) > 0)
        if not outcomes[-1]:
            with pytest.raises(fs.FewsenseError, match=r"could be placed|already break"):
                fs.place(prior, candidates, name, 4 + len(installed), **options)
            continue
        found = fs.place(
            prior, candidates, name, 4 + len(installed), refine=seed % 2 == 0, **options
        )
        first, new = np.split(found.chosen, [len(installed)])
        assert first.tolist() == installed.tolist()
        assert len(set(new)) == 4
        assert obeys(new[None])[0]
    assert 0.3 < np.mean(outcomes) < 0.95


def excesses(seeds, budget_alone):
    """Yield how far the default's expected error lies above the enumerated optimum."""
    for seed in seeds:
        rng = np.random.default_rng(seed)
        size = 14 if budget_alone else 22
        prior, candidates = waves(rng, size, 1 + seed % 3)
        constraints, installed, obeys = random_case(rng, candidates.positions, 4, budget_alone)
        layouts = [
            n for n in feasible(size, range(1, 10) if budget_alone else [4], obeys) if len(n)
        ]
        if layouts:
            count = None if budget_alone else 4 + len(installed)
            options = {"constraints": constraints, "installed": installed, "noise": NOISE}
            new = fs.place(prior, candidates, count=count, **options).chosen[len(installed) :]
            assert obeys(new[None])[0]
            if budget_alone:
                longer = [[*new, site] for site in range(size) if site not in new]
                assert not obeys(np.array(longer)).any(), "money was left unspent"
            least = min(errors(prior, installed, each).min() for each in layouts)
            yield errors(prior, installed, new[None])[0] / least - 1


@pytest.mark.parametrize("budget_alone", [False, True])
def test_the_default_is_near_the_enumerated_optimum(budget_alone):
    excess = list(excesses(range(60), budget_alone))
    assert len(excess) > 25
    assert min(excess) > -1e-9
    assert np.median(excess) < 0.02


def test_constraints_hold_on_a_shortlist():
    placed = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        prior, candidates = waves(rng, 300, 1 + seed % 3)
        constraints, installed, obeys = random_case(rng, candidates.positions, 7)
        options = {"constraints": constraints, "installed": installed, "refine": True}
        try:
            whole = fs.place(prior, candidates, count=7, noise=NOISE, **options)
        except fs.FewsenseError:
            continue
        short = fs.place(prior, candidates, Shortlisted(Variance, 40), 7, noise=NOISE, **options)
        assert len(set(short.chosen)) == len(whole.chosen)
        assert obeys(short.chosen[None, len(installed) :])[0]
        placed += 1
    assert placed > 10
