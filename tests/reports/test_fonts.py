"""Names in other scripts than Latin stay readable in plots and drawings."""

import itertools
import warnings
from pathlib import Path

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.t2CharStringPen import T2CharStringPen
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image

from coilbench.picture import Detection, Picture
from coilbench.reports import draw, fonts, labels
from coilbench.reports.plot_files import SUFFIXES, save_plot

NAMES = ["螺丝", "螺母"]


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Hides all system fonts. Returns a function that adds one, with a distinct bar per glyph."""
    paths = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])

    def forget():
        for cached in (fonts._cover, fonts._installed_fonts, fonts._warn_missing_script):
            cached.cache_clear()
        labels._letters.cache_clear()

    def add(family, characters, truetype=True):
        names = [".notdef", *(f"uni{ord(each):04X}" for each in characters)]
        builder, glyphs = FontBuilder(1000, isTTF=truetype), {}
        builder.setupGlyphOrder(names)
        builder.setupCharacterMap(dict(zip(map(ord, characters), names[1:], strict=True)))
        for number, name in enumerate(names, 1):
            pen = TTGlyphPen(None) if truetype else T2CharStringPen(1000, None)
            pen.moveTo((0, 0))
            for corner in [(0, 200 * number), (800, 200 * number), (800, 0)]:
                pen.lineTo(corner)
            pen.closePath()
            glyphs[name] = pen.glyph() if truetype else pen.getCharString()
        if truetype:
            builder.setupGlyf(glyphs)
        else:
            builder.setupCFF(family, {}, glyphs, {})
        builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
        builder.setupHorizontalHeader(ascent=800, descent=-200)
        builder.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family})
        builder.setupOS2()
        builder.setupPost()
        paths.append(str(tmp_path / f"{family}.{'ttf' if truetype else 'otf'}"))
        builder.save(paths[-1])
        forget()

    forget()
    yield add
    forget()


def plotted(name, suffix):
    figure = Figure(figsize=(2, 1), layout="constrained")
    figure.subplots().bar([name], [1])
    with warnings.catch_warnings(action="error", category=UserWarning):
        save_plot(figure, Path(f"plot{suffix}"))
    return Path(f"plot{suffix}").read_bytes()


def drawn(name):
    return draw.draw_detections(Picture(np.zeros((30, 120), np.uint8)), [Detection(name)]).tobytes()


def test_each_character_comes_from_an_installed_font_that_has_it(install, caplog):
    install("Chinese", "螺丝母")
    install("Thai", "สก")
    install("LastResort", "螺丝母สก")
    assert fonts.choose_fonts("bolt винт\n").families == ["DejaVu Sans"]
    assert fonts.choose_fonts("螺丝 สก 母").families == ["DejaVu Sans", "Chinese", "Thai"]
    for first, second in itertools.pairwise([*NAMES, "螺ส", "螺ก"]):
        assert plotted(first, ".png") != plotted(second, ".png")
        assert drawn(first) != drawn(second)
    assert b"#Chinese-" in plotted(NAMES[0], ".svg")
    assert not caplog.text


def test_a_pdf_has_type_3_fonts_only_if_no_truetype_font_will_do(install):
    install("Cff", "螺丝", truetype=False)
    pdf = plotted(NAMES[0], ".pdf")
    assert b"+Cff" in pdf and b"/CIDFontType2" not in pdf
    install("TrueType", "螺丝")
    pdf = plotted(NAMES[0], ".pdf")
    assert b"+TrueType" in pdf and b"/Type3" not in pdf


def test_without_a_font_one_warning_says_what_to_install_and_an_svg_keeps_the_text(install, caplog):
    files = {suffix: plotted(NAMES[0], suffix) for suffix in SUFFIXES}
    drawn(NAMES[1])
    assert f">{NAMES[0]}</text>" in files[".svg"].decode()
    (message,) = caplog.messages
    assert "CJK" in message and "fonts-wqy-microhei" in message


def test_a_name_that_is_not_one_line_of_unicode_is_drawn():
    assert drawn("caf\udce9\nau lait") == drawn("caf? au lait") != drawn("tea")


def test_predict_draws_chinese_class_names(cli, install, class_folders):
    install("Chinese", "螺丝母")
    photos = class_folders("photos", [0, 9], NAMES)
    run = cli.run("dataset=folder", f"dataset.train={photos}", "model=nearest")
    assert "font" not in cli.ok("predict", run.folder, photos, "--draw", "marked").err
    first, second = (Image.open(f"marked/{name}/0.png").crop((0, 0, 28, 14)) for name in NAMES)
    assert first.tobytes() != second.tobytes()
