# Type checkers do not look into an installed module that is a single file, so this stands in for behaviorbench.py.
import os
from typing import Any

import datasets

from behaviorkit.api import *  # noqa: F403

class BehaviorBench(datasets.ArrowBasedBuilder):
    def __init__(
        self,
        *,
        config_name: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        revision: str | None = None,
        **options: Any,
    ) -> None: ...
