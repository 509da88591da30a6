import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from nlpca import anomalies, oni
from nlpca.enso.events import enso_events
from nlpca.errors import InputError
from nlpca.models.event_types import event_types
from nlpca.statistics.analogues import analogues, event_distances

PEAKS = {14: 2.0, 50: -1.0, 86: 2.2, 122: -1.1, 158: 1.0, 194: 0.9}


def dated(values, calendar="standard", **coords):
    time = xr.date_range("1980-01-01", periods=len(values), freq="MS", calendar=calendar)
    return xr.DataArray(values, {"time": time, **coords}, attrs={"source": "simulated"})


@pytest.fixture
def record():
    """Scores, events and a field for six events of three kinds."""
    index = np.zeros(216)
    for month, peak in PEAKS.items():
        index[month - 3 : month + 4] = peak * np.array([0.7, 0.8, 0.9, 1, 0.9, 0.8, 0.7])
    scores = dated(np.c_[index, index**2], "360_day", mode=[1, 2])
    field = dated(index[:, None, None] * np.array([[1, np.nan]]), lat=[0.0], lon=[180.0, 182.0])
    return scores, enso_events(dated(index)), field.assign_attrs(units="K")


@given(st.integers(0, 99), st.integers(0, 119), st.integers(0, 15), st.booleans())
def test_each_analogue_is_the_nearest_month_still_allowed(seed, target, gap, past_only):
    points = np.random.default_rng(seed).normal(size=(120, 3)).cumsum(0)
    scores = dated(points, mode=[1, 2, 3])
    past_only &= target > gap
    found = analogues(scores[::-1], scores.time[target], n=4, gap=gap, past_only=past_only)
    distance, taken = cdist(points[[target]], points)[0], [target]
    for month in np.argsort(distance):
        if all(abs(month - other) > gap for other in taken) and (month < target or not past_only):
            taken.append(month)
    np.testing.assert_array_equal(found["time"], scores.time[taken[1:5]])
    np.testing.assert_allclose(found["distance"], distance[taken[1:5]])


def test_month_composites_are_matched_by_date(record):
    scores, _, field = record
    found = analogues(scores, "1981-03", n=2, field=field[5:])
    assert found["name"].values.tolist() in (["1987-02", "1993-03"], ["1987-04", "1993-03"])
    np.testing.assert_allclose(found["composite"], [[(0.9 * 2.2 + 1) / 2, np.nan]])
    np.testing.assert_allclose(found["target"], [[2, np.nan]])
    assert (found["composite"].units, found.source) == ("K", "simulated")


@pytest.mark.parametrize("when", ["1980-81", "1981-05", 1981, np.datetime64("1981-01-15")])
def test_event_analogues(record, when):
    scores, events, field = record
    found = analogues(scores, when, n=2, events=events, field=field)
    assert found["name"].values.tolist() == ["1986-87", "1992-93"]
    assert found["composite"][0, 0] == pytest.approx(1.6 * 2.8 / 3)
    assert "1983-84" not in analogues(scores, when, events=events, gap=36)["name"].values


@pytest.mark.parametrize(("span", "reach"), [("peak", 1), ("whole", 3)])
def test_event_distances_against_scipy(record, span, reach):
    scores, events, _ = record
    points = [scores.values[m - reach : m + reach + 1].mean(0) for m in list(PEAKS)[1:]]
    table = event_distances(scores[30:], events, span=span)
    np.testing.assert_allclose(table, cdist(points, points), atol=1e-12)
    assert table["event"].values.tolist() == events["name"].values[1:].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_types_are_found_and_numbered_from_warm_to_cold(record, seed):
    scores, events, field = record
    types = event_types(scores, events, n_types=3, field=field, seed=seed)
    assert types["event_type"].values.tolist() == [1, 3, 1, 3, 2, 2]
    means = np.array([2.1, 0.95, -1.05]) * 2.8 / 3
    np.testing.assert_allclose(types["composite"][:, 0, 0], means)
    np.testing.assert_allclose(types["centre"].sel(mode=1), means)
    assert types["verdict"] == "too few to test" and np.isnan(types["p_value"])
    assert types["composite"].units == "K"


def test_refusals(record):
    scores, events, field = record
    for call, cause in (
        (lambda: analogues(scores, "2050-01"), "matches 0"),
        (lambda: analogues(scores, "1985"), "matches 12"),
        (lambda: analogues(scores, "1985-13"), "matches 0"),
        (lambda: analogues(scores, "1985-01", n=0), "whole number"),
        (lambda: analogues(scores, "1985-01", gap=500), "smaller gap"),
        (lambda: analogues(scores, "1985-01", field=field[:9]), "lacks 1985-01"),
        (lambda: analogues(scores.expand_dims(member=2), "1985-01"), "one member"),
        (lambda: event_distances(scores[:5], events), "No event"),
        (lambda: event_distances(scores, events.isel(event=[])), "No event"),
        (lambda: event_types(scores, events, n_types=7), "fewer types"),
    ):
        with pytest.raises(InputError, match=cause):
            call()


@pytest.mark.parametrize("n_types", [2, 4, 9])
def test_types_are_as_tight_as_scikit_learns(sst, n_types):
    scores = anomalies(sst[:, 15, 20:80:20]).rename(lon="mode")
    types = event_types(scores, enso_events(oni(sst)), n_types=n_types)
    points, labels = types["position"].values, types["event_type"].values
    peer = KMeans(n_types, n_init=50, random_state=0).fit(points)
    assert np.square(points - types["centre"].values[labels - 1]).sum() <= 1.02 * peer.inertia_
