"""Nonlinear PCA and ISOMAP for climate fields, with a test of whether the structure is real."""

import lazy_loader

__version__ = "0.3.0"

# The names are listed in __init__.pyi and imported on first use, since torch takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
