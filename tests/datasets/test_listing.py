from pathlib import Path

import pytest

from coilbench.checks.errors import UserError
from coilbench.datasets.own.listing import read_listing


def listed(content):
    Path("in").mkdir(exist_ok=True)
    Path("in/a é.png").touch()
    Path("in/b.png").touch()
    Path("list.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(s.image.path.as_posix(), s.label, s.angle) for s in read_listing(Path("list.csv"))]


@pytest.mark.parametrize(
    "text",
    [
        "image,label,angle\nin/a é.png,007,12.5\nin/b.png,NA,\n",
        "\ufeffimage,label,angle\r\nin/a é.png,007,12.5\r\nin/b.png,NA,",
        "image,label,angle\nin/a e\u0301.png,007,12.5\nin/b.png,NA,\n",
        "sep=;\nImage;Label;Angle\nin\\a é.png;007;12,5\nin\\b.png;NA;\n;;\n",
        'Parts\n\n"label"\t"note"\t"image"\t"angle"\n007\tx\tin/a é.png\t12.5°\nNA\t\tin/b.png\n',
        "image , label, angle,,\r in/a é.png , 007, 12.5,,\r\rin/b.png,NA\rin/b.png,NA\r",
    ],
)
def test_spreadsheet_forms_read_as_the_clean_one(text):
    assert listed(text) == [("in/a é.png", "007", 12.5), ("in/b.png", "NA", None)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("image,label\nin/a é.png,x\n".encode("cp1252"), "CSV UTF-8"),
        ("image,label\nin/b.png,x\n".encode("utf-16"), "CSV UTF-8"),
        ("in/b.png,x\n", "no header"),
        ("image,label\n", "no images"),
        ("image,label,label\nin/b.png,x,y\n", "two columns"),
        ("image,label\n,x\n", "line 2 has no image"),
        ("image,label\nin/b.png,nut, large\n", "more cells"),
        ('image,label\nin/b.png,"x\nin/a é.png,y\n', "quote"),
        ("image,label\nin/b.png,x\nin/b.png,\n", "line 3.*a label alone and with no label"),
        ("image,label,left,top\nin/b.png,x,1,2\n", "line 2: a box needs all of"),
        ("image,label,left,top,right,bottom\nin/b.png,,1,2,3,4\n", "a box and no label"),
        ("image,label,group\nin/b.png,x,1\nin/b.png,y,2\n", "another group"),
        ("image,label,angle\nin/b.png,x,nan\n", "'nan' is not a number"),
        ("image;label;x;y;size\nin/b.png;x;1,234;5;6\n", "two ways"),
        ("image;label;left;top;right;bottom\nin/b.png;x;1;2;1.300;4\n", "'1.300' .* two ways"),
        ("image,label\nin/c.png,x\n", "do not exist: in/c.png"),
    ],
)
def test_what_cannot_be_read_names_its_cause(content, cause):
    with pytest.raises(UserError, match=cause):
        listed(content)


def test_a_listing_past_the_limit_is_refused_before_any_file_is_looked_for(monkeypatch):
    monkeypatch.setattr("coilbench.datasets.own.listing.listed_file", None)
    with pytest.raises(UserError, match="limit of 500,000 images"):
        listed("image,label\n" + "in/b.png,x\n" * 500_001)
