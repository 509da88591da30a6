"""The model file: one NetCDF file of groups, with a format version and no code."""

import json
import os
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

import nlpca
from nlpca.errors import InputError
from nlpca.files import write_netcdf
from nlpca.groups import CODE, Groups, build, to_json
from nlpca.models.migration import FORMAT_VERSION, migrate
from nlpca.parameters import Parameters


class Stored(Parameters):
    """A model that `save` writes and `nlpca.load` reads back. Its dataclass fields are its options.

    Defining a subclass is enough for `load` to find it.
    """

    @abstractmethod
    def to_groups(self) -> Groups:
        """What fitting found, as the groups of the model file that `save` writes.

        Returns
        -------
        dict of xarray.Dataset
            By the name of the group. The options are not among them.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF(n_modes=2).fit(nlpca.lorenz63())
        >>> "scores" in model.to_groups()
        True
        """

    @abstractmethod
    def restore(self, groups: Groups) -> None:
        """Become fitted, from the groups of a model with the same options. `load` calls this.

        Parameters
        ----------
        groups : dict of xarray.Dataset
            The result of `to_groups`.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF(n_modes=2)
        >>> model.restore(nlpca.EOF(n_modes=2).fit(nlpca.lorenz63()).to_groups())
        >>> model.scores().shape
        (600, 2)
        """

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one NetCDF file, which `nlpca.load` reads.

        Parameters
        ----------
        path : str or path
            A file that is there already is replaced, but only once the new one is whole.

        Examples
        --------
        >>> import tempfile, nlpca
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     nlpca.EOF(n_modes=2).fit(nlpca.lorenz63()).save(f"{folder}/model.nc")
        ...     nlpca.load(f"{folder}/model.nc").n_modes
        2
        """
        attrs = {
            "nlpca_format": FORMAT_VERSION,
            "nlpca_version": nlpca.__version__,
            "model": to_json(self),
        }
        tree = xr.DataTree.from_dict(self.to_groups())
        tree.attrs.update(attrs)
        write_netcdf(path, tree)


def load(path: str | os.PathLike[str], *, network: Callable[..., Any] | None = None) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    No code from the file is run, so it is safe to open a stranger's model, as a pickle is not.

    Parameters
    ----------
    path : str or path
        The model file.
    network : callable, optional
        The function that the model got as `NLPCA(network=...)`. The file holds only its weights.

    Returns
    -------
    model
        Fitted. If its class is your own, import the module that defines it first.

    Examples
    --------
    >>> import tempfile, nlpca
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nlpca.EOF(n_modes=2).fit(nlpca.lorenz63()).save(f"{folder}/model.nc")
    ...     nlpca.load(f"{folder}/model.nc").scores().sizes["mode"]
    2
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with any_dates(), xr.open_datatree(path, engine="netcdf4", decode_timedelta=False) as tree:
            attrs = tree.attrs
            if "nlpca_format" not in attrs:
                raise InputError(f"{path} is not an nlpca model. For data, use nlpca.open_field.")
            if attrs["nlpca_format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {attrs['nlpca_format']}, but nlpca {nlpca.__version__} "
                    f"reads up to format {FORMAT_VERSION}. Upgrade nlpca."
                )
            groups = {
                node.path[1:]: node.to_dataset(inherit=False).load() for node in tree.descendants
            }
        description = json.loads(attrs["model"])
        migrate(description, groups, attrs["nlpca_format"])
        if network is not None and f'"{CODE}":' not in attrs["model"]:
            raise InputError(f"The model in {path} has no network of your own. Omit network=.")
        model = build(description, network)
        model.restore(groups)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, cut short or not an nlpca model. Copy it again, or refit."
        ) from error
    return model


@contextmanager
def any_dates() -> Iterator[None]:
    """Read a file of our own without xarray's warning that dates such as year 1 stay cftime's."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unable to decode time axis into full numpy")
        yield
