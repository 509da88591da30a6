"""Figures made of maps."""

from collections.abc import Mapping
from typing import Unpack

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from nlpca.conventions.provenance import phases_of
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims
from nlpca.options import check_count
from nlpca.plot import canvas
from nlpca.plot.canvas import Where, described, require, signed
from nlpca.plot.cartography.atlas import Group, draw_groups
from nlpca.plot.cartography.map_style import MapOptions

_LEAST_GAIN = 0.01


def maps(
    fields: xr.DataArray | Mapping[str, xr.DataArray],
    *,
    label: str | None = None,
    limit: float | None = None,
    ax: Where = None,
    **style: Unpack[MapOptions],
) -> Figure:
    """Draw one map, or several by title, on one colour scale that is centred on zero.

    Parameters
    ----------
    fields : xarray.DataArray or dict of them
        Up to 26 maps, each (lat, lon), by title. Two that are named as the components of a vector,
        such as "u" and "v", both get its arrows.
    label : str, optional
        Of the colour bar. By default the first map's name and units.
    limit : float, optional
        Where the scale ends, on both sides of zero. By default it spans 99.5% of the values.
    ax : matplotlib axes, optional
        One for each map, plain or cartopy's. By default a new figure is made.
    **style
        These keywords serve every figure of maps.

        - `cmap`: a colour map or its name. By default it runs from blue to red.
        - `levels`: bands of colour, either at most this many or with these edges. In a figure with
          several colour bars, edges apply to the first.
        - `letters`: the panels' letters, as in "cde", or False for none. By default they start
          from (a) if there are several panels.
        - `projection`: one of cartopy's. A name, such as "Robinson", is centred on the map. It
          needs `pip install 'nlpca[maps]'`.
        - `coastlines`: False leaves out the shores, which are GSHHG's. Nothing is downloaded.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=3))
    >>> figure = nlpca.plot.maps({"January": anom[0]}, cmap="PuOr_r", levels=8, letters="c")
    >>> figure.axes[0].get_title("left")
    '(c) January'
    """
    titled = dict(fields) if isinstance(fields, Mapping) else {"": fields}
    if not titled or not all(isinstance(each, xr.DataArray) for each in titled.values()):
        raise InputError("Pass a map as an xarray.DataArray, or a dict of them by title.")
    shown = list(titled.values())
    group = Group(shown, list(map(str, titled)), label or described(shown[0]), limit)
    return draw_groups([group], ax, **style)


def eof_maps(
    components: xr.DataArray,
    shares: xr.DataArray | None = None,
    *,
    n_modes: int = 3,
    ax: Where = None,
    **style: Unpack[MapOptions],
) -> Figure:
    """Draw the leading EOFs on one colour scale.

    Parameters
    ----------
    components : xarray.DataArray
        (mode, lat, lon): `EOF.patterns()` for maps in the field's units, or `components()`.
    shares : xarray.DataArray, optional
        The model's `explained_variance_ratio()`, for the titles.
    n_modes : int, default 3
        How many of the leading modes to draw.
    ax : matplotlib axes, optional
        One for each map. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> patterns = nlpca.EOF(n_modes=2).fit(anom).patterns()
    >>> nlpca.plot.eof_maps(patterns).axes[1].get_title("left")
    '(b) EOF 2'
    """
    return draw_groups([_modes(components, shares, n_modes, "EOF")], ax, **style)


def compared_patterns(
    patterns: Mapping[str, xr.DataArray],
    shares: Mapping[str, xr.DataArray] | None = None,
    *,
    n_modes: int = 3,
    ax: Where = None,
    **style: Unpack[MapOptions],
) -> Figure:
    """Draw several methods' patterns side by side, with a column and a colour scale for each.

    Parameters
    ----------
    patterns : dict of xarray.DataArray
        Each method's (mode, lat, lon) maps, by the method's name.
    shares : dict of xarray.DataArray, optional
        Each method's `explained_variance_ratio()`, for the titles.
    n_modes : int, default 3
        How many of the leading modes to draw.
    ax : matplotlib axes, optional
        One for each map, column by column. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> models = {"PCA": nlpca.EOF(n_modes=2), "ISOMAP": nlpca.Isomap()}
    >>> patterns = {name: model.fit(anom).components() for name, model in models.items()}
    >>> nlpca.plot.compared_patterns(patterns, n_modes=1).axes[1].get_title("left")
    '(b) ISOMAP mode 1'
    """
    groups = [
        _modes(each, (shares or {}).get(name), n_modes, f"{name} mode")
        for name, each in patterns.items()
    ]
    return draw_groups(groups, ax, **style)


