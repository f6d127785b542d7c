import subprocess
import sys

import pytest


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "coilbench", "--help"]
    answer = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "reproduce" in answer.stdout
    assert "numpy" not in answer.stderr and "hydra" not in answer.stderr


def test_a_mistyped_command_or_table_names_the_nearest(cli):
    assert "Did you mean 'predict'" in cli.refused("predcit")
    assert "Did you mean 'usgmrf_table1'" in cli.refused("reproduce", "usgmrf_table")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("coilbench rep", ["reproduce ", "report "]),
        ("coilbench run model=holi", ["holistic", "holistic_dino", "holistic_robust"]),
        ("coilbench run model=nearest model.m", ["model.metric="]),
        ("coilbench reproduce clu", ["clutter "]),
    ],
)
def test_completion(cli, monkeypatch, line, expected):
    monkeypatch.setenv("COMP_LINE", line)
    assert cli.ok("--complete").out.splitlines() == expected
