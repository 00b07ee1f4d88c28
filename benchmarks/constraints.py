"""Constrained and cost-aware QR picks against PySensors' GQR and CCQR, on the same modes."""

import argparse

import numpy as np
from pysensors.optimizers import CCQR, GQR
from timing import fastest, travelling_waves

import fewsense as fs
from fewsense.placement.constraints import Budget, Forbid, Quota, Spacing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=200_000)
    parser.add_argument("--modes", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    count, x = options.modes, np.linspace(0, 1, options.points)
    space = fs.Space(x)
    basis = fs.bases.pod(travelling_waves(2 * count, options.points), space, count).leading(count)
    prior, columns = fs.Prior.gappy(basis), np.ascontiguousarray(basis.modes.T)
    region, costs = (x > 0.3) & (x < 0.6), 1 + 4 * x

    def ours(*constraints):
        return fs.place(
            prior, fs.Sensors.points(space), "qr", count, constraints=constraints
        ).chosen

    free = ours()

    def gqr(option, number):
        settings = {"idx_constrained": np.flatnonzero(region), "n_const_sensors": number}
        settings |= {"n_sensors": count, "all_sensors": free, "constraint_option": option}
        return GQR().fit(columns, **settings).get_sensors()[:count]

    def ccqr():
        # CCQR subtracts costs from the norms, so they are scaled to a tenth of the largest norm.
        penalties = 0.1 * np.linalg.norm(columns, axis=1).max() * costs / costs.max()
        return CCQR(sensor_costs=penalties).fit(columns).get_sensors()[:count]

    budget = Budget(costs, costs[ccqr()].sum())
    cases = {
        "forbidden region": (lambda: ours(Forbid(region)), lambda: gqr("max_n", 0)),
        "at most 5": (lambda: ours(Quota(region, at_most=5)), lambda: gqr("max_n", 5)),
        "exactly 5": (lambda: ours(Quota(region, exactly=5)), lambda: gqr("exact_n", 5)),
        "region, and spacing for us": (
            lambda: ours(Forbid(region), Spacing(0.2 / count)),
            lambda: gqr("max_n", 0),
        ),
        "costs, at CCQR's spending": (lambda: ours(budget), ccqr),
    }
    print(f"{options.points:,} points, {count} modes and sensors")
    print(f"{'':28}{'fewsense':>10}{'PySensors':>11}{'ratio':>8}")
    for name, pair in cases.items():
        mine, theirs = fastest(*pair, repeats=options.repeats)
        print(f"{name:28}{mine:9.3f}s{theirs:10.3f}s{theirs / mine:7.1f}×")


if __name__ == "__main__":
    main()
