"""A comparison's table, its findings in words, and its report."""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr

from nlpca import __version__, plot
from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL
from nlpca.files import write_text
from nlpca.report.asymmetry import ALPHA_MEANS, ALPHA_METHOD, alpha_as_text
from nlpca.report.cautions import FEW_YEARS, is_borderline
from nlpca.report.data_text import preparation_steps
from nlpca.report.document import Figure, Page, Section, Table
from nlpca.report.drawing import draw_figures
from nlpca.runs import folders
from nlpca.runs.comparison_config import CompareConfig
from nlpca.runs.wording import as_text, box_as_text, counted, listing, longitude_as_text

_QUESTION = (
    "Do these records vary in the same way as the reference? Each is described by its principal "
    "components (PCs), the strengths of the reference's leading patterns. A curve through them "
    "shows how the pattern changes its shape from one extreme to the other."
)
_DISTANCES = (
    "The distance is the root mean square gap to the reference's curve, in standard deviations of "
    "the reference's PC 1; p is the chance of so large a gap between records that behave alike. "
    "The amplitude is the standard deviation of PC 1, as a multiple of the reference's."
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_report(
    result: xr.Dataset, notes: dict[str, str], config: CompareConfig, settings: str, folder: Path
) -> None:
    """Write and print a comparison. `notes` has an entry for each record, also the failed ones."""
    found = result.drop_dims(["score", "pc", "bound"]).to_dataframe()
    table = found.astype(object).reindex(list(notes))
    table = table.assign(note=list(notes.values())).reset_index()
    write_text(folder / folders.COMPARISON, table.map(_as_cell).to_csv(index=False))

    failed = {name: cause for name, cause in notes.items() if name not in found.index}
    rows = pd.DataFrame(_row_as_text(row, result) for _, row in found.iterrows())
    curves = (
        "Each record's curve: the mean of the later PCs for each value of PC 1, all in the "
        "reference's patterns. A flat line is no bend, and a band shows the sampling error. The "
        "sign of a PC is arbitrary, so a bend may open upwards or downwards."
    )
    page = Page(
        title=config.title or f"Records compared with {result.reference}",
        subject=f"Data: {counted(len(notes), 'record')}, with {result.reference} as the reference.",
        simulated=result.attrs.get("source") == "simulated",
        question=_QUESTION,
        answer=[
            *_answer(found, result),
            Figure("curves", curves, plot.compared_curves, result),
            Table(_DISTANCES, rows[["record", "period", "distance", "p, same curve", "amplitude"]]),
        ],
        cautions=[
            *(f"{name} failed, and is left out. {why}" for name, why in failed.items()),
            *_cautions(found),
            *(f"{name}: {notes[name]}" for name in found.index if notes[name]),
        ],
        sections=list(_sections(found, rows, result)),
        methods=" ".join(_methods(found, config)),
        facts={x["name"]: x["path"] for x in config.records} | {"versions": f"nlpca {__version__}"},
        settings=settings,
    )
    plt.switch_backend("agg")
    draw_figures(page, folder, config.format)
    page.write(folder / folders.REPORT)
    print(page.summary())
    print(f"The table is {folder / folders.COMPARISON}, and the report {folder / folders.REPORT}")


def _answer(found: pd.DataFrame, result: xr.Dataset) -> Iterator[str]:
    def differing(what: str, column: str) -> str:
        if not len(p_values := found[column].iloc[1:].dropna()):
            return ""
        if len(p_values) == 1:
            verb = "differs" if p_values.iloc[0] <= SIGNIFICANCE_LEVEL else "does not surely differ"
            name, p = p_values.index[0], p_values.iloc[0]
            return f"The {what} of {name} {verb} from the reference's (p = {p:.2g})."
        names = p_values.index[p_values <= SIGNIFICANCE_LEVEL]
        if not len(names):
            return f"No other record's {what} differs from the reference's {level}."
        return (
            f"The {what} of {len(names)} of the {len(p_values)} other records differs from the "
            f"reference's {level}: {listing(names)}."
        )

    level = f"at p ≤ {SIGNIFICANCE_LEVEL}"
    first = found.iloc[0]
    yield differing("curve", "difference_p_value") or "There is no other record to compare."
    if pd.notna(first["alpha"]):
        yield (
            f"El Niño and La Niña need not be mirror images. {ALPHA_MEANS} The reference has "
            f"alpha = {alpha_as_text(first, result.level)}. "
            f"{differing('alpha', 'alpha_difference_p_value')}"
        ).strip()


def _cautions(found: pd.DataFrame) -> Iterator[str]:
    others, (first, last) = found.iloc[1:], _years(found["period"])
    columns = ["difference_p_value", "alpha_difference_p_value"]
    cautions = {
        "Only these records are simulated: {}.": found["simulated"]
        & (not found["simulated"].all()),
        f"The verdict is borderline, with a p close to {SIGNIFICANCE_LEVEL}, for {{}}.": (
            others[columns].map(is_borderline).any(axis=1)
        ),
        f"A record of under {FEW_YEARS} years can hide a real difference: {{}}.": (
            last - first + 1 < FEW_YEARS
        ),
        (
            "The years of {} overlap the reference's. If both are observations, they share their "
            "weather and p is too high: go by the distance."
        ): ((first <= last.iloc[0]) & (last >= first.iloc[0]) & ~found["simulated"]).iloc[1:],
        "Regridded to the reference's grid: {}.": found["regridded"],
    }
    for caution, applies in cautions.items():
        if applies.any():
            yield caution.format(listing(applies.index[applies]))
    if len(others) > 1:
        yield (
            "Each p is of one record alone, and one record in twenty would differ by chance even "
            "if all behaved as the reference does."
        )


def _years(periods: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The first and last years of texts such as '1950-01 to 1998-12'; NaN for any other."""
    ends = periods.str.extract(r"(\d+)-\d+ to (\d+)-\d+").astype(float)
    return ends[0], ends[1]


def _sections(found: pd.DataFrame, rows: pd.DataFrame, result: xr.Dataset) -> Iterator[Section]:
    if found["alpha"].notna().any():
        caption = f"Each record's alpha, in its own patterns, with its {result.level:.0%} interval."
        figure = Figure("alpha", caption, plot.alpha_ranking, result)
        table = Table("The same in numbers.", rows[["record", "alpha", "p, same alpha"]])
        yield Section("How asymmetric is ENSO in each?", [figure, table])
    caption = (
        "From each record's own nonlinear PCA, which fits a curve by neural networks. The gain is "
        "the percentage of the variance that it explains beyond a straight line. Its bend is "
        "tested against linear Gaussian noise."
    )
    columns = ["record", "bend", "gain"]
    if found["warm_peak_lon"].notna().any():
        caption += " The peaks are where the curve's two ends are strongest on the equator."
        columns += ["warm peak", "cold peak"]
    yield Section("Is each record curved at all?", [Table(caption, rows[columns])])


def _methods(found: pd.DataFrame, config: CompareConfig) -> Iterator[str]:
    lat, lon = config.data["lat"], config.data["lon"]
    where = f" over {box_as_text(lat, lon)}" if lat else ""
    records = listing(f"{name} ({period})" for name, period in found["period"].items())
    yield f"We compared {records}{where}, with the first as the reference."
    if found["regridded"].any():
        yield "Records on other grids were regridded to its grid by area-weighted means."
    yield f"For each record, we {listing(preparation_steps(SimpleNamespace(**config.data)))}."
    yield (
        "Each was projected on the reference's empirical orthogonal functions, and the later "
        "principal components were regressed on the first by a natural cubic spline. The distance "
        f"between two splines was tested by {config.n_exchanges:,} random exchanges of blocks of "
        "years between the two records."
    )
    if found["alpha"].notna().any():
        yield f"{ALPHA_METHOD} Two such coefficients were compared by Welch's test."
    yield (
        "Each record's own curvature was assessed by nonlinear principal component analysis "
        "(Kramer 1991; Monahan 2001)"
        + ", against phase-randomised surrogates (after Prichard and Theiler 1994)"
        * bool(found["p_value"].notna().any())
        + f". The analysis used nlpca {__version__}."
    )


def _row_as_text(row: Any, result: xr.Dataset) -> dict[str, str]:
    is_reference = row.name == result.reference
    against = {
        "p, same alpha": as_text(row["alpha_difference_p_value"], ".2g"),
        "distance": as_text(row["distance"], ".2f"),
        "p, same curve": as_text(row["difference_p_value"], ".2g"),
    }
    return {
        "record": row.name,
        "period": row["period"],
        "alpha": alpha_as_text(row),
        "warm peak": longitude_as_text(row["warm_peak_lon"]),
        "cold peak": longitude_as_text(row["cold_peak_lon"]),
        "gain": as_text(100 * row["gain"], "z.1f"),
        "bend": row["verdict"],
        "amplitude": as_text(row["amplitude"], ".2f"),
        **(dict.fromkeys(against, "-") if is_reference else against),
    }


def _as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a quote in front."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
