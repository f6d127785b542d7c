"""Reading and writing YAML by the rules of version 1.2."""

from pathlib import Path

import pytest
import yaml

from coilbench.checks.errors import UserError
from coilbench.io.yaml_files import read_yaml, yaml_text

VALUES = {
    "1e-3": 0.001,
    "1.10": 1.1,
    "-.5": -0.5,
    "007": 7,
    "010": 10,
    "0x1F": 31,
    "1_000": 1000,
    "True": True,
    "null": None,
    "no": "no",
    "on": "on",
    "12:30": "12:30",
    "img_?.png": "img_?.png",
}


def read(data, **options):
    Path("file.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_yaml(Path("file.yaml"), **options)


@pytest.mark.parametrize(("text", "value"), VALUES.items())
def test_a_value_is_read_as_it_is_meant_or_as_text(text, value):
    content = f"alone: {text}\nlisted: [\n\t{text},\t{text}]\n"
    assert repr(read(content)) == repr({"alone": value, "listed": [value, value]})
    assert read(content, as_text=True) == {"alone": text, "listed": [text, text]}


def test_what_is_written_reads_the_same_in_either_version_of_yaml():
    content = {"texts": list(VALUES), "values": [*VALUES.values(), 1e-9], "none": None}
    assert read(yaml_text(content)) == yaml.safe_load(yaml_text(content)) == content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_files_are_read(encoding):
    assert read("name: Müsli\r\n".encode(encoding)) == {"name": "Müsli"}


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("name: Müsli".encode("cp1252"), "not UTF-8"),
        ("names:\n  0: nut\n  0: bolt\n", 'line 3 .* duplicate key "0"'),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(data, cause, as_text):
    with pytest.raises(UserError, match=cause):
        read(data, as_text=as_text)


def test_a_key_may_override_a_merged_one():
    assert read("a: &a {x: 1, y: 1}\nb: {<<: *a, x: 2}")["b"] == {"x": 2, "y": 1}
