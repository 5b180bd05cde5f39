"""One BLAS thread a process.

The matrices are small, so more threads only wait for each other. How a sum is split among them also changes its last
digits, and a result must not depend on who computed it. Dask starts its workers with one thread too.
"""

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
