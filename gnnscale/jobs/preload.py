"""What a sweep's fork server loads once for all its runs.

Not the kernels: loading a parallel one starts Numba's thread pool, which a fork cannot inherit.
"""

import importlib

from numba.core.registry import cpu_target

for module in ("gnnscale.jobs.entry", "gnnscale.jobs.worker"):
    importlib.import_module(module)
cpu_target.target_context.refresh()  # most of the cost of loading the first kernel
