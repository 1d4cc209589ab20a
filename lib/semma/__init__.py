"""Predict non-payment from raw extracts."""

import lazy_loader

__version__ = "0.2.0"

# __init__.pyi declares the public names. Each is imported on first use, so that the command line starts
# without pandas, numba or scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
