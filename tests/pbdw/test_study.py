import pandas as pd

from fewsense.studies.greedy_selection import Sizes, run


def test_a_small_study_writes_tables_that_bear_out_the_poster(tmp_path):
    sizes = Sizes(modes=6, all_modes=(3, 6), cells=600, draws=5, nodes=21, seeds=1)
    written = run(tmp_path / "study", sizes)
    assert sorted(written) == sorted((tmp_path / "study").iterdir())
    assert sum(path.read_bytes().startswith(b"\x89PNG") for path in written) == 5
    tables = {path.stem: pd.read_csv(path) for path in written if path.suffix == ".csv"}
    steps = tables["convergence"].dropna()
    assert len(steps) and (steps.r <= steps.theorem).all()
    needs = tables["sensors-needed"].pivot(index=["modes", "target"], columns="method").sensors
    assert (needs.equispaced <= needs.bound).all() and (needs.equispaced < needs.random).all()
    board = tables["checkerboard"]
    assert (board.beta >= 0.7).all() and (board.error_over_bound <= 1).all()
