import pickle
from functools import cache
from html.parser import HTMLParser

import pytest
import xarray as xr
from hydra import compose, initialize_config_dir
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from matplotlib.backends.backend_agg import FigureCanvasAgg

import nlpca
from nlpca.cli import CONFIGS
from nlpca.commands.evaluate import compute_results, evaluate
from nlpca.commands.train import train
from nlpca.report.document import Figure
from nlpca.runs.comparison_config import CompareConfig
from nlpca.runs.config import EvaluateConfig, TrainConfig, typed

SCHEMAS = {"train": TrainConfig, "evaluate": EvaluateConfig, "compare": CompareConfig}
GROUPS = {"data", "model", "experiment"}


@pytest.fixture(scope="session")
def configure():
    """The typed config that a command's arguments give.

    These are the two steps of Hydra's `compose`. The slow one is taken once for each set of files.
    """
    parser = OverridesParser.create()

    @cache
    def composed(command, files):
        with initialize_config_dir(str(CONFIGS), version_base="1.3"):
            return pickle.dumps(compose(command, list(files)))  # copies faster than `deepcopy`

    def configure(*arguments, command="train"):
        files = tuple(each for each in arguments if each.partition("=")[0] in GROUPS)
        values = parser.parse_overrides([each for each in arguments if each not in files])
        options = pickle.loads(composed(command, files))
        ConfigLoaderImpl._apply_overrides_to_config(values, options)
        return typed(options, SCHEMAS[command])

    return configure


@pytest.fixture(scope="session")
def quick():
    """Arguments for an NLPCA run of a second or so."""
    return [
        *("model.hidden=[1,3]", "model.n_members=16", "model.n_surrogates=19"),
        *("uncertainty.n_resamples=10", "uncertainty.n_folds=2"),
    ]


@pytest.fixture(scope="session")
def sst():
    return (
        nlpca.simulated_pacific(years=(1971, 2005))[:, 1::2, ::3]
        .drop_attrs(deep=False)
        .assign_attrs(units="degC")
    )


@pytest.fixture(scope="session")
def sst_file(sst, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "sst.nc"
    sst.to_netcdf(path)
    return path


@pytest.fixture
def fit(configure, tmp_path):
    """Train two EOFs of a field, through its file field.nc, into the folder run."""

    def fit(field, *arguments):
        field.to_netcdf(path := tmp_path / "field.nc")
        options = configure("model=eof", "model.n_modes=2", f"data.path={path}", *arguments)
        return train(options, tmp_path / "run")

    return fit


@pytest.fixture(scope="session")
def nlpca_run(configure, quick, sst_file, tmp_path_factory):
    """The folder of a curved NLPCA run. Tests may evaluate it, but not train into it."""
    folder = tmp_path_factory.mktemp("nlpca")
    train(configure(f"data.path={sst_file}", "data.time=[1975,2000]", *quick), folder)
    return folder


@pytest.fixture(scope="session")
def results_of(configure):
    """A run's results under these arguments of evaluate. Nothing is drawn or written."""
    return lambda run, *arguments: compute_results(run, configure(*arguments, command="evaluate"))


@pytest.fixture(scope="session")
def evaluated(configure):
    """Evaluate a folder whole, and read its results and its report."""

    def evaluated(folder, *arguments):
        evaluate(configure(*arguments, command="evaluate"), folder)
        return xr.load_datatree(folder / "results.nc", decode_timedelta=False), Report(folder)

    return evaluated


@pytest.fixture
def blank_images(monkeypatch):
    """Figures are built and saved, but not laid out or painted, which is most of their cost."""

    def leave_blank(canvas):
        canvas.renderer = canvas.get_renderer()

    monkeypatch.setattr(FigureCanvasAgg, "draw", leave_blank)


class Report(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="session")
def words():
    """All the text of a page in the order of reading, without drawing its figures."""

    def words(page):
        def of(parts):
            return [part.caption if isinstance(part, Figure) else str(part) for part in parts]

        shown = sorted(page.sections, key=lambda section: section.folded)
        sections = [text for x in shown if x.parts for text in (x.title, *of(x.parts))]
        opening = [page.subject, page.question, *of(page.answer), *page.cautions, *page.notes]
        return " ".join([*opening, *sections, page.methods])

    return words
