"""What a report says of the fitted data: its subject, its methods and the details."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from nlpca.grids.cells import describe_grid
from nlpca.preprocess.layout import Layout
from nlpca.preprocess.trends import trend_degree
from nlpca.runs.config import DataConfig
from nlpca.runs.further_fields import data_configs
from nlpca.runs.inputs import is_dated
from nlpca.runs.run import Metrics, Run
from nlpca.runs.wording import box_as_text, counted, listing
from nlpca.times.calendar import describe_span

_WIDEST_GAP_ROUND_THE_GLOBE = 36  # degrees of longitude
_TRENDS = {1: "linear", 2: "quadratic", 3: "cubic"}


def subject(run: Run) -> str:
    """The fields with their files and regions, and the number and dates of the samples."""
    return f"Data: {_sources(run)}; {_samples(run)}."


def origin(metrics: Metrics) -> str:
    """When a run was trained, and the checksum of each of its fields."""
    if "date" not in metrics:
        return "The run is from a release that recorded neither its date nor a checksum."
    return f"Trained on {metrics['date']}. Checksum of the data: {listing(metrics['checksums'])}."


def methods(run: Run) -> Iterator[str]:
    """Which data the model was fitted to, and what was done to it first."""
    yield f"We analysed {_sources(run)}, with {_samples(run)}."
    steps = {name: listing(preparation_steps(data)) for name, _, data in _fields(run)}
    if len(set(steps.values())) == 1:
        yield f"We {next(iter(steps.values()))}."
    else:
        yield from (f"For {name}, we {done}." for name, done in steps.items())
    model, layouts = run.reducer, run.layouts
    if dropped := sum(layout.n_dropped_cells for layout in layouts):
        yield (
            f"We left out {counted(dropped, 'cell')} with data at under {model.min_coverage:.0%} "
            "of the times."
        )
    if filled := sum(layout.n_filled_values for layout in layouts):
        yield f"We filled {counted(filled, 'missing value')} by iterative EOF reconstruction."
    if any("lat" in layout.mask.coords for layout in layouts):
        weighted = "weighted by the square root of their area"
        yield f"Cells were {weighted if model.area_weights else 'not weighted by area'}."
    if len(layouts) > 1:
        yield "Each field was scaled to the same total variance."
    if lagged := run.preprocessors[0].lagged:
        yield (
            f"Each sample joined up to {model.n_lag_pcs} leading principal components at lags of "
            f"{listing(lagged.lags)} time steps."
        )


def facts(run: Run) -> dict[str, str]:
    """Each field's file, description and grid, and the versions of the libraries."""
    found = {}
    for name, layout, data in _fields(run):
        described = (layout.attrs.get(key) for key in ("long_name", "units"))
        parts = data.path or "simulated", *described, describe_grid(layout.mask)
        found[name] = "; ".join(str(part) for part in parts if part)
    versions = ", ".join(f"{name} {number}" for name, number in run.metrics["versions"].items())
    return found | {"versions": versions}


def extent(mask: xr.DataArray) -> tuple[tuple[float, float], tuple[float, float] | None]:
    """The latitudes and longitudes that a map's cells span; None if they go round the globe."""
    lat, lon = (mask[axis].broadcast_like(mask).values[mask.values] for axis in ("lat", "lon"))
    lon = np.unique(lon % 360)
    gaps = np.diff(lon, append=lon[0] + 360)
    ends = np.roll(lon, -1)[gaps.argmax()], lon[gaps.argmax()]
    return (lat.min(), lat.max()), None if gaps.max() <= _WIDEST_GAP_ROUND_THE_GLOBE else ends


def _fields(run: Run) -> list[tuple[str, Layout, DataConfig]]:
    layouts = run.layouts
    names = run.names or [_name(layouts[0])]
    configs = [run.config.data, *data_configs(run.config).values()]
    return list(zip(names, layouts, configs, strict=True))


def _name(layout: Layout) -> str:
    """xarray saves a field without a name as __xarray_dataarray_variable__."""
    return "the field" if not layout.name or layout.name.startswith("__") else layout.name


def _sources(run: Run) -> str:
    def source(name: str, layout: Layout, data: DataConfig) -> str:
        made = "the Lorenz-63 model" if data.source == "lorenz" else "a simulated Pacific"
        text = f"{name} from {Path(data.path).name if data.path else made}"
        if isinstance(data.level, list | int | float):
            text += f" at level{'s' * isinstance(data.level, list)} {listing(np.ravel(data.level))}"
        is_map = {"lat", "lon"} <= set(layout.mask.coords)
        return f"{text} ({box_as_text(*extent(layout.mask))})" if is_map else text

    return listing(source(*field) for field in _fields(run))


def _samples(run: Run) -> str:
    frame, counts = run.preprocessors[0].samples.frame, run.metrics["data"]
    step = f"{own.name} " if (own := run.preprocessors[0].samples.step) else ""
    is_map = "lat" in run.layouts[0].mask.coords
    text = f"{counts['n_samples']:,} {step}samples of "
    text += counted(counts["n_cells"], "cell" if is_map else "variable")
    if "member" in frame.dims:
        text += f" in {counted(frame.sizes['member'], 'pooled ensemble member')}"
    return f"{text}, {describe_span(frame['time'])}" if is_dated(frame) else text


def preparation_steps(data: Any) -> Iterator[str]:
    """What the options of a `Preparation` do, each as it would follow "We"."""
    if getattr(data, "resample", None):
        yield f"took {data.resample} means"
    if data.anomalies:
        base = f" of {' to '.join(map(str, data.base))}" if data.base else ""
        whose = "each ensemble member's own" if data.by_member else "the"
        yield f"subtracted {whose} climatology{base}"
    if data.season is not None:
        months = data.season
        yield f"averaged {months if isinstance(months, str) else f'months {months}'} in each year"
    if data.detrend == "global_mean":
        yield "subtracted each map's area mean"
    elif data.detrend:
        yield f"removed a {_TRENDS[trend_degree(data.detrend)]} trend from each cell"
    else:
        yield "removed no trend"
    if names := getattr(data, "regress_out", None):
        yield _regressed_out(names, data.regress_out_lags, data.regress_out_degree)
    if data.running_mean > 1:
        yield f"took a centred running mean of {data.running_mean} time steps"
    cuts = {"longer": data.low_pass, "shorter": data.high_pass}
    if kept := [f"{side} than {period:g}" for side, period in cuts.items() if period]:
        yield f"kept the periods {' and '.join(kept)} time steps with a Lanczos filter"
    if data.smooth_121:
        yield "smoothed each map with a 1-2-1 filter"
    if data.standardize:
        yield "divided each cell by its standard deviation"


def _regressed_out(names: list[str], lags: Any, degree: int) -> str:
    """A name is that of a box, as in 3.4, or the path of an index's file."""
    series = listing(f"the index {Path(name).name}" for name in names)
    details = [f"to degree {degree}"] if degree > 1 else []
    if np.any(lags):
        details.append(f"at lags of {listing(np.ravel(lags))} time steps")
    return (
        f"regressed out {series} ({', '.join(details)})" if details else f"regressed out {series}"
    )
