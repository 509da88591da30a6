"""A comparison's table, its findings in words, and its report."""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr

from nlpca import __version__, plot
from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL
from nlpca.files import write_text
from nlpca.grids.axes import map_dims
from nlpca.models.nlpca.findings import p_text
from nlpca.report.asymmetry import ALPHA_MEANS, ALPHA_METHOD, EOFS_MIX, with_interval
from nlpca.report.cautions import FEW_YEARS, is_borderline
from nlpca.report.data_text import part_of_the_year, preparation_steps
from nlpca.report.document import Figure, Page, Part, Section, Table
from nlpca.report.drawing import draw_figures
from nlpca.runs import folders
from nlpca.runs.comparison_config import CompareConfig
from nlpca.runs.wording import box_as_text, counted, listing
from nlpca.times.axis import TimeAxis
from nlpca.validation.comparison_bends import LEAST_WINDOWS

_QUESTION = (
    "Do these records bend as the reference does? A leading pattern bends if its positive extreme "
    "is not just the opposite of its negative one. The bend is the map that goes with the square "
    "of the pattern's strength, its principal component (PC 1). A record scores 1 if it has all "
    "of the reference's bend, and 0 if it has none of it."
)
_RANKING = (
    "The nearest to the reference is at the top. The tests allow for the noise in the reference's "
    "map, which no other record shares, so that even a perfect model tends to score under 1."
)
_MAPS = (
    "The bend of the reference, and of the nearest and the furthest in the ranking. At both "
    "extremes of the leading pattern the field is higher than a straight line gives where the map "
    "is red, and lower where it is blue."
)
_MODELS = (
    "The ranking in numbers. The bend is the product of its size, as a multiple of the "
    "reference's, and its pattern's correlation with the reference's. The spread is the standard "
    "deviation of the members' bends, and p is adjusted for the number of rows."
)
_CURVES = (
    "The mean of the later PCs for each value of PC 1, all in the reference's patterns. A flat "
    "line is no bend, and a band shows the sampling error. The sign of a PC is arbitrary, so a "
    "bend may open upwards or downwards."
)
_RECORDS = (
    "The distance is the root mean square gap to the reference's curve, and the amplitude the "
    "standard deviation of PC 1, both in units of the reference's amplitude; p is the chance of so "
    "large a gap between records that behave alike. The distance mostly measures a tilt of the "
    "leading pattern, so it does not rank bends. The gain is the percentage of the variance that a "
    "record's own nonlinear PCA adds to a straight line, and the verdict says if noise could do so."
)
_MOST_NAMED = 6  # in a sentence, or in the legend of the curves
_SAME_WEATHER = 0.8
_OF_ALPHA = ["alpha", "p, same alpha"]
_as_p = "{:.2g}".format
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_report(
    result: xr.Dataset,
    failures: dict[str, str],
    axis: TimeAxis,
    config: CompareConfig,
    settings: str,
    folder: Path,
) -> None:
    """Write and print a comparison, with the causes of `failures`. `axis` is the reference's."""
    found, models = _along(result, "dataset"), _along(result, "model")
    names = [record["name"] for record in config.records]
    of_models = models.reindex(found["source_id"][1:]).set_axis(found.index[1:])
    table = found.join(of_models).astype(object).reindex(names).assign(note=pd.Series(failures))
    write_text(folder / folders.COMPARISON, table.reset_index().map(_as_cell).to_csv(index=False))

    is_grouped = (found["source_id"] != found.index)[1:].any() or (models["n_members"] > 1).any()
    noun = "model" if is_grouped else "record"
    page = Page(
        title=config.title or f"{noun.title()}s compared with {result.reference}",
        subject=f"Data: {counted(len(names), 'record')}, with {result.reference} as the reference.",
        simulated=result.attrs.get("source") == "simulated",
        question=_QUESTION,
        answer=list(_answer(models, result, noun)),
        cautions=list(_cautions(found, models, failures)),
        sections=list(_sections(found, models, result, noun)),
        methods=" ".join(_methods(found, models, axis, config, noun)),
        facts={"versions": f"nlpca {__version__}"},
        settings=settings,
    )
    plt.switch_backend("agg")
    draw_figures(page, folder, config.format)
    page.write(folder / folders.REPORT)
    print(page.summary())
    print(f"The table is {folder / folders.COMPARISON}, and the report {folder / folders.REPORT}")


def _along(result: xr.Dataset, dim: str) -> pd.DataFrame:
    """The results that have one value for each record, or for each model."""
    return result[[name for name in result if result[name].dims == (dim,)]].to_dataframe()


