"""The class allowlist: which classes and functions a stored model may name.

A run may come from anyone, so a name in its files never decides what is imported. The name is
only compared with those of the classes that the user has installed or passed in.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from coilbench.checks.errors import UserError

# The wrapper of scikit-learn classifiers is allowed, though no config file names it.
_WRAPPER_TARGET = "coilbench.models.baselines.sklearn_wrapper.SklearnWrapper"
_COMPONENT_METHODS = ("get_params", "get_n_splits", "extract")  # estimator, splitter, cue
_SKLEARN_SUBMODULES = ("gaussian_process.kernels", "feature_extraction.text", "metrics.pairwise")
_FUNCTION_MODULES = ("sklearn.feature_selection", "sklearn.metrics.pairwise")


@dataclass(frozen=True)
class ClassAllowlist:
    """Allows scikit-learn's estimators, and the components that the user has installed or given.

    targets : the `_target_`s of each installed config file, by "group/name". The other classes in
        their modules are allowed too.
    classes : further classes to allow
    """

    targets: Mapping[str, Sequence[str]]
    classes: Sequence[type] = ()

    def find(self, name: str) -> Any:
        """The allowed class that is stored as `name`. Raises a `UserError` if there is none."""
        for candidate in self._candidates(name):
            if is_component(candidate) and stored_name(candidate) == name:
                return candidate
        raise not_allowed_error(name)

    def _candidates(self, name: str) -> Iterator[Any]:
        """Allowed objects that could have this name. Imports are slow, so likely ones come first.

        An import path can only be in its own package. A user's `stored_as`, such as "mine/widget",
        can be in any package but coilbench.
        """
        yield from self.classes
        package = name.replace("/", ".").partition(".")[0]
        if package == "sklearn":
            yield _sklearn_attribute(name)
        is_users_name = "/" in name and package != "coilbench"
        hint = name.rpartition("/")[2].rpartition(".")[2].lower().replace("-", "")
        targets = {_WRAPPER_TARGET}.union(*self.targets.values())
        for target in sorted(targets, key=lambda t: (hint not in t.lower(), t)):
            target_package = target.partition(".")[0]
            if target_package == package or (is_users_name and target_package != "coilbench"):
                with suppress(UserError):
                    yield import_target(target)
                    yield from vars(import_module(target.rpartition(".")[0])).values()


def not_allowed_error(name: str) -> UserError:
    """The error for a stored class that is not on the allowlist."""
    return UserError(
        f"The run needs the class '{name}', which no config names. If it is your own and you trust "
        "it, give its folder with --config-dir, or the class itself to coilbench.load."
    )


def allowed_function(name: str) -> Any:
    """The NumPy ufunc, or the scikit-learn kernel or feature score, with this name, or None."""
    module, _, last = name.rpartition(".")
    if module == "numpy":
        numpy = import_module(module)
        return found if isinstance(found := vars(numpy).get(last), numpy.ufunc) else None
    found = vars(import_module(module)).get(last) if module in _FUNCTION_MODULES else None
    return found if callable(found) and stored_name(found) == name else None


def is_component(candidate: Any) -> bool:
    """Whether it is the class of an estimator, a cross-validation splitter or a cue."""
    return isinstance(candidate, type) and any(hasattr(candidate, m) for m in _COMPONENT_METHODS)


def stored_name(item: Any) -> str:
    """The name that a class or a function is stored under: its `stored_as`, or its import path."""
    if type(item).__name__ == "ufunc":
        return f"numpy.{item.__name__}"
    if stored_as := vars(item).get("stored_as"):
        return stored_as
    modules = item.__module__.split(".")
    if modules[0] == "sklearn":  # its private modules move between versions
        modules = [name for name in modules if not name.startswith("_")]
    return ".".join([*modules, item.__name__])


def import_target(target: str) -> Any:
    """Import the `_target_` of an installed config file. Never pass a name from a run's files."""
    module, _, name = target.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {target}: {error}.\nYour own Python files belong in the folder that "
            "--config-dir names."
        ) from error


def targets_in(node: Any) -> Iterator[str]:
    """Every `_target_` in a config node, at any depth."""
    if isinstance(node, dict) and "_target_" in node:
        yield str(node["_target_"])
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from targets_in(child)


def _sklearn_attribute(name: str) -> Any:
    """The object at this import path in a public module of scikit-learn, or None."""
    module, _, last = name.removeprefix("sklearn.").rpartition(".")
    if module in (*import_module("sklearn").__all__, *_SKLEARN_SUBMODULES):
        with suppress(ImportError):
            return getattr(import_module(f"sklearn.{module}"), last, None)
    return None
