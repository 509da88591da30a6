import numpy as np
import pytest
import xarray as xr

from nlpca import plot
from nlpca.commands.evaluate import evaluate
from nlpca.report.kinds.eof import _mixed_modes


def test_a_rotated_run_reports_its_spectrum_and_its_maps_in_physical_units(
    fit, sst, configure, tmp_path, capsys
):
    options = "model.n_modes=4", "model.rotation=varimax", "model.standardize_scores=true"
    model = fit(sst, *options, "classification.enabled=false").model
    assert "rotated by varimax" in capsys.readouterr().out
    evaluate(configure("event_types=0", command="evaluate"), folder := tmp_path / "run")
    with xr.open_datatree(folder / "results.nc") as results:
        np.testing.assert_allclose(results["scores/scores"].std("time"), 1)
        np.testing.assert_allclose(results["patterns/patterns"], model.patterns())
        assert results["patterns/patterns"].units == "degC"
        spectrum = results["spectrum"].to_dataset().load()
    xr.testing.assert_allclose(spectrum, model.spectrum())
    assert (folder / "figures/spectrum.png").exists()
    assert "the shares before the rotation" in (folder / "report.html").read_text()

    spectrum["separated"] = spectrum["mode"] == 1
    bars = plot.eof_spectrum(spectrum).axes[0].containers
    assert [list(bar.lines[0].get_xdata()) for bar in bars] == [[1], [2, 3, 4]]
    share, error = (
        spectrum[name].values[0] for name in ("explained_variance_ratio", "ratio_error")
    )
    ends = bars[0].lines[2][0].get_segments()[0][:, 1]
    np.testing.assert_allclose(ends / 100, [share - error, share + error])


def test_a_trend_is_said_to_leave_too_few_samples(fit, sst, capsys):
    noise = sst.copy(data=np.random.default_rng(0).normal(size=sst.shape))
    warming = xr.DataArray(np.linspace(0, 10, len(sst)), dims="time")
    for trend in (0, 1):
        fit(noise + trend * warming, "classification.enabled=false", "overwrite=true")
        assert ("error of EOF 1 is understated" in capsys.readouterr().out) == trend


@pytest.mark.parametrize(
    ("overlaps", "said", "reaches_the_next"),
    [
        ([0, 0], "", False),
        ([0, 1, 0], "EOFs 2 and 3 are not", False),
        ([1, 0, 0, 1, 1], "EOFs 1 and 2, and 4 to 6 are not", True),
    ],
)
def test_the_modes_that_are_not_separated_are_named(overlaps, said, reaches_the_next):
    spectrum = xr.Dataset({"overlaps_next": ("mode", np.array(overlaps, bool))})
    text = " ".join(_mixed_modes(spectrum, rotated=False))
    assert said in text and bool(text) == bool(said)
    assert ("the first that is left out" in text) == reaches_the_next
    assert bool(list(_mixed_modes(spectrum, rotated=True))) == reaches_the_next