def maps_along(
    along: xr.DataArray,
    *,
    limit: float | None = None,
    ax: Where = None,
    **style: Unpack[MapOptions],
) -> Figure:
    """Draw the field at several places along a curve, on one colour scale.

    A panel whose score lies outside the fitted range says "beyond the data" in its title.

    Parameters
    ----------
    along : xarray.DataArray
        (score, lat, lon), from `NLPCA.maps_along`, or one of those maps.
    limit : float, optional
        Where the colour scale ends, on both sides of zero. By default it spans 99.5% of the values.
    ax : matplotlib axes, optional
        One for each map. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=4, n_surrogates=0)
    >>> nlpca.plot.maps_along(model.fit(anom).maps_along([0.5])).axes[0].get_title("left")
    'score = 0.5'
    """
    return draw_groups([along_curve(along, limit)], ax, **style)


def along_curve(along: xr.DataArray, limit: float | None) -> Group:
    """The maps along a curve, titled by their scores."""
    shown = list(canvas.along(along, "score", "NLPCA.maps_along(scores)").transpose("score", ...))
    titles = [signed(f"score = {x['score'].item():.3g}{extrapolation_note(x)}") for x in shown]
    return Group(shown, titles, described(along), limit, may_be_raw=True)


def extrapolation_note(one: xr.DataArray) -> str:
    """What a map's title adds if its score lies outside the fitted range."""
    return " (beyond the data)" if one.coords.get("extrapolated", False) else ""


def pattern_label(patterns: xr.DataArray, name: str | None = None) -> str:
    """Of a colour bar. Only `components()` have no units; a field may merely not name its own."""
    is_loading = patterns.name == "components" and "units" not in patterns.attrs
    return "Loading (no units)" if is_loading else described(patterns, name)


def composite_maps(
    composites: xr.Dataset, *, ax: Where = None, **style: Unpack[MapOptions]
) -> Figure:
    """Draw the warm and cold composites, and their linear and nonlinear parts.

    Each is dotted where it is significant, and a part's title gives the p of its whole map.

    Parameters
    ----------
    composites : xarray.Dataset
        The result of `nlpca.composites`.
    ax : matplotlib axes, optional
        Four, column by column. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
    >>> figure = nlpca.plot.composite_maps(nlpca.composites(anom, nlpca.nino_index(anom)))
    >>> figure.axes[3].get_title("left")[:18]
    '(d) Nonlinear part'
    """
    signs, parts = ["warm", "cold"], ["antisymmetric", "symmetric"]
    require(composites, signs + parts, "composites(anom, index)")
    season, warm = composites.attrs.get("season", ""), composites["warm"]
    when = "" if season == "ALL" else f" {season}"
    names = ["Positive", "Negative"] if phases_of(composites) else ["Warm", "Cold"]
    sizes = [int(composites[f"n_{x}"]) for x in signs]
    titles = [f"{name}{when} (n = {n})" for name, n in zip(names, sizes, strict=True)]
    dots = [composites.get(f"{x}_significant") for x in signs + parts]
    label = described(warm, "Composite anomaly")
    means = Group([composites[x] for x in signs], titles, label, stippled=dots[:2])
    label = described(warm, "Coefficient, standardised index")
    p_values = (composites.get(f"{x}_field_p_value") for x in parts)
    titles = list(map(_with_p, ("Linear part", "Nonlinear part"), p_values))
    fitted = Group([composites[x] for x in parts], titles, label, stippled=dots[2:])
    return draw_groups([means, fitted], ax, composites, **style)


