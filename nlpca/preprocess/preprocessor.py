"""Raw fields to the rows that an estimator takes, and back."""

import json
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import xarray as xr
from torch import Tensor

from nlpca.core.estimator import Timing
from nlpca.core.lags import checked_lags
from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.groups import Groups, from_json, nest, to_json, unnest
from nlpca.options import check_choice
from nlpca.preprocess import several
from nlpca.preprocess.lagged_pcs import LaggedPCs, timing_of
from nlpca.preprocess.layout import Layout, Matrix
from nlpca.preprocess.members import OFFSETS_KEPT, require_one_mean_state
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.rows import side_by_side, squared_lengths
from nlpca.preprocess.samples import Samples
from nlpca.preprocess.several import ONLY, Fields, Maps, Prepare, by_field, first_field
from nlpca.tiles.matrix import tiled
from nlpca.times.axis import TimeAxis
from nlpca.times.cadence import Cadence

Data = xr.DataArray | np.ndarray | Tensor
FieldData = Data | xr.Dataset | Mapping[str, Data]  # one field, or several by name


@dataclass(eq=False)
class Preprocessor:
    """What a model has learned of its data before the estimator sees it.

    Each field is prepared, and laid out as centred, weighted rows without gaps. Several fields are
    matched in time, scaled to a variance of 1 and set side by side. With lags, the rows then become
    their leading PCs, joined with those of earlier times.

    A field that was given alone is held under the name `ONLY`, and comes back alone. Make one with
    `fit`. New data passes through `prepared` and then `_unlagged_rows`, whichever method takes it.

    Attributes
    ----------
    preparations, layouts, scales : dict
        By field, in the order of the columns: its fitted `Preparation` or None, its grid and
        weights, and what its rows are multiplied by.
    dim : str
        The axis along which the fields are matched.
    samples : Samples
        The labels of the fitted rows.
    lagged : LaggedPCs or None
    """

    preparations: dict[str, Preparation | None]
    layouts: dict[str, Layout]
    scales: dict[str, float]
    dim: str
    samples: Samples
    lagged: LaggedPCs | None = None

    @classmethod
    def fit(
        cls,
        data: FieldData,
        dim: str = "time",
        *,
        lags: Sequence[int] | None = None,
        n_lag_pcs: int = 50,
        device: str = "auto",
        **options: Any,
    ) -> tuple[Self, Matrix]:
        """The preprocessor of `data`, and its (sample, feature) rows. The options are `EOF`'s."""
        made, parts = cls.fit_apart(data, dim, **options)
        rows = side_by_side(parts, list(made.scales.values()))
        if lags is not None:
            made.lagged, rows, made.samples = LaggedPCs.fit(
                rows, made.samples, lags=checked_lags(lags), n_pcs=n_lag_pcs, device=device
            )
        return made, rows

    @classmethod
    def fit_apart(
        cls,
        data: FieldData,
        dim: str,
        *,
        prepare: Prepare = None,
        area_weights: bool = True,
        min_coverage: float = 0.5,
    ) -> tuple[Self, list[Matrix]]:
        """`fit` without lags, which gives each field's rows alone, and not yet scaled."""

        def prepared(raw: Any, own: Preparation | None) -> Any:
            return own.fit_transform(several.labelled(raw), dim=dim) if own else raw

        raw = several.by_name(as_input(data, dim))
        preparations = several.unfitted(for_each(list(raw), prepare))
        fields = by_field(prepared, raw, preparations)
        if first_field(preparations) and dim not in first_field(fields).dims:
            dim = "time"  # it has been given its standard name
        fit = partial(Layout.fit, dim=dim, area_weights=area_weights, min_coverage=min_coverage)
        fitted = _on_shared_samples(partial(by_field, fit), fields, dim)
        layouts, scales = {}, {}
        for name, (layout, rows, samples) in fitted.items():
            if OFFSETS_KEPT not in getattr(fields[name], "attrs", {}):
                by_field(require_one_mean_state, {name: tiled(rows)}, samples)
            layouts[name] = layout
            scales[name] = 1.0 if name == ONLY else squared_lengths(rows).mean() ** -0.5
        made = cls(preparations, layouts, scales, dim, first_field(fitted)[-1])
        return made, [rows for _, rows, _ in fitted.values()]

    @property
    def names(self) -> list[str]:
        """Those of the fields, if they were given by name."""
        return [name for name in self.layouts if name != ONLY]

    @property
    def main_layout(self) -> Layout:
        """That of the one field, or of the first."""
        return first_field(self.layouts)

    @property
    def n_cells(self) -> int:
        """How many cells of all fields are in use."""
        return sum(len(layout.weights) for layout in self.layouts.values())

    @property
    def timing(self) -> Timing:
        """When each fitted row was observed, and how it was made if it holds lags."""
        return timing_of(self.samples, self.lagged.lagging() if self.lagged else None)

    @property
    def provenance(self) -> dict[str, str]:
        """The attributes that every result carries. One simulated field makes them simulated."""
        sources = [own.attrs["source"] for own in self.layouts.values() if "source" in own.attrs]
        source = "simulated" if "simulated" in sources else "; ".join(dict.fromkeys(sources))
        return {"source": source} if source else {}

    def __str__(self) -> str:
        """Such as '600 samples x 1500 cells of sst and ssh at 9 lags, simulated'."""
        text = f"{len(self.samples.steps)} samples x {self.n_cells} cells"
        if self.names:
            text += f" of {' and '.join(self.names)}"
        if self.lagged:
            text += f" at {len(self.lagged.lags)} lags"
        return f"{text}, simulated" if self.provenance.get("source") == "simulated" else text

    def attach(self, preparation: Prepare) -> None:
        """Take raw data from now on, through a copy of the preparation that made the fitted."""
        if any(self.preparations.values()):
            raise InputError("This model has a preparation already. To change it, fit a new model.")
        self.preparations = deepcopy(for_each(list(self.layouts), preparation))

    def as_given(self, parts: Mapping[str, Any]) -> Any:
        """Something of each field, in the form that `fit` got the fields: alone, or by name."""
        return dict(parts) if self.names else parts[ONLY]

    def select(self, data: FieldData) -> Maps:
        """The fitted fields out of new `data`, in the fitted order."""
        if not self.names:
            if isinstance(data, Mapping):
                raise InputError("The model was fitted to one field. Pick one, as in data['sst'].")
            return without_tensor(data)
        if not isinstance(data, Mapping) or not set(self.names) <= set(data):
            given = f"has {list(data)}" if isinstance(data, Mapping) else "is a single field"
            raise InputError(
                f"The model was fitted to the fields {self.names}, but the data {given}. Pass them "
                "all, as a dict or Dataset."
            )
        return as_input({name: data[name] for name in self.names}, self.dim)

    def prepared(self, data: FieldData, *, check_range: bool = True) -> Fields:
        """New data by field, each prepared by what was fitted."""

        def prepared(raw: Any, own: Preparation | None) -> Any:
            return own.transform(several.labelled(raw), check_range=check_range) if own else raw

        return by_field(prepared, several.by_name(self.select(data)), self.preparations)

    def to_rows(self, data: FieldData, *, check_range: bool = True) -> tuple[Matrix, Samples]:
        """New data as rows like the fitted ones, at the times that have every field and lag."""
        found = self._unlagged_rows(data, check_range)
        return self.lagged.to_rows(*found) if self.lagged else found

    def omitted_squares(self, data: FieldData) -> np.ndarray | float:
        """(row,): the sum of squares of `data` that the lagged PCs leave out of `to_rows`."""
        return self.lagged.omitted_squares(*self._unlagged_rows(data, False)) if self.lagged else 0

    def to_maps(self, rows: xr.DataArray, lag: int | None = None) -> Maps:
        """(..., feature) rows as prepared fields in their own units: at every lag, or at one."""
        if lag is not None:
            check_choice("lag", lag, self.lagged.lags if self.lagged else [])
        if self.lagged:
            rows = self.lagged.in_cells(rows, lag)
        return self.as_given(by_field(Layout.to_field, self.layouts, self._unscaled(rows)))

    def to_patterns(self, rows: xr.DataArray, name: str, *, weighted: bool = False) -> Maps:
        """`to_maps` without the mean. If `weighted`, the weights stay in, and so no units."""
        if self.lagged:
            rows = self.lagged.in_cells(rows, with_mean=False)
        parts = self._split(rows.transpose(..., "feature")) if weighted else self._unscaled(rows)
        maps = {}
        for field, layout in self.layouts.items():
            maps[field] = layout.to_pattern(parts[field], unweight=not weighted).rename(name)
            if weighted:
                maps[field].attrs = self.provenance
        return self.as_given(maps)

    def shares_by_field(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """(field, k): the products of two sets of (k, feature) rows, over each field's variance.

        It is for several fields, whose variance is 1 without lags.
        """
        if not self.lagged:
            return np.stack([part.sum(1) for part in self._split(left * right).values()])
        parts = self._split(self.lagged.basis.patterns.numpy()).values()
        return np.stack([self.lagged.shares_within(part, left, right) for part in parts])

    def to_groups(self) -> Groups:
        """All of this, for a model file. Fields are numbered, as a name may be any text."""
        facts = {"scales": json.dumps(self.scales), "dim": self.dim}
        groups = {"fields": xr.Dataset(attrs=facts), "samples": self.samples.to_dataset()}
        for number, name in enumerate(self.layouts):
            groups[f"field_{number}/layout"] = self.layouts[name].to_dataset()
            if own := self.preparations[name]:
                groups[f"field_{number}/preparation"] = xr.Dataset(attrs={"options": to_json(own)})
                groups |= nest(f"field_{number}/preparation", own.to_groups())
        return groups | nest("lagged", self.lagged.to_groups() if self.lagged else {})

    @classmethod
    def from_groups(cls, groups: Groups) -> Self:
        """The inverse of `to_groups`."""
        scales, dim = json.loads(groups["fields"].attrs["scales"]), groups["fields"].attrs["dim"]
        made = cls(dict.fromkeys(scales), {}, scales, dim, Samples.from_dataset(groups["samples"]))
        for number, name in enumerate(scales):
            own = unnest(f"field_{number}", groups)
            made.layouts[name] = Layout.from_dataset(own["layout"])
            if "preparation" in own:
                unfitted = from_json(own["preparation"].attrs["options"])
                made.preparations[name] = unfitted.restore(unnest("preparation", own))
        if lagged := unnest("lagged", groups):
            made.lagged = LaggedPCs.from_groups(lagged)
        return made

    def _unlagged_rows(self, data: FieldData, check_range: bool) -> tuple[Matrix, Samples]:
        def rows_of(field: Any, layout: Layout, own: Preparation | None) -> tuple[Matrix, Samples]:
            if isinstance(field, xr.DataArray):
                axis, has_lags = TimeAxis.of(named(field)), self.lagged is not None
                Cadence.of(self.samples).require_of(axis, "The model", same_step=has_lags)
            # A preparation has checked the raw values, which tell more than the prepared ones.
            return layout.to_matrix(field, check_range=check_range and not own)

        found = _on_shared_samples(
            lambda matched: by_field(rows_of, matched, self.layouts, self.preparations),
            self.prepared(data, check_range=check_range),
            self.dim,
        )
        matrices, samples = zip(*found.values(), strict=True)
        return side_by_side(matrices, list(self.scales.values())), samples[0]

    def _split(self, rows: Any) -> dict[str, Any]:
        """Each field's columns of (..., feature) rows."""
        parts, start = {}, 0
        for name, layout in self.layouts.items():
            end = start + len(layout.weights)
            parts[name], start = rows[..., start:end], end
        return parts

    def _unscaled(self, rows: xr.DataArray) -> Fields:
        parts = self._split(rows.transpose(..., "feature"))
        return {name: x / self.scales[name] for name, x in parts.items()} if self.names else parts


def without_tensor(values: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def as_input(data: FieldData, dim: str) -> Maps:
    """What was given to `fit`, without tensors: one field, or a dict of labelled fields."""
    data = by_field(without_tensor, data)
    return several.as_fields(data, dim) or data


def for_each(names: list[str], prepare: Prepare) -> dict[str, Preparation | None]:
    """Each field's preparation, where all may share one."""
    if not isinstance(prepare, Mapping):
        return dict.fromkeys(names, prepare)
    if set(prepare) != set(names):
        given = "is a single field" if ONLY in names else f"has {names}"
        raise InputError(
            f"prepare names the fields {list(prepare)}, but the data {given}. Give each field "
            "an entry, which is None if it is to be taken as it is."
        )
    return {name: prepare[name] for name in names}


def _on_shared_samples(convert: Callable[[Fields], Any], fields: Fields, dim: str) -> Any:
    """`convert(fields)`, whose results end in `Samples`, without the maps that any field lacks."""
    if ONLY in fields:
        return convert(fields)
    found = convert(fields := several.match_fields(fields, dim))
    samples = [result[-1] for result in found.values()]
    if all(_are_same(samples[0], other) for other in samples[1:]):
        return found
    # Empty maps are rare, and looking for them beforehand would read every field once more.
    frames = [each.frame.reset_coords(drop=True) for each in samples]
    if any(axis not in frame.coords for frame in frames for axis in frame.dims[:1]):
        raise InputError("Some samples are empty in only some fields. Drop those, or label them.")
    shared = reduce(np.logical_and, xr.align(*frames))
    if not shared.any():
        raise InputError(
            f"The fields {list(fields)} have no dates in common at which all hold values. Choose "
            "periods that overlap."
        )
    labels = {axis: shared[axis] for axis in shared.dims if axis in shared.coords}
    return convert({name: field.sel(labels).where(shared) for name, field in fields.items()})


def _are_same(first: Samples, other: Samples) -> bool:
    frames = (each.frame.reset_coords(drop=True) for each in (first, other))
    return np.array_equal(first.steps, other.steps) and xr.DataArray.equals(*frames)
