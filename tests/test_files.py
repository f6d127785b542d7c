import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coilbench.files import atomic, csv_text, plain_cell


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else():
    Path("file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(Path("file")) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@given(st.text('=+-@a,"é 0\n', min_size=1))
def test_csv_text_is_never_a_formula_and_reads_back(text):
    ((cell, number),) = csv.reader(io.StringIO(csv_text([[text, -1.5]])))
    assert cell[0] not in "=+-@"
    assert (plain_cell(cell), number) == (text, "-1.5")
