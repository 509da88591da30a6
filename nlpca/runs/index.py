"""The index that a run sets beside its modes, and the series that defines its events.

This is where a run becomes one about ENSO, or not. Any other index is marked with `SIGNED_PHASES`,
and all wording follows that mark.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from nlpca.conventions.provenance import SIGNED_PHASES, names_enso, phases_of
from nlpca.conventions.units import quantity_of
from nlpca.enso.boxes import BoxIndex, box_index, definition
from nlpca.enso.coverage import require_monthly
from nlpca.enso.indices import nino_index, oni, roni
from nlpca.enso.southern_oscillation import soi
from nlpca.errors import InputError
from nlpca.grids.regions import select_region
from nlpca.options import check_choice
from nlpca.preprocess.filters import running_mean
from nlpca.reading.index_files import read_index
from nlpca.runs.config import DataConfig, IndexConfig
from nlpca.runs.inputs import is_dated, named_as_typed, open_raw
from nlpca.runs.notes import Notes
from nlpca.runs.run import Run
from nlpca.runs.wording import box_as_text
from nlpca.times.averaging import resampled, seasonal_means
from nlpca.times.axis import TimeAxis
from nlpca.times.pairing import values_at
from nlpca.times.periods import season_months
from nlpca.times.steps import MONTH

# Holds every Niño box, and the surroundings of Darwin and Tahiti.
_ENSO_REGION: dict[str, Any] = {"lat": [-32, 12], "lon": [115, 285], "time": None}
_TROPICS: dict[str, Any] = {"lat": [-30, 30], "lon": None, "time": None}
_EVENT_INDICES = {
    "oni": "the Oceanic Niño Index, a 3-month mean of Niño-3.4,",
    "roni": "the Relative Oceanic Niño Index, a scaled 3-month mean of Niño-3.4 less the tropics,",
}
_MARGIN = 10  # degrees of latitude that are read beside a box, to tell the grid's spacing
_SOI_NAME = re.compile(r"(?<![a-z])soi(?![a-z])|southern.oscillation", re.IGNORECASE)


def index_series(data: DataConfig, raw: xr.DataArray, notes: Notes) -> dict[str, xr.DataArray]:
    """Those that can be had of `index`, to set beside the modes, and `oni`, to define events.

    `index` has the attribute `warm_sign`, which is -1 for the SOI, and is averaged over the run's
    season if it has one. The ONI stays monthly, since events are runs of months. For an index
    other than ENSO's, that index's standardised 3-month mean stands in for the ONI.
    """
    check_choice("data.event_index", data.event_index, _EVENT_INDICES)
    if data.index.path is not None:
        found = _published(data, raw, notes)
    elif (wanted := checked_box(data.index)) is None:
        is_enso = data.event_index == "roni" or _is_ensos_field(raw)
        found = _index_of_field(data, raw, notes) if is_enso else {}
    elif wanted.is_enso:
        found = _index_of_field(replace(data, nino_box=str(data.index.box)), raw, notes)
    else:
        found = _index_of_box(data, raw, wanted, notes)
    if data.event_index == "roni":  # asked for, so a file that cannot give it stops the run
        if data.index.path is not None or "index" not in found or phases_of(found["index"]):
            raise InputError(
                "data.event_index=roni is computed from one record of SST, and goes with no other "
                "index. Give a published RONI as data.index.path alone."
            )
        found["oni"] = roni(_monthly(data, raw, _TROPICS))
    if data.season is not None and "index" in found and TimeAxis.of(found["index"]).span <= MONTH:
        found["index"] = seasonal_means(found["index"], season_months(data.season))
    return found


def checked_box(options: IndexConfig) -> BoxIndex | None:
    """The index that `data.index.box` defines, if it is given. Wrong options are refused."""
    if options.box is not None and options.path is not None:
        raise InputError("Give either data.index.box or data.index.path, not both.")
    if options.name is not None and options.warm_when_negative:
        raise InputError("data.index.name is for indices other than ENSO's, which are not 'warm'.")
    with named_as_typed(("box", "minus"), "data.index"):
        given = options.box is not None or options.minus is not None
        wanted = definition(options.box, options.minus) if given else None
    if options.name is not None and options.path is None and (wanted is None or wanted.is_enso):
        raise InputError("data.index.name names the index of data.index.path, or of your own box.")
    return wanted


def index_title(run: Run) -> str:
    """The name of the run's index, as it reads in a sentence."""
    index, given = run.series("index"), run.config.data.index
    if given.path is not None and given.name is None:
        return f"the index in {Path(given.path).name}"
    title = "the index" if index is None else str(given.name or index.attrs["long_name"])
    return f"the {title}" if title.endswith("Index") else title


