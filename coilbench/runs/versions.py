"""The version of the format of a run's folder."""

from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.io.files import read_json

FORMAT_VERSION = 5
"""What result.json and model.json state as `format_version`."""


def read_versioned(path: Path) -> dict[str, Any]:
    """Read a JSON file with a `format_version`, and refuse it if a later release wrote it."""
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{path} has no format_version, so coilbench did not write it.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this coilbench reads up to version "
            f"{FORMAT_VERSION}. Upgrade coilbench."
        )
    return content