def correlation_maps(
    correlations: Mapping[str, xr.DataArray], *, ax: Where = None, **style: Unpack[MapOptions]
) -> Figure:
    """Draw where each approximation follows the field, and where it does better than the first.

    Parameters
    ----------
    correlations : dict of xarray.DataArray
        Results of `pointwise_correlation` by name. n maps are followed by n - 1 differences.
    ax : matplotlib axes, optional
        One for each map. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> model = nlpca.EOF(n_modes=2).fit(anom)
    >>> fits = {f"M = {n}": model.inverse_transform(model.scores()[:, :n]) for n in (1, 2)}
    >>> found = {name: nlpca.pointwise_correlation(anom, fit) for name, fit in fits.items()}
    >>> nlpca.plot.correlation_maps(found).axes[2].get_title("left")
    '(c) M = 2 minus M = 1'
    """
    names, shown = list(correlations), list(correlations.values())
    groups = [Group(shown, names, "Correlation with the field", limit=1)]
    if len(shown) > 1:
        titles = [f"{name} minus {names[0]}" for name in names[1:]]
        gains = [each - shown[0] for each in shown[1:]]
        # Linear modes differ from PCA's by rounding alone, which must not fill the scale.
        limit = None if any((abs(gain) > _LEAST_GAIN).any() for gain in gains) else _LEAST_GAIN
        groups.append(Group(gains, titles, "Difference in correlation", limit))
    return draw_groups(groups, ax, **style)


def analogue_maps(
    analogues: xr.Dataset, *, ax: Where = None, **style: Unpack[MapOptions]
) -> Figure:
    """Draw a month's or an event's own map, and the mean map of its analogues.

    Parameters
    ----------
    analogues : xarray.Dataset
        The result of `nlpca.analogues` with `field=`.
    ax : matplotlib axes, optional
        One for each map. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
    >>> scores = nlpca.EOF(n_modes=3).fit(anom).scores()
    >>> figure = nlpca.plot.analogue_maps(nlpca.analogues(scores, "1965-12", field=anom))
    >>> figure.axes[0].get_title("left")
    '(a) 1965-12'
    """
    require(analogues, ["target", "composite"], "analogues(scores, when, field=anom)")
    titles = [analogues.attrs["when"], "Mean of analogues " + ", ".join(analogues["name"].values)]
    shown = [analogues["target"], analogues["composite"]]
    group = Group(shown, titles, described(shown[1]), may_be_raw=True)
    return draw_groups([group], ax, analogues, **style)


def event_type_maps(types: xr.Dataset, *, ax: Where = None, **style: Unpack[MapOptions]) -> Figure:
    """Draw the mean map of each type of event, titled with its strongest events.

    Parameters
    ----------
    types : xarray.Dataset
        The result of `event_types` with `field=`.
    ax : matplotlib axes, optional
        One for each map. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
    >>> scores = nlpca.EOF(n_modes=3).fit(anom).scores()
    >>> events = nlpca.enso_events(nlpca.oni(anom))
    >>> types = nlpca.event_types(scores, events, n_types=2, field=anom)
    >>> nlpca.plot.event_type_maps(types).axes[0].get_title("left")[:10]
    '(a) Type 1'
    """
    require(types, ["event_type", "composite"], "event_types(scores, events, field=anom)")
    ranked = types[["event_type", "name"]].sortby(-abs(types["peak"]))
    titles = []
    for number in types["type"].values:
        names = ranked["name"].values[ranked["event_type"].values == number]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        titles.append(f"Type {number}: {', '.join(names[:3])}{more}")
    shown = [types["composite"].sel(type=number, drop=True) for number in types["type"].values]
    group = Group(shown, titles, described(shown[0]), may_be_raw=True)
    return draw_groups([group], ax, types, **style)


