"""Reading YAML files from any source, within a size limit, and writing YAML.

Values are read by the rules of YAML 1.2. PyYAML's own are those of YAML 1.1, under which `no` is
false, `010` is eight, `12:30` is 750, and `1e-3` is text.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from coilbench.checks.errors import UserError

MAX_CHARACTERS = 200_000
"""The size limit of a file. It also holds for the file with its aliases expanded."""

_TAG = "tag:yaml.org,2002:"
_YAML_1_2_PATTERNS = {
    f"{_TAG}bool": r"true|True|TRUE|false|False|FALSE",
    f"{_TAG}int": r"[-+]?([0-9][0-9_]*|0b[01_]+|0o[0-7_]+|0x[0-9a-fA-F_]+)",
    f"{_TAG}float": r"[-+]?([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
}


class _Loader(yaml.SafeLoader):
    """A safe loader that follows YAML 1.2, and so also refuses duplicate keys."""

    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML's own class attribute)
        first: [(tag, pattern) for tag, pattern in resolvers if tag not in _YAML_1_2_PATTERNS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _in_plain_scalar = False

    def scan_plain(self) -> yaml.ScalarToken:
        self._in_plain_scalar = True
        token = super().scan_plain()
        self._in_plain_scalar = False
        return token

    def peek(self, index: int = 0) -> str:
        """Hide `?` from `scan_plain`, which would refuse `[img_?.png]`. Stored runs hold such."""
        character = super().peek(index)
        return "_" if character == "?" and self._in_plain_scalar else character

    def scan_to_next_token(self) -> None:
        """Allow tabs between the items of `[...]` and `{...}`."""
        super().scan_to_next_token()
        while self.flow_level and self.peek() == "\t":
            self.forward()
            super().scan_to_next_token()

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f'found duplicate key "{key.value}"'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping

    def construct_yaml_int(self, node: yaml.ScalarNode) -> int:
        digits = node.value.replace("_", "")
        return int(digits, 10 if digits.lstrip("+-").isdecimal() else 0)


class _Dumper(yaml.SafeDumper):
    """Quotes any text that YAML 1.1 or 1.2 would read as something else."""

    def represent_mapping(self, *arguments: Any, **options: Any) -> yaml.MappingNode:
        """Write None as a bare `key:` wherever the key has a line of its own."""
        mapping = super().represent_mapping(*arguments, **options)
        for _, value in mapping.value:
            if value.tag == f"{_TAG}null" and not mapping.flow_style:
                value.value = ""
        return mapping


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_yaml_int)
for _tag, _pattern in _YAML_1_2_PATTERNS.items():
    yaml.add_implicit_resolver(_tag, re.compile(f"({_pattern})$"), None, _Loader, _Dumper)


def read_yaml(path: Path, as_text: bool = False) -> dict[str, Any]:
    """Read a file that holds a mapping, and return it as plain data.

    as_text : return every key and value as a string, so that a class called 007 keeps its name
    """
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CHARACTERS + 1)
        if len(data) > MAX_CHARACTERS or _expands_too_far(root := yaml.compose(data, _Loader)):
            raise UserError(
                f"{path} is past the limit of {MAX_CHARACTERS:,} characters, with its aliases "
                "expanded. Is it a config file?"
            )
        constructor = yaml.BaseLoader("") if as_text else _Loader("")
        content = root and constructor.construct_document(root)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UserError:
        raise
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, (error.context, error.problem)))
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{where} is not valid YAML: {problem}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: it is not UTF-8 text.") from error
    except (KeyError, ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {error}.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold lines of the form `key: value`, and it holds none.")
    return content


def yaml_text(content: dict[str, Any]) -> str:
    """The YAML of plain data, in the order of its keys. Innermost lists and dicts are inline."""
    return yaml.dump(
        content, Dumper=_Dumper, default_flow_style=None, sort_keys=False, allow_unicode=True
    )


def _expands_too_far(root: yaml.Node | None) -> bool:
    """Whether the document is past the size limit once each alias is replaced by its value."""
    pending, length = [root] if root else [], 0
    while pending and length <= MAX_CHARACTERS:
        node = pending.pop()
        length += 1 + len(node.value)
        if isinstance(node, yaml.MappingNode):
            pending += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value
    return length > MAX_CHARACTERS
