"""Choosing fallback fonts for text, such as class names, that Matplotlib's own font cannot show."""

import logging
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from coilbench.picture import Array

_DEFAULT_FAMILY = "DejaVu Sans"
"""This font comes with Matplotlib, and covers Latin, Greek, Cyrillic, Arabic and Hebrew."""

log = logging.getLogger(__name__)


class FontChoice(NamedTuple):
    """The fonts in which to draw some text.

    families : in order of preference; Matplotlib takes each character from the first that has it
    is_complete : whether they cover all the characters
    is_truetype : whether all of them have TrueType outlines, as opposed to PostScript (CFF) ones
    """

    families: list[str]
    is_complete: bool
    is_truetype: bool


class _Font(NamedTuple):
    path: str
    family: str
    is_regular: bool
    is_truetype: bool
    code_points: Array


def choose_fonts(text: str) -> FontChoice:
    """Return the default font, followed by installed ones for the other characters of `text`.

    If no installed font has some character, a warning says what to install.
    """
    default = font_manager.get_font(font_manager.findfont(_DEFAULT_FAMILY))
    visible = (ord(each) for each in text if not unicodedata.category(each).startswith("C"))
    return _cover(frozenset(code for code in visible if not default.get_char_index(code)))


@contextmanager
def no_glyph_warnings() -> Iterator[None]:
    """Silence Matplotlib's warning for each missing glyph. `choose_fonts` gives a better one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield


@cache
def _cover(code_points: frozenset[int]) -> FontChoice:
    """Cover the characters greedily, each time with the font that has most of those left."""
    chosen, missing = [], np.array(sorted(code_points))
    while missing.size:
        counts = [np.isin(missing, font.code_points).sum() for font in _installed_fonts()]
        if not any(counts):
            break
        chosen.append(best := _installed_fonts()[np.argmax(counts)])
        _register(best.path)
        missing = np.setdiff1d(missing, best.code_points)
    for character in map(chr, missing):
        script = unicodedata.name(character, "?").split()[0] if character.isalpha() else "special"
        _warn_missing_script(script)
    families = [_DEFAULT_FAMILY, *(font.family for font in chosen)]
    return FontChoice(families, not missing.size, all(font.is_truetype for font in chosen))


@cache
def _installed_fonts() -> list[_Font]:
    """The usable system fonts, with regular, TrueType and sans-serif ones first.

    They are read from disk, as Matplotlib's cached list lacks any font installed since it was made.
    """
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):  # a file that FreeType cannot read
            face = FT2Font(path)
            maxp = face.get_sfnt_table("maxp")  # its version is 1.0 for TrueType, and 0.5 for CFF
            # Colour emoji cannot be scaled, and a last-resort font has a box for every character.
            if maxp and face.scalable and "lastresort" not in face.postscript_name.lower():
                is_regular, is_truetype = face.style_name == "Regular", maxp["version"] == (1, 0)
                code_points = np.fromiter(face.get_charmap(), np.int32)
                fonts.append(_Font(path, face.family_name, is_regular, is_truetype, code_points))
    return sorted(
        fonts, key=lambda f: (not f.is_regular, not f.is_truetype, "Sans" not in f.family)
    )


@cache
def _register(path: str) -> None:
    """Make a font known to Matplotlib, once."""
    font_manager.fontManager.addfont(path)


@cache
def _warn_missing_script(script: str) -> None:
    """Warn once for each script."""
    log.warning(
        "No installed font has the %s characters in your names, so drawings, and plots in PDF or "
        "PNG, show boxes in their place. Install a font that has them, and run the command again. "
        "On Debian and Ubuntu, the packages are fonts-wqy-microhei for Chinese, Japanese and "
        "Korean, fonts-noto-core for other scripts, and fonts-symbola for emoji.",
        script,
    )
