"""The model file: one NetCDF file of groups, with a format version and no code."""

import json
import os
import warnings
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import xarray as xr

import nlpca
from nlpca.errors import InputError
from nlpca.files import is_sealed, write_netcdf
from nlpca.groups import CODE, Groups, build, describe
from nlpca.models.migration import FIRST_SEALED_FORMAT, FORMAT_VERSION, migrate
from nlpca.parameters import OPTIONS_OF_USE, Parameters


class Stored(Parameters):
    """A model that `save` writes and `nlpca.load` reads back. Its dataclass fields are its options.

    Defining a subclass is enough for `load` to find it.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name.endswith("_"):
            self._keep_fit_with()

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
        description, tree = describe(self), xr.DataTree.from_dict(self.to_groups())
        description["options"] |= getattr(self, "_fitted_options", {})
        tree.attrs.update(nlpca_format=FORMAT_VERSION, nlpca_version=nlpca.__version__)
        tree.attrs["model"] = json.dumps(description, default=str)
        write_netcdf(path, tree, sealed=True)

    def _keep_fit_with(self, **changed: Any) -> None:
        """Take the options, with any that are `changed`, as those of the present fit.

        A list or a model among them can change later, unseen. So `save` writes this copy.
        """
        vars(self).update(changed, _fitted_options={})
        with suppress(Exception):  # a model that cannot be saved can still be fitted
            options = describe(self)["options"]
            self._fitted_options = {k: x for k, x in options.items() if k not in OPTIONS_OF_USE}


def load(path: str | os.PathLike[str], *, network: Callable[..., Any] | None = None) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    No code from the file is run, so it is safe to open a stranger's model, as a pickle is not.
    A file that does not match its checksum is refused.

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
        sealed = is_sealed(path)  # first, since HDF5 can loop for ever on a damaged file
        with xr.open_dataset(path, engine="netcdf4", decode_cf=False) as root:
            attrs = root.attrs
        if "nlpca_format" not in attrs:
            raise InputError(f"{path} is not an nlpca model. For data, use nlpca.open_field.")
        if attrs["nlpca_format"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {attrs['nlpca_format']}, but nlpca {nlpca.__version__} "
                f"reads up to format {FORMAT_VERSION}. Upgrade nlpca."
            )
        if attrs["nlpca_format"] >= FIRST_SEALED_FORMAT and not sealed:
            raise ValueError("The file has lost its checksum.")
        description, groups = json.loads(attrs["model"]), read_groups(path)
        migrate(description, groups, attrs["nlpca_format"])
        if network is not None and f'"{CODE}":' not in attrs["model"]:
            raise InputError(f"The model in {path} has no network of your own. Omit network=.")
        model = build(description, network)
        model.restore(groups)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, edited, cut short or not an nlpca model. Copy it again, or refit."
        ) from error
    return model


def read_groups(path: Path) -> Groups:
    """Every group of a file of our own, in memory."""
    with warnings.catch_warnings():  # that dates such as year 1 stay cftime's
        warnings.filterwarnings("ignore", "Unable to decode time axis into full numpy")
        with xr.open_datatree(path, engine="netcdf4", decode_timedelta=False) as tree:
            return {x.path[1:]: x.to_dataset(inherit=False).load() for x in tree.descendants}
