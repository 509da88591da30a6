"""Compare records from files. Each is a job of its own, which leaves its row in the folder."""

import gc
import shutil
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path

import xarray as xr
from omegaconf import OmegaConf

from nlpca.errors import InputError
from nlpca.files import write_netcdf, write_text
from nlpca.grids.regridding import with_margin
from nlpca.models.nlpca.model import NLPCA
from nlpca.options import check_choice
from nlpca.preprocess.preparation import Preparation
from nlpca.reading.field_files import open_field
from nlpca.runs import folders
from nlpca.runs.comparison_config import RECORD_OPTIONS, CompareConfig
from nlpca.runs.comparison_records import listed_records
from nlpca.runs.config import build, literal
from nlpca.runs.fingerprint import digest, fingerprint
from nlpca.runs.inputs import named_as_typed
from nlpca.validation.comparison import Comparison, Reference

_ROWS = "nlpca_rows"  # deleted in the end, so not a name that users' folders have
_LOST = "Its job did not finish. It may lack time or memory."
# No one series could be regressed out of every record.
_STEPS = [each.name for each in fields(Preparation) if not each.name.startswith("regress_out")]

# Runs `Jobs.run` once for each record's number, wherever it likes.
Launcher = Callable[["Jobs"], None]


class Jobs:
    """The records of one comparison. It pickles, so it can be sent to other nodes."""

    def __init__(self, config: CompareConfig, folder: Path) -> None:
        if unknown := sorted(set(config.data) - {"lat", "lon", *RECORD_OPTIONS, *_STEPS}):
            raise InputError(f"There is no option data.{unknown[0]}. See --help.")
        check_choice("format", config.format, ("png", "pdf"))
        check_choice("model.name", config.model.get("name"), ["nlpca"])
        self.config = replace(config, records=listed_records(config.records, config.data))
        self.rows = folder.absolute() / _ROWS
        options = {key: value for key, value in config.model.items() if key != "name"}
        model = build(NLPCA, options, "model")
        with named_as_typed(_STEPS, "data"):
            self.comparison = Comparison(
                prepare=Preparation(**{name: config.data[name] for name in _STEPS}),
                model=model,
                n_exchanges=config.n_exchanges,
                level=config.level,
                seed=config.seed,
            )

    def __len__(self) -> int:
        return len(self.config.records)

    def fit_reference(self) -> None:
        """Find what every job starts from."""
        try:
            self.reference = Reference(self._open(0), self.comparison)
        except InputError as error:
            raise InputError(f"The reference, the first record, is unusable. {error}") from error

    def run(self, number: int) -> None:
        """Write one record's row or, whatever goes wrong with it, the cause."""
        progress = f"[{number + 1}/{len(self)}] {self.config.records[number]['name']}"
        try:
            raw = self._open(number)
            row = self.reference.measure(raw) if number else self.reference.own_row
            row.attrs["checksum"] = digest(fingerprint(raw))
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else repr(error)
            row, progress = xr.Dataset(attrs={"failure": cause}), f"{progress} failed."
        write_netcdf(self.rows / f"{number}.nc", row)
        print(progress, flush=True)
        gc.collect(1)  # the fit's reference cycles hold this record's field

    def run_in_turn(self) -> None:
        """The plain launcher, which holds one record in memory at a time."""
        for number in range(len(self)):
            self.run(number)

    def outcomes(self) -> tuple[dict[str, xr.Dataset], dict[str, str]]:
        """By name: the rows that were written, and why each other record has none."""
        rows, lost = {}, xr.Dataset(attrs={"failure": _LOST})
        for number, record in enumerate(self.config.records):
            path = self.rows / f"{number}.nc"
            rows[record["name"]] = xr.load_dataset(path) if path.exists() else lost
        failures = {name: row.attrs["failure"] for name, row in rows.items() if not row}
        return {name: row for name, row in rows.items() if row}, failures

    def _open(self, number: int) -> xr.DataArray:
        data, record = self.config.data, self.config.records[number]
        options = {name: record.get(name, data[name]) for name in RECORD_OPTIONS}
        lat, lon = with_margin(data["lat"], data["lon"]) if number else (data["lat"], data["lon"])
        return open_field(record["path"], lat=lat, lon=lon, **options)


def compare_files(
    config: CompareConfig, folder: Path, launch: Launcher = Jobs.run_in_turn
) -> xr.Dataset:
    """Compare the records, and write the table, the results and the report into `folder`."""
    from nlpca.report.comparison import write_report

    jobs = Jobs(config, folder)
    with folders.locked(folder):
        if (folder / folders.METRICS).exists():
            raise InputError(f"{folder} holds a trained run. Choose another hydra.run.dir.")
        written = (folders.COMPARISON, folders.CONFIG, folders.RESULTS, folders.REPORT)
        folders.files_to_replace(folder, written, config.overwrite)
        shutil.rmtree(jobs.rows, ignore_errors=True)  # a killed command left it
        try:
            jobs.fit_reference()
            launch(jobs)
            rows, failures = jobs.outcomes()
        finally:
            shutil.rmtree(jobs.rows, ignore_errors=True)
        models = {record["name"]: record["model"] for record in jobs.config.records}
        if (first := next(iter(models))) in failures:
            raise InputError(f"The reference, {first}, has no result. {failures[first]}")
        checksums = {name: row.attrs["checksum"] for name, row in rows.items()}
        settings = OmegaConf.to_yaml(literal(asdict(jobs.config) | {"checksums": checksums}))
        folders.clear_evaluation(folder)
        write_text(folder / folders.CONFIG, settings)
        write_netcdf(folder / folders.RESULTS, result := jobs.reference.gathered(rows, models))
        write_report(result, failures, jobs.reference.samples.times, jobs.config, settings, folder)
    return result
