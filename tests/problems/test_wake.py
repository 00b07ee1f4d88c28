import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
import xarray as xr

from fewsense.cli.simulate import wake as wake_command
from fewsense.errors import FewsenseError
from fewsense.problems.wake import load_wake, simulate_wake
from fewsense.problems.wake_cycle import TOLERANCE, settle
from fewsense.progress import listening


@pytest.fixture(scope="module")
def packaged():
    return load_wake()


@pytest.fixture(scope="module")
def coarse():
    """A real solve on a coarse mesh, sampled on the packaged grid."""
    pytest.importorskip("ngsolve")
    return simulate_wake(100, snapshots=60, rows=56, resolution=0.6, packed=True)


@pytest.fixture(params=["packaged", "coarse"])
def wake(request):
    return request.getfixturevalue(request.param)


def fluctuations(wake):
    matrix = np.hstack([wake[name].values.reshape(wake.sizes["time"], -1) for name in "uv"])
    matrix = matrix[:, np.isfinite(matrix[0])].astype(float)
    return matrix - matrix.mean(axis=0)


def test_layout(wake):
    assert list(wake.data_vars) == ["u", "v"]
    assert wake.drag.dims == wake.lift.dims == ("time",)
    np.testing.assert_allclose(np.diff(wake.time), 0.2)
    assert [*wake.x.values[[0, -1]], *wake.y.values[[0, -1]]] == [-2, 10, -3, 3]
    for field in wake.data_vars.values():
        assert field.dims == ("time", "y", "x")
        assert field.dtype == np.float32
        assert {"units", "long_name"} <= set(field.attrs)
        assert (field.isnull() == (np.hypot(wake.x, wake.y) <= 0.5)).all()


def test_shedding_has_the_known_frequency_and_forces(wake):
    assert wake.reynolds == 100
    assert 0.162 <= wake.strouhal <= 0.169
    assert 1.30 <= wake.mean_drag <= 1.40
    assert float(wake.drag.mean()) == pytest.approx(wake.mean_drag, abs=1e-3)
    highest, lowest = float(wake.lift.max()), float(wake.lift.min())
    assert (highest - lowest) / 2 == pytest.approx(0.33, abs=0.02)
    assert (highest + lowest) / 2 == pytest.approx(0, abs=0.02)


def test_a_few_modes_hold_the_energy(wake):
    matrix = fluctuations(wake)
    energy = np.cumsum(np.linalg.eigvalsh(matrix @ matrix.T)[::-1]) / np.sum(matrix**2)
    assert 0.94 <= energy[1] <= 0.96
    assert energy[4] >= 0.988


def test_every_snapshot_lies_on_one_cycle_of_the_stated_frequency(wake):
    phases = 2 * np.pi * wake.strouhal * np.outer(wake.time, np.arange(11))
    harmonics = np.hstack([np.cos(phases), np.sin(phases[:, 1:])])
    matrix = fluctuations(wake)
    misfit = matrix - harmonics @ np.linalg.lstsq(harmonics, matrix)[0]
    assert np.linalg.norm(misfit) < 2 * TOLERANCE * np.linalg.norm(matrix)
    assert wake.cycle_mismatch < TOLERANCE


def test_the_flow_conserves_mass(wake):
    behind = wake.sel(x=slice(2, None))
    stretching = behind.u.differentiate("x", edge_order=2)
    divergence = stretching + behind.v.differentiate("y", edge_order=2)
    assert divergence.std() < 0.1 * stretching.std()


def test_the_packaged_wake_is_what_the_solver_gives(coarse, packaged):
    cycle = {"time": slice(60)}
    for name in "uv":
        ours, theirs = coarse[name], packaged[name].isel(cycle)
        assert abs(ours.mean("time") - theirs.mean("time")).max() < 0.05
        assert abs(ours.std("time") - theirs.std("time")).max() < 0.05


