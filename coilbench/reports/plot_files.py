"""Plots as files, and as pictures inside a page."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from coilbench.files import SIGNATURE, atomic

PLAIN_TEXT: Any = {"text.parse_math": False}
"""For `rc_context` around the making of a plot: a `$` in a name is not mathematics."""

_METADATA: dict[str, Any] = {
    ".pdf": {"Creator": SIGNATURE, "CreationDate": None},
    ".svg": {"Creator": SIGNATURE, "Date": None},
    ".png": {"Software": SIGNATURE},
}
SUFFIXES = tuple(_METADATA)

# Publishers refuse Type 3 fonts. With a fixed salt, the same plot is the same file.
_FOR_PRINT: Any = {**PLAIN_TEXT, "pdf.fonttype": 42, "svg.hashsalt": SIGNATURE}


def save_plot(figure: Figure, path: Path) -> None:
    """In the format of its suffix."""
    suffix = path.suffix.lower()
    with matplotlib.rc_context(_FOR_PRINT), atomic(path) as file:
        figure.savefig(file, format=suffix[1:], dpi=100, metadata=_METADATA[suffix])


def inline_svg(figure: Figure) -> str:
    """In base64."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context(PLAIN_TEXT | {"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure.savefig(buffer, format="svg")
    return base64.b64encode(buffer.getvalue()).decode()
