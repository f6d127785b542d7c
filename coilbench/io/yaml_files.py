"""Reading YAML that anyone may have written."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, YAMLError

from coilbench.checks.errors import UserError

MAX_CHARACTERS = 200_000
"""Of a file, also once its aliases are expanded."""


def read_yaml(path: Path, as_text: bool = False) -> dict[str, Any]:
    """A YAML mapping as plain data, or with each value `as_text`, so that 007 stays 007."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_CHARACTERS + 1)
        reader = YAML(typ="base" if as_text else "safe", pure=True)
        if len(text) > MAX_CHARACTERS or _expands_too_far(root := reader.compose(text)):
            raise UserError(
                f"{path} is past the limit of {MAX_CHARACTERS:,} characters, with its aliases "
                "expanded. Is it a config file?"
            )
        content = root and reader.constructor.construct_document(root)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UserError:
        raise
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not UTF-8 text"
        where = f", line {mark.line + 1}" if mark else ""
        raise UserError(f"{path}{where} is not valid YAML: {problem}.") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {error}.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold lines of the form `key: value`, and it holds none.")
    return content


def _expands_too_far(root: Any) -> bool:
    pending, length = [root] if root else [], 0
    while pending and length <= MAX_CHARACTERS:
        node = pending.pop()
        length += 1 + len(node.value)
        if isinstance(node, MappingNode):
            pending += [part for pair in node.value for part in pair]
        elif not isinstance(node, ScalarNode):
            pending += node.value
    return length > MAX_CHARACTERS
