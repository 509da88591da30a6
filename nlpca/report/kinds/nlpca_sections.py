"""The evidence in an NLPCA report: which figures say something of this fit, and in what order."""

from collections.abc import Iterator

from nlpca import plot
from nlpca.models.nlpca.findings import influential_years, mode_name, verdicts
from nlpca.report import sequences
from nlpca.report.document import Figure, Part, Section, Table
from nlpca.report.kinds import nlpca_text
from nlpca.report.kinds.nlpca_text import summary_rows
from nlpca.runs.folders import MAIN_MODEL
from nlpca.runs.results import Results
from nlpca.runs.wording import counted, options_as_text

_PCS = (
    "Each dot is one sample. The axes are its principal components (PCs), which are its scores on "
    "PCA's leading modes."
)


def main_figure(results: Results) -> Figure:
    figure = _in_pc_space(results, MAIN_MODEL, 1)
    figure.caption += f" {_PCS}"
    if "band" in results.get("bootstrap", ()) and not _is_linear(results, MAIN_MODEL, 1):
        figure.caption += " The band shows how far the curve moves when the record is resampled."
    return figure


def evidence(results: Results) -> Iterator[Section]:
    run, is_linear = results.run, bool(results[f"{MAIN_MODEL}_summary"]["linear"].all())
    modes = "does the mode" if run.model.n_modes == 1 else "do the modes"
    yield Section(f"What {modes} look like?", _patterns(results))
    like_the_data = "turn as steadily" if run.model.circular else "bend as much"
    yield Section(f"Could noise {like_the_data}?", _noise_test(results))
    yield Section("How much does NLPCA add to PCA?", _gains(results, is_linear))
    # Variants, and a paper's numbers, need the terms that these two define.
    folded = is_linear and not (run.config.variants or run.config.paper.values)
    yield Section("Do different networks agree?", _agreement(results), folded=folded)
    yield Section("PCA's patterns", _eofs(results), folded=folded)


def variants(results: Results) -> Iterator[Section]:
    for name, options in results.run.config.variants.items():
        figures = []
        for mode in results[f"{name}_summary"]["mode"].values.tolist():
            if not _is_linear(results, name, mode):
                figures.append(_in_pc_space(results, name, mode))
            figures += _widths(results, name, mode)
        # The series of a curve, or of a plane, would repeat those above.
        if f"{name}_surface" in results and not _is_linear(results, name, 1):
            scores, index = results[f"{name}_scores"], results.run.series("index")
            figures.append(Figure(f"{name}_series", "The scores.", plot.series, scores, index))
        for figure in figures:
            figure.caption = f"Variant {name}. {figure.caption}"
        fitted = f"The same data, fitted with {options_as_text(options) or 'the same options'}."
        found = verdicts(results[f"{name}_summary"], results[f"{name}_significance"])
        yield Section(f"The variant {name}", [fitted, *found, *figures])


def tables(results: Results) -> Section:
    parts: list[Part] = [nlpca_text.modes_table(results.run)]
    if len(results.run.metrics["correlations"]) > 1:
        parts.append(nlpca_text.correlations_table(results.run))
    if (shares := results.get("variance_partition")) is not None:
        caption = (
            "The variance partition: the variance of the model's approximation of the main field, "
            "that of the residual, and what is left over, which is 0 for PCA. The approximation's "
            "variance and the variance explained differ by that remainder."
        )
        table = shares[["explained", "residual", "remainder"]].expand_dims("row").to_dataframe()
        table = table.reset_index().filter(["member", *table.columns])
        parts.append(Table(caption, table.rename(columns={"explained": "approximation"}), "z.1%"))
    return Section("The fit in numbers", parts, folded=True)


def _is_linear(results: Results, name: str, mode: int) -> bool:
    return bool(results[f"{name}_summary"]["linear"].sel(mode=mode))


def _prefix(name: str) -> str:
    return "" if name == MAIN_MODEL else f"{name}_"


def _in_pc_space(results: Results, name: str, mode: int) -> Figure:
    is_linear, pcs = _is_linear(results, name, mode), results["pcs"]
    if (surface := results.get(f"{name}_surface")) is not None:
        caption = f"The fitted {'plane' if is_linear else 'surface'} through the data."
        shown = pcs, surface, results[f"{name}_scores"]
        return Figure(f"{_prefix(name)}surface", caption, plot.surface, *shown)
    curve = results[f"{name}_curve_{mode}"]
    if name == MAIN_MODEL and mode == 1 and not is_linear:
        curve = results.get("bootstrap", curve)
    shape = "loop" if results.run.models[name].circular else "curve"
    caption = f"Mode {mode} is a {'straight line' if is_linear else shape} through the data."
    if mode > 1:
        caption = f"Mode {mode}, a curve through what the earlier modes leave, over the data's PCs."
    years = list(influential_years(results[f"{name}_significance"].sel(mode=mode)))
    if years:
        caption += " The years that its bend rests on most are named at their farthest sample."
    planes = 1 if is_linear else 3  # a line shows nothing more from other sides
    file = f"{_prefix(name)}curve_{mode}"
    return Figure(
        file, caption, plot.curve, pcs, curve, label=f"Mode {mode}", planes=planes, years=years
    )


