"""Add results, figures and a report to a run's or a sweep's folder."""

import os
import shutil
from dataclasses import asdict
from pathlib import Path

import matplotlib.pyplot as plt
from omegaconf import OmegaConf
from torch.utils.tensorboard import SummaryWriter

from nlpca import __version__
from nlpca.errors import InputError
from nlpca.files import write_netcdf, write_text
from nlpca.grids.regridding import regridding_notices
from nlpca.options import check_choice, check_count, check_share
from nlpca.plot.cartography.map_style import MapStyle
from nlpca.report import data_text, paper
from nlpca.report.document import Page, Section, Table
from nlpca.report.drawing import draw_figures
from nlpca.report.kinds import workflow_of
from nlpca.report.sweep import sweep_page
from nlpca.runs import board, folders
from nlpca.runs.config import EvaluateConfig, build, literal
from nlpca.runs.results import Results
from nlpca.runs.run import Run
from nlpca.runs.user_network import imported
from nlpca.runs.wording import listing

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
    results, workflow = Results(run, config), workflow_of(run.metrics["kind"])(run)
    if any(config.moved.values()):
        _ = results.all_raw  # which checks it, even if this kind of model does not read it
    with regridding_notices() as notices:
        workflow.add_results(results)
        results.serve(workflow.from_field)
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
    page.sections = [*workflow.sections(results), paper.section(results)]
    if results.config.animations:
        page.sections.append(Section("Animations", workflow.animations(results)))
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
    logs = folder / folders.EVALUATION_LOGS
    shutil.rmtree(logs, ignore_errors=True)
    with SummaryWriter(str(logs)) as writer:
        board.log_figures(writer, images)
        board.log_embeddings(writer, results)
    return page
