import pytest

from nlpca import InputError
from nlpca.commands.train import train
from nlpca.runs.run import Run

SMALL = (
    "data=lorenz",
    "model.hidden=4",
    "model.penalty=0",
    "model.n_members=6",
    "model.patience=9",
)
SURE = ("uncertainty.n_resamples=0", "uncertainty.n_folds=0")


def test_a_run_trains_and_opens_the_named_network(configure, results_of, tmp_path):
    named = ("model.network._target_=tests.own_networks.deep", "+model.network.activation=SiLU")
    trained = train(configure(*SMALL, *SURE, *named), tmp_path)
    run = Run.read(tmp_path, ["tests.own_networks"])
    assert "SiLU" in repr(run.model.to_torch())
    assert results_of(run)["scores"].equals(trained.model.scores())


@pytest.mark.parametrize(
    ("argument", "message"),
    [("model.network._target_=nowhere.make", "PYTHONPATH"), ("+model.network.depth=3", "_target_")],
)
def test_a_network_that_is_not_named_rightly(configure, tmp_path, argument, message):
    with pytest.raises(InputError, match=message):
        train(configure(*SMALL, argument), tmp_path)
