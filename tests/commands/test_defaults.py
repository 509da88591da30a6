"""Every command's defaults are the library's."""

import inspect
from dataclasses import asdict

import pytest

import nlpca
from nlpca.cli import CONFIGS
from nlpca.commands.compare import Jobs
from nlpca.groups import describe
from nlpca.plot.cartography.map_style import MapStyle
from nlpca.report.kinds import workflow_of
from nlpca.runs import inputs

KINDS = sorted({file.stem for file in (CONFIGS / "model").glob("*.yaml")} - {"own"})


def plain(value):
    """Without the differences that YAML cannot express: a tuple or a range is a list."""
    if hasattr(value, "get_params"):
        return type(value), {key: plain(x) for key, x in value.get_params(deep=False).items()}
    return list(map(plain, value)) if isinstance(value, list | tuple | range) else describe(value)


def assert_defaults(options, function, but=()):
    parameters = inspect.signature(function).parameters
    shared = [
        name
        for name in (options.keys() & parameters.keys()) - set(but)
        if parameters[name].default is not inspect.Parameter.empty
    ]
    assert shared
    given = {name: plain(options[name]) for name in shared}
    assert given == {name: plain(parameters[name].default) for name in shared}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_and_its_preparation(configure, kind):
    config, workflow = configure(f"model={kind}"), workflow_of(kind)
    made = workflow.make_model({k: x for k, x in config.model.items() if k != "name"}, "model")
    expected = workflow.estimator()
    assert plain(made) == plain(expected)
    # A model that takes its data as given gets the default preparation, as the commands read raw.
    assert inputs.preparation(config.data) == (expected.prepare or nlpca.Preparation())


def test_the_rest_of_train(configure):
    config = asdict(configure("data=file"))
    assert_defaults(config["data"], nlpca.open_field)
    assert_defaults(config["data"], nlpca.simulated_pacific)
    assert_defaults(config["data"], nlpca.fetch)
    assert_defaults({"region": config["data"]["nino_box"]}, nlpca.nino_index)
    assert_defaults(config["data"]["index"], nlpca.read_index)
    assert_defaults(config["uncertainty"], nlpca.bootstrap)
    assert_defaults(config["uncertainty"], nlpca.held_out_variance)
    assert_defaults(config["hindcast"], nlpca.hindcast)
    assert_defaults(config["classification"], nlpca.cross_validate)
    assert_defaults(config["classification"], nlpca.PhaseClassifier)
    assert_defaults(config["classification"]["ssvm"], nlpca.SSVM)


def test_evaluate(configure):
    config = asdict(configure(command="evaluate"))
    for group in ("data", "forecast", "regression"):
        assert_defaults(config[group], nlpca.open_field)
    assert_defaults(config | config["regression"], nlpca.regress)
    assert_defaults(config, nlpca.composites)
    assert_defaults(config["analogues"], nlpca.analogues)
    assert_defaults(config["maps"], MapStyle)


def test_compare(configure, tmp_path, monkeypatch):
    config = configure("records=[a.nc]", command="compare")
    assert_defaults(config.data, nlpca.open_field, but=("lat", "lon"))  # compare takes cut fields
    command = Jobs(config, tmp_path).comparison

    def stop(**options):
        raise LookupError(options)

    monkeypatch.setattr("nlpca.validation.comparison.Comparison", stop)
    with pytest.raises(LookupError) as stopped:
        nlpca.compare({"a": nlpca.lorenz63()})
    for name, expected in stopped.value.args[0].items():
        assert plain(getattr(command, name)) == plain(expected), name
