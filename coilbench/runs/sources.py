"""The source files that a component's behaviour depends on."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages"}


def source_files(kind: type) -> list[Path]:
    """The file of a class, and the user's own modules that it imports, however indirectly.

    For a class of an installed library, they are all the files of its package.
    """
    file, modules = Path(inspect.getfile(kind)), kind.__module__.split(".")
    if modules[0] == "coilbench":  # whose layers have a digest of their own
        return [file]
    root = file.parents[len(modules) - (file.stem != "__init__")]
    if _INSTALLED & set(root.parts):
        return sorted({file, *(root / modules[0]).rglob("*.py")})
    library = Path(inspect.getfile(ast)).parent
    folders = {root, *(Path(entry).absolute() for entry in sys.path)}
    roots = sorted(
        f for f in folders if not (_INSTALLED & set(f.parts) or f.is_relative_to(library))
    )
    package = Path(__file__).parents[1]
    return import_closure([file], roots, lambda path: not path.is_relative_to(package))


def import_closure(
    files: Iterable[Path], roots: list[Path], follow: Callable[[Path], bool]
) -> list[Path]:
    """`files`, and the modules that they import directly or indirectly, found without running them.

    roots : the folders in which imports are looked up
    follow : whether an imported module counts, and its own imports with it
    """
    found = set(files)
    pending = list(found)
    while pending:
        imported = set(_imported(pending.pop(), roots)) - found
        new = {path for path in imported if path.is_file() and follow(path)}
        found |= new
        pending += new
    return sorted(found)


def _imported(file: Path, roots: list[Path]) -> Iterator[Path]:
    """The files that a module's imports could stand for, those by `import_module` included."""
    for node in _import_statements(file.read_bytes()):
        starts, names = roots, []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
            starts = list(file.parents[node.level - 1 : node.level]) if node.level else roots
        elif isinstance(node, ast.Call):
            names = [str(each.value) for each in node.args if isinstance(each, ast.Constant)]
        for parts in (name.strip(".").split(".") for name in names):
            for start in starts:
                for path in (start.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                    yield from (
                        Path(f"{path}.py"),
                        path.parent / "__init__.py",
                        path / "__init__.py",
                    )


@cache
def _import_statements(source: bytes) -> list[ast.AST]:
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # then it has not been imported as source
        return []
    return [
        node
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        or (isinstance(node, ast.Call) and "import_module" in ast.unparse(node.func))
    ]