def _patterns(results: Results) -> Iterator[Part]:
    for mode in summary_rows(results.run.model):
        is_linear = _is_linear(results, MAIN_MODEL, mode)
        if mode > 1 and not is_linear:
            yield _in_pc_space(results, MAIN_MODEL, mode)
        if not results.has_map or (maps := results.get(f"{MAIN_MODEL}_maps_{mode}")) is None:
            continue
        if is_linear:
            caption = (
                f"The one pattern of mode {mode}, for one standard deviation of its score. Other "
                "scores only change its strength and sign."
            )
            slope = maps.diff("score") / maps["score"].diff("score")
            pattern = {f"Mode {mode}": slope.isel(score=0, drop=True).assign_attrs(maps.attrs)}
            yield Figure(f"maps_{mode}", caption, plot.maps, pattern)
        else:
            caption = f"The field at points along mode {mode}. " + (
                "The score is the angle round the loop, in radians."
                if results.run.model.circular
                else "Scores are in standard deviations. A straight line would give the same "
                "pattern at both ends, with opposite signs."
            )
            yield Figure(f"maps_{mode}", caption, plot.maps_along, maps)
    if not _is_linear(results, MAIN_MODEL, 1):
        yield from sequences.figures(
            results, f"{MAIN_MODEL}_maps_1", "score", "The data along mode 1"
        )
    what = "The mean of the data in each phase of the cycle"
    yield from sequences.figures(results, "phase_composites", "phase", what)
    yield from sequences.tables(results)
    yield sequences.series_figure(results, results.observed)


def _noise_test(results: Results) -> Iterator[Part]:
    test = results[f"{MAIN_MODEL}_significance"]
    if results.run.model.circular:
        yield nlpca_text.TEST_OF_TURNING
    elif test["surrogate_statistics"].count():  # otherwise the answer says that it is untested
        yield from nlpca_text.noise_test(results.run)
        caption = "The bend of the whole record, beside those of the surrogates."
        yield Figure("significance", caption, plot.significance, test)


def _gains(results: Results, is_linear: bool) -> Iterator[Part]:
    yield from nlpca_text.gains(results.run)
    if is_linear:
        return
    if "held_out" in results:
        caption = "The variance explained in each part of the record, when it is left out."
        yield Figure("held_out", caption, plot.held_out_variance, results["held_out"])
    for name in (name for name in results if name.startswith("correlation_maps")):
        caption = (
            "Where the gain lies: each cell's correlation with the fit of "
            f"{counted(int(name.rpartition('_')[2]), 'dimension')}. Modal NLPCA is made of curves"
            + (", and nonmodal of a surface." if "nonmodal" in " ".join(results[name]) else ".")
        )
        yield Figure(name, caption, plot.correlation_maps, dict(results[name]))


def _agreement(results: Results) -> Iterator[Part]:
    yield from nlpca_text.agreement(results.run)
    for mode, row in summary_rows(results.run.model).items():
        if not row["linear"] or not row["failed_test"]:  # else the networks decided nothing
            yield from _widths(results, MAIN_MODEL, mode)


def _widths(results: Results, name: str, mode: int) -> Iterator[Figure]:
    widths, summary = results[f"{name}_widths"], results[f"{name}_summary"]
    if (widths["n_candidates"].sel(mode=mode) > 0).sum() > 1:
        caption = (
            f"{mode_name(mode, summary.sel(mode=mode))} at each setting that was tried. A longer "
            "curve lies nearer to any cloud of points, so the setting that explains most is not "
            "simply taken. The shares are of single networks, and may differ a little from that of "
            "the final curve."
        )
        if widths["log_likelihood"].notnull().any():
            caption += (
                " The log-likelihood of held-out samples charges for length. A robust setting's "
                "weight is how often it wins when those scores are perturbed widely, so a poor but "
                "erratic setting gets some too. The spread keeps the seed from swaying the curve."
            )
        yield Figure(
            f"{_prefix(name)}widths_{mode}", caption, plot.widths, widths, summary, mode=mode
        )


def _eofs(results: Results) -> Iterator[Figure]:
    if results.has_map:
        caption = (
            "The patterns of the PCs, called empirical orthogonal functions (EOFs), for one "
            "standard deviation of each PC. The share of the variance is in brackets."
        )
        yield Figure("eofs", caption, plot.eof_maps, results["eof_patterns"], results["eof_shares"])
    what = "The patterns of the PCs, or empirical orthogonal functions (EOFs)"
    yield from sequences.figures(results, "eof_patterns", "mode", what)
