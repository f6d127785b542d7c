"""The names under which classes are stored, and which of them a run's files may ask for.

A run may come from anyone, so a name in it never decides what is imported.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from coilbench.checks.errors import UserError

_OWN = "coilbench"
_ALWAYS = ("coilbench.models.baselines.foreign.Foreign",)
_COMPONENT_METHODS = ("get_params", "get_n_splits", "extract")  # estimator, splitter, cue
_LIBRARY_MODULES = ("gaussian_process.kernels", "feature_extraction.text", "metrics.pairwise")
_FUNCTION_MODULES = ("sklearn.feature_selection", "sklearn.metrics.pairwise")


def import_target(target: str) -> Any:
    """What a trusted config file names by its dotted path."""
    module, _, name = target.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {target}: {error}.\nYour own Python files belong in the folder that "
            "--config-dir names."
        ) from error


def is_component(kind: Any) -> bool:
    return isinstance(kind, type) and any(hasattr(kind, name) for name in _COMPONENT_METHODS)


def name_of(item: Any) -> str:
    """A class's own `stored_as`, or else the import path of a class or a function."""
    if type(item).__name__ == "ufunc":
        return f"numpy.{item.__name__}"
    if stable := vars(item).get("stored_as"):
        return stable
    modules = item.__module__.split(".")
    if modules[0] == "sklearn":  # whose private modules move between versions
        modules = [name for name in modules if not name.startswith("_")]
    return ".".join([*modules, item.__name__])


def plain_function(name: str) -> Any:
    """One of NumPy's ufuncs, or of scikit-learn's kernels and feature scores; otherwise None."""
    module, _, last = name.rpartition(".")
    if module == "numpy":
        numpy = import_module(module)
        return found if isinstance(found := vars(numpy).get(last), numpy.ufunc) else None
    found = vars(import_module(module)).get(last) if module in _FUNCTION_MODULES else None
    return found if callable(found) and name_of(found) == name else None


@dataclass(frozen=True)
class ClassAllowlist:
    """Trusts scikit-learn's estimators, and the components that the user has installed or given.

    targets : the `_target_`s of each installed config file, by "group/name". The other classes in
        their modules count too.
    classes : further ones
    """

    targets: Mapping[str, Sequence[str]]
    classes: Sequence[type] = ()

    def find(self, name: str) -> Any:
        """The class that is stored as `name`."""
        for kind in self._candidates(name):
            if is_component(kind) and name_of(kind) == name:
                return kind
        raise unnamed(name)

    def _candidates(self, name: str) -> Iterator[Any]:
        yield from self.classes
        package = name.replace("/", ".").partition(".")[0]
        if package == "sklearn":
            yield _of_scikit_learn(name)
        hint = name.rpartition("/")[2].rpartition(".")[2].lower().replace("-", "")
        targets = {target for of_file in (*self.targets.values(), _ALWAYS) for target in of_file}
        for target in sorted(targets, key=lambda t: (hint not in t.lower(), t)):
            theirs = target.partition(".")[0]
            if theirs == package or ("/" in name and _OWN not in (theirs, package)):
                with suppress(UserError):
                    yield import_target(target)
                    yield from vars(import_module(target.rpartition(".")[0])).values()


def unnamed(name: str) -> UserError:
    return UserError(
        f"The run needs the class '{name}', which no config names. If it is your own and you trust "
        "it, give its folder with --config-dir, or the class itself to coilbench.load."
    )


def _of_scikit_learn(name: str) -> Any:
    module, _, last = name.removeprefix("sklearn.").rpartition(".")
    if module in (*import_module("sklearn").__all__, *_LIBRARY_MODULES):
        with suppress(ImportError):
            return getattr(import_module(f"sklearn.{module}"), last, None)
    return None


def targets_in(node: Any) -> Iterator[str]:
    """Every `_target_` that stands in a config."""
    if isinstance(node, dict) and "_target_" in node:
        yield str(node["_target_"])
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from targets_in(child)
