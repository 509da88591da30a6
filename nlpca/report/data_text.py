"""What a report says of the fitted data: its subject, its methods and the details."""

import calendar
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
from nlpca.runs.run import Metrics, Run
from nlpca.runs.wording import box_as_text, counted, duration, listing
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import describe_span
from nlpca.times.steps import MONTH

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
    own_steps = run.metrics.get("time_steps") or [step_of(run)] * len(run.layouts)
    steps = {
        name: listing(preparation_steps(data, step))
        for (name, _, data), step in zip(_fields(run), own_steps, strict=True)
    }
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
            f"{duration(lagged.lags, step_of(run))}."
        )


def step_of(run: Run) -> str:
    """The name of the samples' time step, as `duration` takes it."""
    step = run.preprocessors[0].samples.step
    return step.name if step else ""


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
            levels = np.ravel(data.level)
            text += f" at {'levels' if len(levels) > 1 else 'level'} {listing(levels)}"
        is_map = {"lat", "lon"} <= set(layout.mask.coords)
        return f"{text} ({box_as_text(*extent(layout.mask))})" if is_map else text

    return listing(source(*field) for field in _fields(run))


def _samples(run: Run) -> str:
    """Such as '9,900 daily samples of 275 cells, 1900-01 to 2010-12, December to February only'."""
    axis, counts = run.preprocessors[0].samples, run.metrics["data"]
    text = f"{counts['n_samples']:,} {step_of(run)} samples".replace("  ", " ")
    if axis.period not in (None, step_of(run)):
        text += f" ({axis})"
    is_map = "lat" in run.layouts[0].mask.coords
    text += f" of {counted(counts['n_cells'], 'cell' if is_map else 'variable')}"
    if "member" in axis.frame.dims:
        text += f", pooled from {counted(axis.frame.sizes['member'], 'ensemble member')}"
    if axis.is_dated:
        text += f", {describe_span(axis.time)}{part_of_the_year(axis.times)}"
    return text


def part_of_the_year(axis: TimeAxis) -> str:
    """Such as ', December to February only', for months or days that skip the rest of each year."""
    months = set(axis.time.dt.month.values - 1)
    if len(months) == 12 or axis.span > MONTH or np.ptp(axis.steps) < (axis.steps_per_year or 0):
        return ""
    first, *later_runs = sorted(month for month in months if (month - 1) % 12 not in months)
    names = [calendar.month_name[n + 1] for n in sorted(months, key=lambda n: (n - first) % 12)]
    is_one_run = not later_runs and len(names) > 2
    return f", {f'{names[0]} to {names[-1]}' if is_one_run else listing(names)} only"


def preparation_steps(data: Any, step: str = "") -> Iterator[str]:
    """What the options of a `Preparation` do to data of this `step`, each as it follows "We"."""
    if getattr(data, "resample", None):
        yield f"took {data.resample} means"
    if data.anomalies:
        base = f" of {' to '.join(map(str, data.base))}" if data.base else ""
        whose = "each ensemble member's own" if data.by_member else "the"
        yield f"subtracted {whose} climatology{base}"
    if data.season is not None:
        months = data.season
        yield f"averaged {months if isinstance(months, str) else f'months {months}'} in each year"
        step = "yearly"
    if data.detrend == "global_mean":
        yield "subtracted each map's area mean"
    elif data.detrend:
        yield f"removed a {_TRENDS[trend_degree(data.detrend)]} trend from each cell"
    else:
        yield "removed no trend"
    if names := getattr(data, "regress_out", None):
        # A name is that of a box, as in 3.4, or the path of an index's file.
        series = listing(f"the index {Path(name).name}" for name in names)
        details = [f"to degree {data.regress_out_degree}"] if data.regress_out_degree > 1 else []
        if np.any(data.regress_out_lags):
            details.append(f"at lags of {duration(data.regress_out_lags, step)}")
        yield f"regressed out {series} ({', '.join(details)})".removesuffix(" ()")
    if data.running_mean > 1:
        yield f"took a centred running mean of {duration(data.running_mean, step)}"
    cuts = {"longer": data.low_pass, "shorter": data.high_pass}
    if kept := [f"{side} than {duration(cut, step)}" for side, cut in cuts.items() if cut]:
        yield f"kept the periods {' and '.join(kept)} with a Lanczos filter"
    if data.smooth_121:
        yield "smoothed each map with a 1-2-1 filter"
    if data.standardize:
        yield "divided each cell by its standard deviation"
