"""Earlier releases linked samples however near in time, and their models and runs still do."""

from pathlib import Path

import pytest
from omegaconf import OmegaConf
from sklearn.base import clone

from nlpca.runs import migration
from nlpca.runs.run import Run

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_keeps_its_plain_graph(version):
    run = Run.read(STORED / f"format_{version}" / "isomap")
    assert run.config.model["min_separation"] == 0
    for model in (run.model, run.classifier.embedding_):
        assert model.min_separation_ == clone(model).min_separation == 0
    assert clone(run.classifier).embedding.min_separation == 0


def test_a_stored_forecast_run_keeps_the_plain_graph_in_every_variant():
    folder = STORED / "format_2" / "forecast"
    options = OmegaConf.to_container(OmegaConf.load(folder / "config.yaml"))
    options["model"]["embedding"] = {"name": "isomap"}
    options["variants"] = {name: {"embedding": {"name": name}} for name in ("eof", "isomap")}
    updated = migration.updated_options(options, 2, folder)
    models = updated["model"], *updated["variants"].values()
    assert [model["embedding"].get("min_separation") for model in models] == [0, None, 0]
