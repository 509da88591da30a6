"""What goes to TensorBoard."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins import projector
from torch.utils.tensorboard import SummaryWriter

from nlpca.runs.config import TrainConfig
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics, flat
from nlpca.times.axis import TimeAxis
from nlpca.times.pairing import labels_at


def scalar_log(writer: SummaryWriter, model: str) -> Callable[[str, float, int], None]:
    """A `Monitor.log` that files one model's curves under its name."""
    return lambda tag, value, step: writer.add_scalar(f"{model} {tag}", value, step)


def log_hparams(writer: SummaryWriter, config: TrainConfig, headline: Metrics) -> None:
    """The run's row in the table that sets runs' options beside their results."""
    options = asdict(config)
    settings = flat({key: options[key] for key in ("data", "model", "classification")})
    writer.add_hparams(
        {key: x if isinstance(x, int | float | str) else str(x) for key, x in settings.items()},
        {f"result/{name}": float(value) for name, value in headline.items() if value is not None},
        run_name=".",
    )


def log_figures(writer: SummaryWriter, images: dict[str, bytes]) -> None:
    """PNGs as they are: `add_image` would want their pixels, and compress them again."""
    for name, png in images.items():
        value = Summary.Value(tag=f"figures/{name}", image=Summary.Image(encoded_image_string=png))
        writer._get_file_writer().add_summary(Summary(value=[value]))


def log_embeddings(writer: SummaryWriter, results: Results) -> None:
    """Scores for the projector, which can colour them by phase."""
    config, logs = projector.ProjectorConfig(), Path(writer.log_dir)
    for name in sorted(results.keys() & {"scores", "pcs"}):
        scores = results[name]
        points = scores.reset_coords(drop=True).stack(point=scores.dims[:-1]).dropna("point")
        labels = points.indexes["point"].to_frame(index=False)
        labels["source"] = scores.attrs.get("source", "data")
        if "phase" in results:
            with results.notes.optional(f"the phases of the {name} in TensorBoard's projector"):
                labels["phase"] = labels_at(results["phase"], TimeAxis.of(points)).values
        # `add_embedding` would open its file anew for each sample.
        tensors, metadata = (f"00000/{name}/{part}.tsv" for part in ("tensors", "metadata"))
        (logs / tensors).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(logs / tensors, points.values.T, "%.9g", "\t")
        labels.astype(str).to_csv(logs / metadata, sep="\t", index=False)
        config.embeddings.add(tensor_name=name, tensor_path=tensors, metadata_path=metadata)
    projector.visualize_embeddings(str(logs), config)


def log_curves(writer: SummaryWriter, tag: str, values: Any, step: str) -> None:
    """One curve along `step` for each value of the other axes."""
    others = [dim for dim in values.dims if dim != step and values.sizes[dim] > 1]
    for row in values.rename("value").to_dataframe().reset_index().to_dict("records"):
        if np.isfinite(row["value"]):
            which = "".join(f"/{dim} {row[dim]}" for dim in others)
            writer.add_scalar(tag + which, row["value"], row[step])
