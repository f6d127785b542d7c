"""An experiment runner for appearance-based object recognition."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coilbench.evaluation.recogniser import Recogniser


def load(
    run: str | os.PathLike[str],
    config_dirs: Sequence[str | os.PathLike[str]] = (),
    n_jobs: int | None = None,
) -> Recogniser:
    """Open the model of a finished run.

    `config_dirs` holds your own components, where the run used any.
    """
    # Imported late, so that `coilbench --help` loads no numerical library.
    from pathlib import Path

    from coilbench.evaluation.recogniser import Recogniser
    from coilbench.runner.catalogue import Catalogue

    return Recogniser.open(Path(run), Catalogue([Path(d) for d in config_dirs]), n_jobs)
