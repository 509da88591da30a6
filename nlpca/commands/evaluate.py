"""Add results, figures and a report to a run's or a sweep's folder."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

import matplotlib.pyplot as plt
from omegaconf import OmegaConf
from torch.utils.tensorboard import SummaryWriter

from nlpca import __version__
from nlpca.errors import InputError
from nlpca.files import replacing, write_netcdf, write_text
from nlpca.grids.regridding import regridding_notices
from nlpca.options import check_choice, check_count, check_share
from nlpca.plot.map_style import MapStyle
from nlpca.report import data_text
from nlpca.report.document import Figure, Page, Section, Table
from nlpca.report.drawing import draw_figures
from nlpca.report.kinds import workflow_of
from nlpca.report.sweep import sweep_page
from nlpca.runs import board, folders
from nlpca.runs.config import EvaluateConfig, build, literal
from nlpca.runs.results import Results
from nlpca.runs.run import Run, flat
from nlpca.runs.user_network import imported
from nlpca.runs.wording import as_text, listing

_MAIN_FILES = {"fields": "data", "forecast_fields": "forecast", "hindcasts": "forecast"}


def evaluate(config: EvaluateConfig, folder: Path) -> None:
    """Evaluate the finished run, or compare the runs of the sweep, that `folder` holds."""
    check_choice("format", config.format, ("png", "pdf"))
    check_count("analogues.n", config.analogues.n, most=10**4)
    check_count("event_types", config.event_types, least=0, most=10**3)
    check_share("false_discovery_rate", config.false_discovery_rate)
    build(MapStyle, config.maps, "maps")
    for module in config.imports:  # never those in the run's own config, which may be a stranger's
        imported(module, "imports")
    if not os.access(folder, os.W_OK):
        raise InputError(
            f"{folder} is read-only, and the report is written there. Copy the folder, make the "
            "copy writable, and give it as run=DIR."
        )
    plt.switch_backend("agg")
    with folders.locked(folder):
        if (folder / folders.METRICS).exists():
            page = _evaluate_run(config, folder)
        else:
            page = sweep_page(folder)
            folders.clear_figures(folder)
            draw_figures(page, folder, config.format)
        page.write(folder / folders.REPORT)
    print(f"{page.summary()}\nThe report is {folder / folders.REPORT}")


def compute_results(run: Run, config: EvaluateConfig) -> Results:
    """All that results.nc will hold for `run`."""
    for group, main in _MAIN_FILES.items():
        if getattr(config, group) and not getattr(config, main).path:
            raise InputError(f"{group} needs the main field's file too, as {main}.path.")
    if config.check_range is not None:
        for model in run.fitted_models:
            model.check_range = config.check_range
    results = Results(run, config)
    if any(config.moved.values()):
        _ = results.all_raw  # which checks it, even if this kind of model does not read it
    with regridding_notices() as notices:
        workflow_of(run.metrics["kind"])(run).add_results(results)
    for notice in notices:
        results.notes.add(notice)
    return results


def report_page(results: Results) -> Page:
    """A run's whole report. Its figures are yet to be drawn."""
    run, workflow = results.run, workflow_of(results.run.metrics["kind"])(results.run)
    page = workflow.opening()
    page.answer.append(workflow.main_figure(results))
    page.answer.sort(key=lambda part: isinstance(part, Table))  # the figure before any table
    page.notes = results.notes
    paper = Section("How does it compare with the paper?", _beside_the_paper(results))
    page.sections = [*workflow.sections(results), paper]
    versions = dict.fromkeys([run.metrics["versions"]["nlpca"], __version__])
    software = f"The analysis used nlpca {listing(versions)}."
    methods = *data_text.methods(run), *workflow.methods(results), software
    page.methods = " ".join(methods)
    further = {"new observations": results.config.data, "forecast": results.config.forecast}
    page.facts = {name: x.path for name, x in further.items() if x.path} | data_text.facts(run)
    settings = {**asdict(run.config), "paper": run.config.paper.citation or None}
    page.settings = OmegaConf.to_yaml(literal(settings | {"evaluate": asdict(results.config)}))
    page.origin = data_text.origin(run.metrics)
    for figure in page.figures:
        figure.styled(results.config.maps)
    return page


def _evaluate_run(config: EvaluateConfig, folder: Path) -> Page:
    run = Run.read(folder, config.imports, config.moved)
    results = compute_results(run, config)
    write_netcdf(folder / folders.RESULTS, results.as_tree(earlier=folder / folders.RESULTS))
    write_text(folder / folders.EVALUATION, OmegaConf.to_yaml(literal(asdict(config))))
    if not results.lacks_source:  # or some could not be drawn again
        folders.clear_figures(folder)
    page = report_page(results)
    images = draw_figures(page, folder, config.format)
    if config.animations:
        animations = workflow_of(run.metrics["kind"])(run).animations(results)
        page.sections.append(Section("Animations", _animated(animations, results, folder)))
    logs = folder / folders.EVALUATION_LOGS
    shutil.rmtree(logs, ignore_errors=True)
    with SummaryWriter(str(logs)) as writer:
        board.log_figures(writer, images)
        board.log_embeddings(writer, results)
    return page


def _beside_the_paper(results: Results) -> Iterator[Table]:
    """The paper's values beside ours, which are metrics or single numbers among the results."""
    paper, ours, rows = results.run.config.paper, flat(results.run.metrics), []
    for label, key, value in paper.values:
        group, _, name = key.partition(".")
        if key not in ours and name in results.get(group, ()):
            ours[key] = results[group][name].item()
        if re.search(r"(fev|error|share_\w+)$", key):
            theirs, style = f"{100 * value:g}%", ".1%"
        else:
            theirs, style = f"{value:g}", "z.2f" if isinstance(value, float) else "g"
        rows.append({"": label, "the paper": theirs, "here": as_text(ours.get(key), style)})
    if rows:
        yield Table(f"Beside {paper.citation}.", rows)


def _animated(animations: Iterable[Figure], results: Results, folder: Path) -> Iterator[Figure]:
    for animation in animations:
        with results.notes.optional(f"the animation {animation.name}"):
            file = folders.claim_figure(folder, f"{animation.name}.gif")
            with replacing(file) as scratch:
                animation.styled(results.config.maps).draw().save(scratch, writer="pillow")
            animation.embed(file.read_bytes(), plt.gcf().get_figwidth(), "gif")
            plt.close()
        yield animation
