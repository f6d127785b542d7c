"""The package's shape: which layer may import which."""

import ast
import graphlib
from pathlib import Path

import pytest

import coilbench

ROOT = Path(coilbench.__file__).parent
LAYERS = [
    "datasets",
    "features",
    "models",
    "inference",
    "evaluation",
    "runs",
    "reports",
    "runner",
    "cli",
]


@pytest.fixture(scope="module")
def imports():
    """Each module's imports, those inside functions too."""
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in ROOT.rglob("*.py")
    }
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                whole = (f"{node.module}.{alias.name}" for alias in node.names)
                found[name] |= {each if each in paths else node.module for each in whole}
    return found


def layer(module):
    package, _, rest = module.partition(".")
    name = rest.partition(".")[0]
    return LAYERS.index(name) if package == "coilbench" and name in LAYERS else -1


def test_there_is_no_import_circle(imports):
    assert set(graphlib.TopologicalSorter(imports).static_order()) >= set(imports)


def test_no_layer_imports_a_later_one_and_models_know_no_dataset(imports):
    pairs = [
        (a, b) for a in imports.keys() - {"coilbench", "coilbench.__main__"} for b in imports[a]
    ]
    assert [(a, b) for a, b in pairs if layer(b) > layer(a)] == []
    assert [(a, b) for a, b in pairs if layer(a) in (1, 2) and layer(b) == 0] == []


def test_the_package_imports_neither_pytorch_nor_the_training_code(imports):
    pairs = [(a, b) for a in imports for b in imports[a]]
    assert [(a, b) for a, b in pairs if b.split(".")[0] in ("torch", "head_training")] == []


def test_only_the_runner_knows_hydra(imports):
    users = {a for a in imports for b in imports[a] if b.startswith(("hydra", "omegaconf"))}
    assert {layer(module) for module in users} == {LAYERS.index("runner")}
