import fewsense as fs
from fewsense.placement import place
from fewsense.problems.checkerboard import checkerboard


def test_exchange_on_a_shortlist_loses_little(monkeypatch):
    board = checkerboard(40, 25)
    prior = fs.Prior.pbdw(fs.bases.pod(board.snapshots, board.space, 6))
    candidates = fs.Sensors.averages(board.space, radius=0.12)
    whole = fs.place(prior, candidates, "beta", 10).beta
    monkeypatch.setattr(place, "MOST_FOR_BETA", 100)
    monkeypatch.setattr(place, "SHORTLIST", 400)
    assert fs.place(prior, candidates, "beta", 10).beta > 0.93 * whole
    shut = fs.Box(x=(0, 0.3))
    found = fs.place(prior, candidates, "beta", until_beta=0.4, constraints=[fs.Forbid(shut)])
    assert found.beta >= 0.4 and found.sensors.positions[:, 0].min() > 0.3
