"""Every labelled result of a run, by the name of its group in results.nc."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.regridding import on_fitted_grid, with_margin
from nlpca.models.storage import read_groups
from nlpca.notices import gaps_unreported
from nlpca.preprocess.drift import remove_drift
from nlpca.preprocess.several import Maps, by_field, first_field
from nlpca.reading.joining import common_dates
from nlpca.runs import folders, further_fields, inputs
from nlpca.runs.config import DataConfig, EvaluateConfig, FileConfig, literal, typed
from nlpca.runs.fingerprint import is_unchanged
from nlpca.runs.notes import Notes
from nlpca.runs.run import Run
from nlpca.tiles.chunks import is_read_here
from nlpca.tiles.convoy import in_convoy, shared
from nlpca.times.pairing import values_at
from nlpca.times.periods import PERIOD


class Results(dict[str, Any]):
    """DataArrays and Datasets. What the run's data cannot give is absent, and noted in `notes`."""

    def __init__(self, run: Run, config: EvaluateConfig) -> None:
        super().__init__(run.analyses)
        self.run, self.config, self.notes = run, config, Notes(run.metrics["notes"])
        self.whole_maps: dict[str, Maps] = {}
        self.lacks_source = False
        self._frame = run.preprocessors[0].samples.frame
        self.sample_dim = inputs.sample_dim(self._frame)

    @property
    def has_map(self) -> bool:
        return "lat" in self.run.layouts[0].mask.coords

    def has_trajectory(self, what: str) -> bool:
        """Whether the scores trace one path in a plane. If not, `what` is noted as left out."""
        if self["scores"].ndim == 2 and self["scores"].sizes["mode"] > 1:
            return True
        needed = "two modes or more" if self["scores"].ndim == 2 else "one record, without members"
        self.notes.leave_out(what, f"It needs {needed}.")
        return False

    def serve(self, requests: Sequence[Callable[["Results"], None]]) -> None:
        """Add what the requests compute from the fitted field. One on disk is read once for all.

        They may then run side by side, so none can use what another adds.
        """
        if not requests or self.field is None or not is_read_here(first_field(self.all_raw)):
            for request in requests:
                request(self)
            return
        before, copies = dict(self), [copy(self) for _ in requests]
        for own in copies:
            own.notes = Notes()
        in_convoy([partial(request, own) for request, own in zip(requests, copies, strict=True)])
        for own in copies:
            self.update({name: x for name, x in own.items() if x is not before.get(name)})
            self.notes += own.notes

    def add_maps(self, name: str, maps: Maps) -> None:
        """Keep a model's maps under `name`, which always holds those of one field at one lag.

        With several fields or lags, the whole of each field is kept too, under `name_FIELD` or
        `name_by_lag`.
        """
        self[name], self.whole_maps[name] = main_maps(maps), maps
        if isinstance(maps, dict):
            self.update({f"{name}_{field}": own for field, own in maps.items()})
        elif "lag" in maps.dims:
            self[f"{name}_by_lag"] = maps

    @cached_property
    def all_raw(self) -> Maps:
        """What the model was fitted to, read again if that is still what it was, or else None."""
        config, cure = self.run.config, "If it has moved, add moved.data=FILE."
        optional = self.notes.optional("all that needs the fitted field", cure=cure)
        # A file that the user has just pointed to must be the right one.
        with nullcontext() if any(self.config.moved.values()) else optional, gaps_unreported():
            raw = self._by_name(self.run.open_source(), further_fields.open_further(config))
            raw = by_field(self._as_fitted, raw)
            if not is_unchanged(raw, self.run.analyses, self.run.reducer):
                source = config.data.path or "The simulated data"
                further = ", or the file of a further field," if config.fields else ""
                raise InputError(f"{source}{further} has changed since the run was trained.")
            return by_field(shared, raw)
        self.lacks_source = True
        return None

    @cached_property
    def all_fields(self) -> Maps:
        """`all_raw`, prepared as it was for the fit."""
        if self.all_raw is None:
            return None
        fields: dict[str, xr.DataArray] = {}
        for each in self.run.preprocessors:
            fields |= each.prepared(self.all_raw, check_range=False)
        return by_field(shared, fields if self.run.names else first_field(fields))

    @property
    def raw(self) -> xr.DataArray | None:
        """The main field of `all_raw`."""
        return first_field(self.all_raw)

    @cached_property
    def field(self) -> xr.DataArray | None:
        """The main field of `all_fields`, without the times that lags or other fields cost."""
        field = first_field(self.all_fields)
        if field is None or not (self.run.config.fields or self.run.preprocessors[0].lagged):
            return field
        return values_at(field, self.run.preprocessors[0].samples.times)

    def prepared(self, raw: xr.DataArray) -> xr.DataArray:
        """A raw main field that the model has accepted, as the field that its scores describe."""
        raw = on_fitted_grid(raw, self.run.layouts[0].mask)
        preparation = first_field(self.run.preprocessors[0].preparations)
        return preparation.transform(raw, check_range=False) if preparation else raw

    @property
    def observed(self) -> xr.DataArray:
        """The fitted scores, and those of any new observations."""
        fitted = self["scores"]
        return joined(fitted, self["new_scores"]) if "new_scores" in self else fitted

    def as_tree(self, earlier: Path | None = None) -> xr.DataTree:
        """With what only the `earlier` results.nc has, since the files that gave it may have gone.

        Such a group gets the attribute `earlier`. If part of it is new, it becomes NAME_earlier.
        """
        groups = {
            name: values.to_dataset(name=name) if isinstance(values, xr.DataArray) else values
            for name, values in self.items()
        }
        before = {}
        if earlier and earlier.exists():
            with folders.reading(earlier, "Move it out of the folder, and evaluate again."):
                before = read_groups(earlier)
        for name, old in before.items():
            own = name.removesuffix("_earlier")
            if own not in self or not set(old) <= set(groups[own]):
                kept = f"{own}_earlier" if own in self else name
                groups.setdefault(kept, old.assign_attrs(earlier=1))
        if names := ", ".join(sorted(groups.keys() - self.keys())):
            self.notes.add(f"results.nc also keeps, from an earlier evaluation: {names}.")
        return xr.DataTree.from_dict(groups)

    @cached_property
    def new_raw(self) -> xr.DataArray:
        """The new observations of `data.path`."""
        return self._read(self.config.data)

    @cached_property
    def all_new_raw(self) -> Maps:
        """`new_raw`, with the new observations of any further fields."""
        return self._by_name(self.new_raw, self._read_further(self.config.data, "fields"))

    def read_forecast(self) -> Maps:
        """The ensemble of `forecast.path`, with those of any further fields."""
        main = self._read(self.config.forecast, "forecast")
        if self.config.hindcasts:
            if self.run.config.fields or self.raw is None:
                raise InputError("hindcasts needs a run of one field, and its unchanged file.")
            file = replace(self.config.forecast, path=self.config.hindcasts)
            past = self._read(file, "forecast")
            return remove_drift(main, hindcasts=past, observed=self.raw)
        return self._by_name(main, self._read_further(self.config.forecast, "forecast_fields"))

    def _by_name(self, main: xr.DataArray, further: dict[str, xr.DataArray]) -> Maps:
        return {self.run.names[0]: main, **further} if further else main

    def _read_further(self, main: FileConfig, group: str) -> dict[str, xr.DataArray]:
        """The files that `group` names. A field that shared the main one's file does so again."""
        fitted, given = further_fields.data_configs(self.run.config), getattr(self.config, group)
        if unknown := sorted(set(given) - set(fitted)):
            raise InputError(f"The run has no further field {unknown}, only {list(fitted)}.")
        found = {}
        for name, data in fitted.items():
            options = dict.fromkeys(vars(main)) | given.get(name, {})
            if not options["path"] and data.path == self.run.config.data.path:
                options = vars(main) | {"variable": data.variable} | given.get(name, {})
            with further_fields.named_for(name, group) as own:
                if not options["path"]:
                    raise InputError(f"The run needs it too. Add +{group}.{name}.path=FILE.")
                file = typed(literal(options), FileConfig)
                found[name] = self._read(file, own, data)
        return found

    def _read(
        self, file: FileConfig, group: str = "data", data: DataConfig | None = None
    ) -> xr.DataArray:
        """A further file, read as the fitted one was but for the options that it has itself."""
        data = data or self.run.config.data
        if "forecast" in group and data.resample == "monthly":  # leads cannot be averaged
            data = replace(data, resample=None)
        lat, lon = with_margin(data.lat, data.lon)  # in case it has to be regridded
        data = replace(data, **vars(file), lat=lat, lon=lon, time=None, cell_area=None)
        return self._as_fitted(inputs.open_raw(data, group))

    def _as_fitted(self, raw: xr.DataArray) -> xr.DataArray:
        """If the fitted dates declared no period, these do not either, and so go with them."""
        if "time" in raw.coords and self.run.preprocessors[0].samples.period is None:
            raw["time"].attrs.pop(PERIOD, None)
        return raw


def main_maps(maps: Maps) -> xr.DataArray:
    """Of a model's maps, the main field's at the shortest lag."""
    return first_field(maps).isel(lag=0, drop=True, missing_dims="ignore")


def joined(fitted: xr.DataArray, new: xr.DataArray) -> xr.DataArray:
    """Both records on one calendar; at times that they share, the fitted one."""
    new = new if "time" in new.dims else new.expand_dims("time")
    both = [
        each.assign_coords(time=("time", dates, fitted["time"].attrs))
        for each, dates in zip(
            (fitted, new), common_dates([fitted["time"], new["time"]]), strict=True
        )
    ]
    return (
        xr.concat(both, "time", coords="minimal", compat="override")
        .drop_duplicates("time")
        .sortby("time")
    )
