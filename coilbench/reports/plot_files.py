"""Saving a Matplotlib figure to a file, or encoding it for an HTML page."""

import base64
import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from coilbench.io.files import SIGNATURE, atomic_write
from coilbench.reports.fonts import FontChoice, choose_fonts, no_glyph_warnings

PLAIN_TEXT: Any = {"text.parse_math": False}
"""Build every plot under `rc_context(PLAIN_TEXT)`, so that a `$` in a name is not read as maths."""

# The signature lets coilbench recognise its own plots. Leaving out the date keeps files identical.
_METADATA: dict[str, Any] = {
    ".pdf": {"Creator": SIGNATURE, "CreationDate": None},
    ".svg": {"Creator": SIGNATURE, "Date": None},
    ".png": {"Software": SIGNATURE},
}
SUFFIXES = tuple(_METADATA)

# Some publishers refuse Type 3 fonts, so a PDF embeds TrueType (Type 42). The fixed salt makes the
# ids in an SVG reproducible.
_FOR_PRINT: Any = {**PLAIN_TEXT, "pdf.fonttype": 42, "svg.hashsalt": SIGNATURE}
_SVG_TEXT_AS_TEXT: Any = {"svg.fonttype": "none"}
"""Stores an SVG's text as characters instead of outlines, so that its viewer supplies the fonts."""


def save_plot(figure: Figure, path: Path) -> None:
    """Save a figure with the fonts that its text needs. The path ends in one of `SUFFIXES`."""
    suffix = path.suffix.lower()
    with matplotlib.rc_context(_FOR_PRINT), no_glyph_warnings(), atomic_write(path) as file:
        fonts = _add_fallback_fonts(figure)
        if not fonts.is_complete:
            matplotlib.rcParams.update(_SVG_TEXT_AS_TEXT)
        if not fonts.is_truetype:  # embedded as Type 42, such a font would make an invalid PDF
            matplotlib.rcParams["pdf.fonttype"] = 3
        figure.savefig(file, format=suffix[1:], dpi=100, metadata=_METADATA[suffix])


def _add_fallback_fonts(figure: Figure) -> FontChoice:
    """Add fallback fonts to the figure's text, if the default font lacks any of its characters."""
    texts = figure.findobj(Text)
    for axes in figure.axes:  # tick labels get their text only when they are asked for
        texts += [*axes.get_xticklabels(), *axes.get_yticklabels()]
    fonts = choose_fonts("".join(text.get_text() for text in texts))
    if len(fonts.families) > 1:
        for text in texts:
            text.set_fontfamily(fonts.families)
    return fonts


def base64_svg(figure: Figure) -> str:
    """Return the figure as an SVG in base64, for a data: URL."""
    buffer = io.BytesIO()
    with no_glyph_warnings(), matplotlib.rc_context(PLAIN_TEXT | _SVG_TEXT_AS_TEXT):
        figure.savefig(buffer, format="svg")
    return base64.b64encode(buffer.getvalue()).decode()