def index_defined(run: Run) -> str:
    """`index_title` with what the index is, for its first mention at the end of a sentence."""
    data, index, title = run.config.data, run.analyses["index"]["index"], index_title(run)
    if data.index.path is not None:
        return f"{title}, from {Path(data.index.path).name}" if data.index.name else title
    if index.attrs["warm_sign"] < 0:
        return f"{title} (SOI), which is the pressure anomaly at Tahiti less that at Darwin"
    return f"{title}, {boxes_defined(data.index.box or data.nino_box, data.index.minus)}"


def boxes_defined(box: Any, minus: Any) -> str:
    """Such as 'the mean anomaly over 5°S to 5°N, 170°W to 120°W'."""
    boxes = (box_as_text(*edges) for edges in definition(box, minus).boxes)
    return f"the mean anomaly over {' less that over '.join(boxes)}"


def event_series(run: Run) -> xr.DataArray:
    """The series whose runs of months are the events, for a run that has an index."""
    if (series := run.series("oni")) is not None:
        return series
    if run.analyses["index"]["index"].attrs["warm_sign"] < 0:
        raise InputError(
            "The Southern Oscillation Index defines no events. Train with a file of the Oceanic "
            "Niño Index as data.index.path."
        )
    raise InputError("Events need two years or more of a monthly index.")


def phases_defined(run: Run) -> str:
    """What makes a month part of an event, for a run that has events."""
    if phases_of(run.series("oni")):
        return (
            "The positive and negative phases are runs of five months or more in which the "
            f"3-month mean of {index_title(run)} is at least half a standard deviation above or "
            "below its average."
        )
    index = _EVENT_INDICES[run.config.data.event_index]
    return (
        "El Niño and La Niña are runs of five months or more in which "
        f"{index_title(run) if run.config.data.index.path else index} is at or beyond ±0.5."
    )


def _is_ensos_field(raw: xr.DataArray) -> bool:
    """Whether it declares a temperature or a pressure, and spans the equator in the Niño boxes."""
    if not (is_dated(raw) and {"lat", "lon"} <= set(raw.coords) and quantity_of(raw)):
        return False
    lon = raw["lon"] % 360
    lat = raw["lat"].where((lon >= 160) & (lon < 270))
    return bool((lat <= 5).any() and (lat >= -5).any())


def _require_one_record(raw: xr.DataArray) -> None:
    if not is_dated(raw) or "lat" not in raw.coords:
        raise InputError("The index of a box needs dated maps.")
    if "member" in raw.dims:
        raise InputError("The index of a box is that of one record, but the data has members.")


def _index_of_box(
    data: DataConfig, raw: xr.DataArray, wanted: BoxIndex, notes: Notes
) -> dict[str, xr.DataArray]:
    """The user has asked for this index, so a file that cannot give it stops the run."""
    _require_one_record(raw)
    edges = [edge for lat, _ in wanted.boxes for edge in lat]
    lat = [max(min(edges) - _MARGIN, -90), min(max(edges) + _MARGIN, 90)]
    fitted = _monthly(data, raw, {"lat": lat, "lon": None})
    index = box_index(fitted, data.index.box, minus=data.index.minus)
    return _with_signed_phases(index, data.index.name or wanted.title, notes)


