"""What a result adds to a dataset never takes the place of the user's own variables."""

import numpy as np
import xarray as xr
from stored import weather

import fewsense as fs


def test_a_variable_named_like_a_standard_deviation_is_kept(rng):
    u = weather(rng, 12, (10, 12))
    fields = xr.Dataset({"u": u.where(rng.random(u.shape) > 0.1), "u_std": u**2})
    filled = fs.fill(fields)
    dataset = filled.to_dataset()
    np.testing.assert_array_equal(dataset["u_std"], fields["u_std"])
    np.testing.assert_array_equal(dataset["u_std_"], filled.std["u"])


def test_a_quantity_named_like_its_variable_does_not_replace_it(rng, tmp_path):
    u = weather(rng, 20, (10, 12))
    model = fs.fit(u, 3, aim={"u": fs.Box([4, 4], [8, 8])})
    result = model.reconstruct(model.measure(u))
    fs.write_fields(result, tmp_path / "u.nc")
    for dataset in (result.to_dataset(), xr.load_dataset(tmp_path / "u.nc")):
        np.testing.assert_allclose(dataset["u"], result.field)
        np.testing.assert_allclose(dataset["u_"], result.quantities()["u"])
