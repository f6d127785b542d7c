"""How a user's folder is to be read: which paths to leave out, and where the labels are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from coilbench.datasets.own.annotated import folded
from coilbench.io.files import relative_path


@dataclass
class Reading:
    """root : the folder that was given, or the one that holds the file that was
    bits : the depth of 16-bit files that do not state theirs
    label_depth : which of the folders down to an image names its class; negative from the last
    exclude : patterns as in .gitignore, which match at any depth below the root and in any case
    matched : those of them that have matched a path so far
    """

    root: Path
    bits: int | None = None
    label_depth: int = 1
    exclude: Sequence[str] = ()
    matched: set[str] = field(default_factory=set)

    def keeps(self, path: Path) -> bool:
        if not self.exclude:
            return True
        name = folded(relative_path(path, self.root)) + "/" * path.is_dir()
        matching = {pattern for pattern, spec in self._specs.items() if spec.match_file(name)}
        self.matched |= matching
        return not matching

    def kept(self, paths: Iterable[Path]) -> list[Path]:
        return list(filter(self.keeps, paths))

    @cached_property
    def _specs(self) -> dict[str, GitIgnoreSpec]:
        def spec(pattern: str) -> GitIgnoreSpec:
            plain = folded(pattern).replace("\\", "/").removeprefix("./").lstrip("/")
            return GitIgnoreSpec.from_lines([f"**/{plain}"])

        return {pattern: spec(pattern) for pattern in self.exclude}
