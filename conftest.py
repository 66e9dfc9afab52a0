"""Settings for the tests and the docstring examples."""

import os

# The matrices are small, so BLAS threads only compete with the test workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "Agg"
