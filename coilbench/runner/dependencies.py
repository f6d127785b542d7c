"""The digest of what a table or a benchmark depends on. `make stale` compares it with results/.

A run's own digest covers nearly the whole package, as a wrongly reused run would be a wrong result.
This one follows imports, so that an edit to one model leaves the other models' tables up to date.
"""

import ast
import hashlib
import inspect
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from coilbench.runner.config import PROTOCOL, Config
from coilbench.runs.allowlist import import_target, targets_in
from coilbench.runs.provenance import digest, is_generated
from coilbench.runs.sources import PACKAGE, import_closure

_DIGEST_LENGTH = 16
_RUN_PAGE = PACKAGE / "reports" / "run_page.py"  # every run writes it, and no figure comes from it


def dependency_digest(files: Iterable[Path], configs: Sequence[Config], spec: Any = None) -> str:
    """Digest some entry points, the configs that they run, and all the code that both reach.

    Comments, docstrings and blank lines do not count. A data file counts if it lies beside a module
    of the package that does, or in a `trained` folder there.

    files : the Python files in which the work starts
    configs : the resolved configs of its runs, whose `_target_` classes are entry points too
    spec : any further JSON data that decides the outcome
    """
    protocols = [{key: config[key] for key in (*PROTOCOL, "seed")} for config in configs]
    classes = map(import_target, set(targets_in(protocols)))
    followed = (each for each in classes if each.__module__.partition(".")[0] != "sklearn")
    starts = {*files, *(Path(inspect.getfile(each)) for each in followed)}
    roots = {PACKAGE.parent, *(file.parent for file in starts if PACKAGE not in file.parents)}
    modules = import_closure(starts, sorted(roots), excluded=_RUN_PAGE)
    data = (
        hashlib.sha256(path.read_bytes()).hexdigest()
        for folder in {module.parent for module in modules if PACKAGE in module.parents}
        for path in (*folder.iterdir(), *folder.glob("trained/*"))
        if path.is_file() and path.suffix != ".py" and not is_generated(Path(path.name))
    )
    code = sorted(_code_lines(module.read_text(encoding="utf-8")) for module in modules)
    return digest(protocols, spec, code, sorted(data))[:_DIGEST_LENGTH]


@cache
def _code_lines(source: str) -> list[str]:
    """The lines of a module that are not blank, a comment or a docstring."""
    docstrings = {
        number
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        for number in range(node.lineno, (node.end_lineno or 0) + 1)
        if isinstance(node.value.value, str)
    }
    lines = (line for n, line in enumerate(source.split("\n"), 1) if n not in docstrings)
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
