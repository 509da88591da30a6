import numpy as np
import pytest

from nlpca.models.eof import EOF
from nlpca.preprocess import gaps
from nlpca.preprocess.anomalies import anomalies
from nlpca.preprocess.layout import Layout
from nlpca.reading.field_files import open_field


def hide(field, share):
    return field.where(np.random.default_rng(0).random(field.shape) > share)


@pytest.fixture(params=["all cells", "some cells"])
def guides(request, monkeypatch):
    if request.param == "some cells":
        monkeypatch.setattr(gaps, "evenly", lambda size, most: np.arange(0, size, 2))


def test_gaps_are_filled_close_to_the_truth_and_counted(field, guides, caplog):
    gappy = hide(field, 0.15)
    gappy[:30, 2, 2] = gappy[11] = np.nan
    layout, matrix, _ = Layout.fit(gappy, area_weights=False)
    kept = np.delete(np.arange(48), 11)
    truth, seen = (f.values[kept][:, layout.mask.values] for f in (field, gappy))
    missing, errors = np.isnan(seen), matrix + layout.mean - truth
    assert (layout.n_dropped_cells, layout.n_dropped_times) == (1, 1)
    assert layout.n_filled_values == missing.sum()
    assert f"1 cell(s) with too little data; filled {missing.sum()} missing" in caplog.text
    assert errors[missing].std() < 0.15  # the field's deviation is 0.9, and its noise 0.05
    np.testing.assert_allclose(errors[~missing], 0, atol=1e-5)
    np.testing.assert_allclose(matrix.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(layout.to_matrix(gappy)[0], matrix, atol=1e-4)


def test_new_gaps_are_filled_from_the_fit_alone(field, guides):
    layout = Layout.fit(field[np.r_[0:15, 25:48]])[0]
    new = hide(field[15:25], 0.3)
    filled = layout.to_matrix(new)[0]
    assert (filled - layout.to_matrix(field[15:25])[0]).std() < 0.06
    others_changed = new.where(new.time == new.time[4], 54 - new)
    np.testing.assert_allclose(layout.to_matrix(others_changed)[0][4], filled[4], atol=1e-6)
    restored = Layout.from_dataset(layout.to_dataset())
    np.testing.assert_array_equal(restored.to_matrix(new)[0], filled)


def test_seasonal_ice_is_a_gap(field):
    ice = (field.time.dt.month <= 3) & (field.lat == 20)
    layout = Layout.fit(field.where(~ice, -1000))[0]
    assert layout.n_filled_values == 12 * 12
    assert Layout.fit(field.where(~ice), min_coverage=1)[0].n_dropped_cells == 12


def test_a_tenth_of_the_observed_sst_hidden(pacific_file):
    sst = open_field(pacific_file, lat=(-19, 19), lon=(125, -69), time=(1950, 1998))
    whole, gappy = (EOF().fit(anomalies(f)).scores()[:, 0] for f in (sst, hide(sst, 0.1)))
    assert np.corrcoef(whole, gappy)[0, 1] > 0.999
