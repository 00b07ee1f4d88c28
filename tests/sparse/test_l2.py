import numpy as np
import pytest
from fields import smooth

import fewsense as fs
from fewsense.estimation.masked import recover_masked
from fewsense.estimation.tikhonov import SHARES, tikhonov_from_examples, tikhonov_from_readings

LINE = fs.Space(np.linspace(0, 1, 60))


@pytest.mark.parametrize("tikhonov", [0.0, 0.05])
def test_changing_masks_match_the_papers_algorithm(tikhonov, rng):
    fields = smooth(rng)
    basis, masks = fs.bases.pod(fields, LINE, 6), rng.random((40, 60)) < 0.4
    masks[5] = masks[2]
    estimate = recover_masked(basis, fields * masks, masks, tikhonov=tikhonov)
    for field, mask, rebuilt in zip(fields, masks, estimate.field, strict=True):
        masked = basis.modes * mask
        normal = masked @ masked.T + tikhonov * np.eye(6)
        weights = np.linalg.solve(normal, masked @ (field - basis.mean))
        np.testing.assert_allclose(rebuilt, basis.mean + weights @ basis.modes, atol=1e-8)
    gapped = recover_masked(basis, np.where(masks, fields, np.nan), tikhonov=tikhonov)
    np.testing.assert_array_equal(gapped.field, estimate.field)


@pytest.mark.parametrize("sites", [2, 5, 20])
@pytest.mark.parametrize("tikhonov", [0.0, 0.1])
@pytest.mark.parametrize("kind", ["pod", "cosine"])
def test_the_masked_and_the_compressed_form_agree(sites, tikhonov, kind, rng):
    space = fs.Space(LINE.points, components=2, scales=[1, 25.0], valid=np.arange(60) > 2)
    fields = smooth(rng, components=2)
    basis = fs.bases.pod(fields, space, 8) if kind == "pod" else fs.bases.cosine(space, 8)
    chosen, mask = rng.choice(np.arange(3, 60), sites, replace=False), np.zeros((60, 2), bool)
    mask[chosen] = True
    sensors = fs.Sensors.points(space, chosen)
    expected = fs.Estimator(fs.Prior.gappy(basis, tikhonov), sensors)(sensors.read(fields[0]))
    found = recover_masked(basis, fields[0], mask, tikhonov=tikhonov)
    np.testing.assert_allclose(found.field, expected.field, atol=1e-6)


def test_nearly_dependent_modes_keep_their_digits(rng):
    modes = rng.standard_normal((4, 60))
    modes[3] = modes[2] + 1e-8 * modes[3]
    found = recover_masked(fs.Basis(LINE, modes), [1, 2, 3, 4] @ modes, np.arange(60) < 30)
    np.testing.assert_allclose(found.coefficients, [1, 2, 3, 4], atol=1e-5)


def test_a_field_with_no_values_is_the_mean_and_bad_masks_are_refused(rng):
    basis = fs.bases.pod(smooth(rng), LINE, 3)
    np.testing.assert_array_equal(recover_masked(basis, np.full(60, np.nan)).field, basis.mean)
    for mask in (np.ones(59, bool), np.arange(60), np.ones((3, 60), bool)):
        with pytest.raises(fs.FewsenseError, match="must hold booleans"):
            recover_masked(basis, np.ones((2, 60)), mask)
    with pytest.raises(fs.FewsenseError, match="Field 0 is NaN"):
        recover_masked(basis, np.full(60, np.nan), np.ones(60, bool))


def ridges(basis, sensors):
    return SHARES * np.linalg.norm(basis.observe(sensors), 2) ** 2


def test_cross_validation_over_fields_finds_what_refitting_finds(rng):
    fields, sensors = smooth(rng), fs.Sensors.points(LINE, rng.choice(60, 9, replace=False))
    basis = fs.bases.pod(fields, LINE, 8)
    errors = np.zeros(len(SHARES))
    for block in np.split(np.arange(40), 2):
        some = fs.bases.pod(np.delete(fields, block, axis=0), LINE, 8)
        for index, ridge in enumerate(ridges(basis, sensors)):
            estimator = fs.Estimator(fs.Prior.gappy(some, ridge), sensors)
            errors[index] += np.sum(
                (estimator(sensors.read(fields[block])).field - fields[block]) ** 2
            )
            errors[index] += len(block) * 0.1**2 * np.sum(estimator.decoder**2)
    found = tikhonov_from_examples(
        basis, sensors, fields, 0.1, learn=lambda some: fs.bases.pod(some, LINE, 8), folds=2
    )
    assert found == pytest.approx(ridges(basis, sensors)[np.argmin(errors)])


def test_white_coefficients_get_the_ratio_of_noise_to_signal(rng):
    basis, sensors = fs.bases.cosine(LINE, 10), fs.Sensors.points(LINE, np.arange(0, 60, 4))
    fields = basis.combine(2 * rng.standard_normal((2000, 10)))
    assert tikhonov_from_examples(basis, sensors, fields, 0.5) == pytest.approx(1 / 16, rel=0.3)


@pytest.mark.parametrize("modes", [6, 20])
def test_cross_validation_over_readings_is_leave_one_out(modes, rng):
    basis, sensors = fs.bases.cosine(LINE, modes), fs.Sensors.points(LINE, np.arange(0, 60, 5))
    readings = sensors.read(smooth(rng, 8)) + 0.5 * rng.standard_normal((8, 12))
    observed, errors = basis.observe(sensors), np.zeros(len(SHARES))
    for index, ridge in enumerate(ridges(basis, sensors)):
        for out in range(12):
            rest = np.delete(observed, out, axis=1)
            gain = np.linalg.solve(rest @ rest.T + ridge * np.eye(modes), rest)
            predicted = np.delete(readings, out, axis=1) @ gain.T @ observed[:, out]
            errors[index] += np.sum((predicted - readings[:, out]) ** 2)
    found = tikhonov_from_readings(basis, sensors, np.vstack([readings, np.full(12, np.nan)]))
    index = np.argmin(np.abs(ridges(basis, sensors) - found))
    assert errors[index] == pytest.approx(errors.min(), rel=1e-2)