def _with_signed_phases(index: xr.DataArray, title: str, notes: Notes) -> dict[str, xr.DataArray]:
    """An index other than ENSO's, whose events go by standard deviations, as its units are any."""
    found = {"index": index.assign_attrs(long_name=title, warm_sign=1, **SIGNED_PHASES)}
    with notes.optional("the index's phases"):
        index = resampled(index, "monthly")
        require_monthly(index, "Finding runs of months")
        smooth = running_mean(index, 3)
        if not (spread := float(smooth.std())) > 0:
            raise InputError(f"The 3-month mean of {title} does not vary.")
        scale = {"mean": float(smooth.mean()), "spread": spread}
        standard = smooth.copy(data=(smooth.values - scale["mean"]) / spread)
        found["oni"] = standard.assign_attrs(scale, long_name=title, units="1", **SIGNED_PHASES)
    return found


def _monthly(data: DataConfig, raw: xr.DataArray, region: dict[str, Any]) -> xr.DataArray:
    """Another region of the fitted file, as monthly means if it is finer."""
    resample = "monthly" if TimeAxis.of(raw).is_submonthly else data.resample
    is_whole = (data.lat, data.lon, data.time, data.cell_area) == (None,) * 4
    if is_whole and resample == data.resample:  # which holds the region, and is read anyway
        return raw
    return open_raw(replace(data, **region, cell_area=None, resample=resample))


def _index_of_field(data: DataConfig, raw: xr.DataArray, notes: Notes) -> dict[str, xr.DataArray]:
    """From the whole file, since the fitted region and period need not hold the boxes and bases."""
    found, quantity = {}, quantity_of(raw)
    with notes.optional("the ENSO index", cure="Or give one as data.index.path."):
        _require_one_record(raw)
        if quantity is None:
            raise InputError(
                f"Neither its units nor its name says that {raw.name!r} is a temperature or a "
                "pressure. If it is, give it a `units` attribute."
            )
        whole = _monthly(data, raw, _ENSO_REGION)
        period: Any = data.time
        fitted = select_region(whole, time=period)
        if quantity == "pressure":
            return {"index": soi(fitted).assign_attrs(warm_sign=-1)}
        found["index"] = nino_index(fitted, data.nino_box).assign_attrs(warm_sign=1)
        with notes.optional("the ONI"):
            found["oni"] = oni(whole)
    return found


def _published(data: DataConfig, raw: xr.DataArray, notes: Notes) -> dict[str, xr.DataArray]:
    """From the file of `data.index`. It is ENSO's if it is warm when negative, or named as such.

    The name is the user's, or else that of the file and its heading. The values are no guide.
    """
    options = {key: value for key, value in vars(data.index).items() if key not in ("box", "minus")}
    title = options.pop("name")
    sign = -1 if options.pop("warm_when_negative") else 1
    with named_as_typed(options, "data.index"):
        index, name = read_index(**options), Path(options["path"]).name
    heading = str(index.attrs.get("long_name", ""))
    if title is None and sign > 0 and _SOI_NAME.search(f"{name} {heading}"):
        raise InputError(
            f"By its name or heading, {name} holds an SOI, which is negative in El Niño. Add "
            "data.index.warm_when_negative=true or, if you have negated it already, add "
            "data.index.name."
        )
    if TimeAxis.of(sparse := index.dropna("time").drop_encoding()).steps_per_year == 1:
        index = sparse  # a table with one month a year is padded to all months
    if is_dated(raw):
        with named_as_typed(["period"], "data" if TimeAxis.of(index).period else "data.index"):
            values_at(index, TimeAxis.of(raw), may_miss=True)  # refuses what cannot be paired
    title = title or (heading if names_enso(heading) else Path(name).stem)
    if sign > 0 and not names_enso(title):
        return _with_signed_phases(index, title, notes)
    index = index.assign_attrs(long_name=title, warm_sign=sign)
    index.attrs.pop("phases", None)  # the user says that it is ENSO's, even if its file does not
    is_oni = sign > 0 and TimeAxis.of(index).is_monthly
    return {"index": index, "oni": index} if is_oni else {"index": index}