def _some(names: pd.Index) -> str:
    """All of a few names, or else the first of them and the count of the rest."""
    if len(names) <= _MOST_NAMED:
        return listing(names)
    return listing([*names[:3], f"{len(names) - 3} more"])


def _answer(models: pd.DataFrame, result: xr.Dataset, noun: str) -> Iterator[Part]:
    if models.empty:
        yield "There is no other record to compare."
        return
    reference = result.isel(dataset=0)
    perfect = float(reference["bend_low"] + reference["bend_high"]) / 2
    nearest, mean = models.iloc[0], result["mean_bend"].item()
    p_value = result["mean_bend_p_value"].item() if len(models) > 1 else nearest["model_p_value"]
    if (own_p_value := reference["bend_p_value"].item()) > SIGNIFICANCE_LEVEL:
        yield (
            f"The reference, {result.reference}, has no clear bend ({p_text(own_p_value)}), so "
            "the scores below may measure only its noise. A longer record might show one."
        )
    amount = "too little" if mean < perfect else "too much"
    if p_value > SIGNIFICANCE_LEVEL:
        amount = "neither clearly too little nor too much"
    if len(models) == 1:
        yield (
            f"{nearest.name} has {amount} of the bend of {result.reference} ({p_text(p_value)}): "
            f"it scores {with_interval(nearest, 'model_bend')}."
        )
    else:
        names = [f"{name} ({bend:z.2f})" for name, bend in models["model_bend"].items()]
        names = names[: min(3, (len(models) + 1) // 3)]
        n_differing = (models["model_p_value"] <= SIGNIFICANCE_LEVEL).sum() or "none"
        yield (
            f"{listing(names)} {'come' if len(names) > 1 else 'comes'} nearest to the bend of "
            f"{result.reference} (1), and as a whole the {len(models)} {noun}s have {amount} of "
            f"it: their mean is {mean:z.2f} ({p_text(p_value)}). Allowing for the {len(models)} "
            f"tests, the reference lies beyond what sampling would give for {n_differing} of them."
        )
    yield Figure("ranking", _RANKING, plot.bend_ranking, result)


def _cautions(found: pd.DataFrame, models: pd.DataFrame, failures: dict[str, str]) -> Iterator[str]:
    yield from (f"{name} failed, and is left out. {cause}" for name, cause in failures.items())
    years = found["period"].str.extract(r"(\d+)-\d+ to (\d+)-\d+").astype(float)
    cautions = {
        "Only these records are simulated: {}.": found["simulated"] & ~found["simulated"].all(),
        f"The verdict is borderline, with a p close to {SIGNIFICANCE_LEVEL}, for {{}}.": (
            models["model_p_value"].map(is_borderline)
        ),
        f"A record of under {FEW_YEARS} years can hide a real difference: {{}}.": (
            years[1] - years[0] + 1 < FEW_YEARS
        ),
        "These share the reference's weather, so their p-values are too high: {}.": (
            found["shared_weather"].iloc[1:] > _SAME_WEATHER
        ),
        f"Alpha is unreliable for {{}}: {EOFS_MIX}. The bend is not affected.": found["eofs_mix"],
        "Regridded to the reference's grid: {}.": found["regridded"],
    }
    for caution, applies in cautions.items():
        if applies.any():
            yield caution.format(_some(applies.index[applies]))


def _sections(
    found: pd.DataFrame, models: pd.DataFrame, result: xr.Dataset, noun: str
) -> Iterator[Section]:
    others, is_long = found.iloc[1:], len(found) > 2 * _MOST_NAMED
    ends = {
        name: others.index[others["source_id"] == name]
        for name in [*models.index[:1], *models.index[-1:]]
    }
    maps = {f"{result.reference} (reference)": result["bend_map"].isel(dataset=0, drop=True)}
    for name, runs in ends.items():
        title = f"{name} ({models['model_bend'][name]:z.2f})"
        maps[title] = result["bend_map"].sel(dataset=runs).mean("dataset", keep_attrs=True)
    parts: list[Part] = []
    if map_dims(result["bend_map"]):
        parts.append(Figure("bends", _MAPS, plot.maps, maps))
    if len(models):
        parts.append(Table(_MODELS, _models_as_text(found, models, noun)))
    yield Section("Where does each bend, and how much?", parts)

    rows = _records_as_text(found)
    if found["alpha"].notna().any():
        caption = f"Each record's alpha, in its own patterns. The runs of a {noun} share a row."
        table = Table("Each p is of one record alone.", rows[["record", *_OF_ALPHA]])
        parts = [ALPHA_MEANS, Figure("alpha", caption, plot.alpha_ranking, result), table]
        yield Section("How asymmetric is ENSO in each, by alpha?", parts, folded=is_long)
    caption, shown = _CURVES, result
    if len(found) > _MOST_NAMED:
        caption += f" Only one run each of the nearest and the furthest {noun} is shown."
        shown = result.sel(dataset=[found.index[0], *(runs[0] for runs in ends.values())])
    table = Table(_RECORDS, rows.drop(columns=_OF_ALPHA))
    parts = [Figure("curves", caption, plot.compared_curves, shown), table]
    yield Section("Is each curved, and as the reference is?", parts, folded=is_long)


def _methods(
    found: pd.DataFrame, models: pd.DataFrame, axis: TimeAxis, config: CompareConfig, noun: str
) -> Iterator[str]:
    lat, lon = config.data["lat"], config.data["lon"]
    where = f" over {box_as_text(lat, lon)}" if lat else ""
    first, *others = (f"{name} ({period})" for name, period in found["period"].items())
    if noun == "model" or len(others) > _MOST_NAMED:
        counts = models["n_members"].value_counts().sort_index(ascending=False)
        members = listing(f"{n} with {counted(size, 'member')}" for size, n in counts.items())
        periods = _some(pd.Index(found["period"][1:].unique()))
        runs = counted(models["n_members"].sum(), "run")
        others = [f"{runs} of {counted(len(models), noun)} ({members}; {periods})"]
    when = f"{axis}{part_of_the_year(axis) if axis.is_dated else ''}"
    yield f"We compared {listing(others or ['no record'])} with {first}{where}, as {when}."
    if found["regridded"].any():
        yield "Records on other grids were regridded to its grid by area-weighted means."
    data = SimpleNamespace(**config.data)
    data.by_member = data.by_member is not False and (models["n_members"] > 1).any()
    steps = preparation_steps(data, axis.step.name if axis.step else "")
    yield f"For each record, we {listing(steps)}."
    yield (
        "Its maps were regressed on a quadratic in its standardised leading principal component. "
        "The map of the square's coefficients, over that component's standard deviation, was "
        "projected on the reference's to give its bend, with an interval from a jackknife over "
        "blocks of years."
    )
    if n_long := (models["n_windows"] >= LEAST_WINDOWS).sum():
        yield (
            f"For {counted(n_long, noun)} that held {LEAST_WINDOWS} or more windows of the "
            "reference's length, the reference was tested against the spread of those windows."
        )
    if n_short := len(models) - n_long:
        yield f"For {counted(n_short, noun)}, Welch's test set the bend against the reference's."
    if len(models) > 1:
        yield "We controlled their false discovery rate (Benjamini and Hochberg 1995)."
    yield (
        "Each record was also projected on the reference's empirical orthogonal functions, and the "
        "later principal components were regressed on the first by a natural cubic spline. The "
        f"distance between two splines was tested by {config.n_exchanges:,} random exchanges of "
        "blocks of years between the two records."
    )
    if found["alpha"].notna().any():
        yield f"{ALPHA_METHOD} Two such coefficients were compared by Welch's test."
    yield (
        "Each record's own curvature was assessed by nonlinear principal component analysis "
        "(Kramer 1991; Monahan 2001)."
    )
    if found["p_value"].notna().any():
        yield "It was tested against phase-randomised surrogates (after Prichard and Theiler 1994)."
    yield f"The analysis used nlpca {__version__}."


def _models_as_text(found: pd.DataFrame, models: pd.DataFrame, noun: str) -> pd.DataFrame:
    runs = found.iloc[1:].groupby("source_id")
    return pd.DataFrame(
        {
            noun: models.index,
            "bend": models.apply(with_interval, axis=1, name="model_bend"),
            "size": runs["bend_size"].mean() / found["bend_size"].iloc[0],
            "correlation": runs["bend_correlation"].mean(),
            "members": models["n_members"],
            "spread": models["member_spread"],
            "p": models["model_p_value"].map(_as_p),
        },
        models.index,
    )


def _records_as_text(found: pd.DataFrame) -> pd.DataFrame:
    others = found.iloc[1:]
    alphas = found.apply(with_interval, axis=1, name="alpha")
    columns = {
        "record": found.index,
        "period": found["period"],
        "alpha": alphas.mask(found["eofs_mix"], alphas + ", unreliable"),
        "p, same alpha": others["alpha_difference_p_value"].map(_as_p, "ignore"),
        "bend": found.apply(with_interval, axis=1, name="bend")[1:],
        "distance": others["distance"],
        "p, same curve": others["difference_p_value"].map(_as_p),
        "amplitude": found["amplitude"],
        "gain": (100 * found["gain"]).map("{:z.1f}".format),
        "verdict": found["verdict"],
    }
    return pd.DataFrame(columns, found.index)


def _as_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a quote in front."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