def test_the_packaged_wake_is_small_and_needs_no_solver():
    assert len((files("fewsense.problems") / "data" / "wake.nc").read_bytes()) <= 3_000_000
    script = (
        "import sys; sys.modules['ngsolve'] = None\n"
        "from fewsense.problems.wake import load_wake, simulate_wake\n"
        "print(load_wake().sizes['time']); simulate_wake(100)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "200\n"
    assert "'wake' extra" in run.stderr


def test_the_command_writes_packed_fields_with_little_loss(coarse, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("fewsense.problems.wake.simulate_wake", lambda *_, **__: coarse)
    wake_command(output=tmp_path / "wake.nc", packed=True)
    written = xr.load_dataset(tmp_path / "wake.nc")
    assert written.u.encoding["dtype"] == np.int16
    exact = fluctuations(coarse)
    assert np.linalg.norm(fluctuations(written) - exact) < 2e-4 * np.linalg.norm(exact)
    assert f"{coarse.strouhal:.4f}" in capsys.readouterr().out


def test_the_command_checks_the_output_before_it_solves(tmp_path):
    with pytest.raises(FewsenseError, match="does not exist"):
        wake_command(output=tmp_path / "missing" / "wake.nc", step=0.2)
    with pytest.raises(FewsenseError, match="suffix"):
        wake_command(output=tmp_path / "wake.png", step=0.2)


def test_divergence_stops_the_run_and_writes_nothing(tmp_path):
    pytest.importorskip("ngsolve")
    labels = []

    def listener(items, label, total):
        labels.append(label)
        return items

    with listening(listener), pytest.raises(FewsenseError, match=r"diverged.*shorter step"):
        wake_command(output=tmp_path / "wake.nc", resolution=0.5, step=0.2)
    assert labels == ["Waiting for the shedding to repeat"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reynolds": 40}, "sheds no vortices"),
        ({"reynolds": 5000}, "from 50 to 800"),
        ({"reynolds": float("nan")}, "from 50 to 800"),
        ({"reynolds": "100"}, "from 50 to 800"),
        ({"resolution": 50}, "resolution must be"),
        ({"step": 0}, "step must be"),
        ({"snapshots": 0}, "snapshots must be"),
        ({"rows": 1}, "rows must be"),
        ({"rows": 100_000}, "fewer snapshots or rows"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(FewsenseError, match=message):
        simulate_wake(**{"reynolds": 100, **settings})


class Oscillator:
    """A flow in closed form: a frequency of 0.17, a mean drag of 1.5, and any amplitude."""

    step = 0.02

    def __init__(self, amplitude):
        self.amplitude = amplitude
        self.time = 0.0

    @property
    def velocity(self):
        phase = 2 * np.pi * 0.17 * self.time
        return 1 + self.amplitude(self.time) * np.array([np.cos(phase), np.sin(phase)])

    def advance(self):
        self.time += self.step
        along, across = self.velocity - 1
        return 1.5 + along * across, across

    def sampler(self, rows):
        return lambda velocity: velocity


@pytest.mark.parametrize("onset", [20, 200])
def test_settling_waits_for_a_small_oscillation_to_grow(onset):
    flow = Oscillator(lambda time: 1 / (1 + np.exp(0.1 * (onset - time))))
    cycle = settle(flow)
    assert flow.amplitude(flow.time) == pytest.approx(1, abs=TOLERANCE)
    assert flow.time < onset + 100
    assert cycle.strouhal == pytest.approx(0.17, rel=1e-5)
    assert cycle.mean_drag == pytest.approx(1.5, rel=1e-3)


@pytest.mark.parametrize(
    "amplitude",
    [lambda time: 0, lambda time: np.exp(-0.03 * time), lambda time: 1 + 0.05 * np.sin(0.3 * time)],
    ids=["steady", "dying", "modulated"],
)
def test_a_flow_without_a_limit_cycle_is_refused(amplitude):
    with pytest.raises(FewsenseError, match="no limit cycle"):
        settle(Oscillator(amplitude))
