"""How sure is a curve? Refits to resamples of the blocks of time."""

import numpy as np

from nlpca.core.autoencoder.agreement import pairwise_nmsd
from nlpca.core.autoencoder.ensemble import Cohort, resample_blocks
from nlpca.core.autoencoder.modes import Manifold, principal_plane
from nlpca.core.autoencoder.selection import medoid
from nlpca.threads import one_thread
from nlpca.training.task import Stream, Task

BOOTSTRAP_NETWORKS = 5


@one_thread()
def refit_resamples(
    task: Task, *, width: int, penalty: float, n_resamples: int, seed: int
) -> tuple[list[Manifold], np.ndarray]:
    """The manifold refitted to each resample of the blocks, and its gain over PCA there.

    Each resample's network is the medoid of a few networks, so that a stray local minimum is not
    taken for sampling error.
    """
    shape = task.architecture
    keys = [task.key(Stream.RESAMPLES, seed, index) for index in range(n_resamples)]
    networks = None
    if width > shape.bottleneck:
        cohorts = [
            Cohort(task.key(Stream.BOOTSTRAP, seed, i), BOOTSTRAP_NETWORKS, width, penalty, key)
            for i, key in enumerate(keys)
        ]
        networks = task.train(cohorts, "bootstrap")

    manifolds, gains = [], []
    for index, key in enumerate(keys):
        repeats = resample_blocks(key, int(task.blocks.max()) + 1)
        counts = task.points.new_tensor(repeats[task.blocks])
        manifold = linear = principal_plane(task.points, shape.bottleneck, counts)
        error = linear_error = task.error(linear, counts)
        if networks is not None:
            own = networks[index * BOOTSTRAP_NETWORKS : (index + 1) * BOOTSTRAP_NETWORKS]
            centre = medoid(pairwise_nmsd(own, task.series))
            manifold, error = task.manifold_of(own, centre), float(own.whole_error[centre])
        manifolds.append(manifold)
        gains.append((linear_error - error) * task.share)
    return manifolds, np.array(gains)
