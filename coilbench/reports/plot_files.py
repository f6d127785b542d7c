"""Plots as files, and as pictures inside a page."""

import base64
import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from coilbench.io.files import SIGNATURE, atomic
from coilbench.reports.fonts import FontChoice, fonts_for, no_glyph_warnings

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
_VIEWERS_FONTS: Any = {"svg.fonttype": "none"}
"""An SVG then holds text and not outlines, and its viewer finds the fonts."""


def save_plot(figure: Figure, path: Path) -> None:
    """Write the figure in the format of the path's suffix, with the fonts that its text needs."""
    suffix = path.suffix.lower()
    with matplotlib.rc_context(_FOR_PRINT), no_glyph_warnings(), atomic(path) as file:
        fonts = _set_fonts(figure)
        if not fonts.is_complete:
            matplotlib.rcParams.update(_VIEWERS_FONTS)
        if not fonts.is_truetype:  # embedded as Type 42, such a font would make an invalid PDF
            matplotlib.rcParams["pdf.fonttype"] = 3
        figure.savefig(file, format=suffix[1:], dpi=100, metadata=_METADATA[suffix])


def _set_fonts(figure: Figure) -> FontChoice:
    """Add fallback fonts to the figure's text, if the default font lacks any of its characters."""
    texts = figure.findobj(Text)
    for axes in figure.axes:  # tick labels get their text only when they are asked for
        texts += [*axes.get_xticklabels(), *axes.get_yticklabels()]
    fonts = fonts_for("".join(text.get_text() for text in texts))
    if len(fonts.families) > 1:
        for text in texts:
            text.set_fontfamily(fonts.families)
    return fonts


def inline_svg(figure: Figure) -> str:
    """In base64."""
    buffer = io.BytesIO()
    with no_glyph_warnings(), matplotlib.rc_context(PLAIN_TEXT | _VIEWERS_FONTS):
        figure.savefig(buffer, format="svg")
    return base64.b64encode(buffer.getvalue()).decode()
