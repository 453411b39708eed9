"""Studies and benchmarks. Run one from the repository's root with `python -m evals.NAME --help`."""

import os

from curatedecide.backend.hub import HUB_TIMEOUT_VARIABLES, MAX_HUB_TIMEOUT_SECONDS

# The peers and servers that these start read the variables themselves, and fail on a larger value.
for _name in HUB_TIMEOUT_VARIABLES:
    if int(os.environ.get(_name) or 0) > MAX_HUB_TIMEOUT_SECONDS:
        os.environ[_name] = str(MAX_HUB_TIMEOUT_SECONDS)