def regression_maps(
    regression: xr.Dataset,
    *,
    limit: float | None = None,
    ax: Where = None,
    **style: Unpack[MapOptions],
) -> Figure:
    """Draw the slopes that `regress` gives, with dots where they are significant.

    Parameters
    ----------
    regression : xarray.Dataset
        The result of `regress`. Each mode, member or other label along its axes gets a panel.
    limit : float, optional
        Where the colour scale ends, on both sides of zero.
    ax : matplotlib axes, optional
        One for each panel. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
    >>> figure = nlpca.plot.regression_maps(nlpca.regress(anom, nlpca.nino_index(anom)))
    >>> figure.axes[0].get_title("left")
    'Regression on Niño-3.4'
    """
    require(regression, ["slope", "significant"], "regress(field, series)")
    slope, lag = regression["slope"], int(regression.attrs.get("lag", 0))
    axes = [dim for dim in slope.dims if dim not in map_dims(slope)] if map_dims(slope) else []
    series = [] if "mode" in axes else [regression.attrs.get("series", "the series")]
    steps = "1 time step" if abs(lag) == 1 else f"{abs(lag)} time steps"
    when = f", with the field {steps} {'later' if lag > 0 else 'earlier'}" if lag else ""
    panels, titles = [], []
    for position in np.ndindex(*(slope.sizes[dim] for dim in axes)):
        panels.append(panel := regression.isel(dict(zip(axes, position, strict=True))))
        labels = [*series, *(f"{dim} {panel[dim].item()}" for dim in axes)]
        titles.append(f"Regression on {', '.join(labels)}{when}")
    label = f"{described(slope)} per standard deviation"
    dots = [panel["significant"] for panel in panels]
    group = Group([panel["slope"] for panel in panels], titles, label, limit, stippled=dots)
    return draw_groups([group], ax, regression, **style)


def response_maps(response: xr.Dataset, *, ax: Where = None, **style: Unpack[MapOptions]) -> Figure:
    """Draw a response's linear and nonlinear parts, and the field at -2, -1, 1 and 2 deviations.

    The nonlinear part is dotted where it is significant, and its title gives the whole map's p.

    Parameters
    ----------
    response : xarray.Dataset
        The result of `nlpca.response` for one series.
    ax : matplotlib axes, optional
        Six, column by column. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
    >>> figure = nlpca.plot.response_maps(nlpca.response(anom, nlpca.nino_index(anom)))
    >>> figure.axes[0].get_title("left")
    '(a) Linear part'
    """
    require(response, ["linear", "quadratic", "field_p_value"], "response(field, series)")
    linear, quadratic = response["linear"], response["quadratic"]
    titles = ["Linear part", _with_p("Nonlinear part", response["field_p_value"])]
    dots, label = [None, response["significant"]], described(linear, "Coefficient")
    groups = [Group([linear, quadratic], titles, label, stippled=dots)]
    at = {x: x * linear + (x**2 - 1) * quadratic for x in (-1, -2, 1, 2)}
    limit, name = float(abs(xr.concat(at.values(), "x")).quantile(0.995)), response.attrs["series"]
    for side in ((-1, -2), (1, 2)):
        titles = [f"{name} at {signed(f'{x:+}')} SD" for x in side]
        groups.append(Group([at[x] for x in side], titles, described(linear, "Response"), limit))
    return draw_groups(groups, ax, response, **style)


def _with_p(title: str, p_value: xr.DataArray | None) -> str:
    """A part's title, with the p-value of its whole map if it has one."""
    if p_value is None or p_value.size > 1 or np.isnan(p := p_value.item()):
        return title
    return f"{title} ({'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})"


def _modes(patterns: xr.DataArray, shares: xr.DataArray | None, n_modes: int, name: str) -> Group:
    patterns = canvas.along(patterns, "mode", "a model's components()")
    check_count("n_modes", n_modes)
    numbers = patterns["mode"].values[:n_modes]
    known = {} if shares is None else shares.to_series().to_dict()
    titles = [f"{name} {n}" + (f" ({known[n]:.1%})" if n in known else "") for n in numbers]
    shown = [patterns.sel(mode=n, drop=True) for n in numbers]
    return Group(shown, titles, pattern_label(patterns, "Pattern"))
