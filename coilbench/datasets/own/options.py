"""The user's settings for reading a dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from coilbench.datasets.own.paths import fold
from coilbench.io.files import relative_path


@dataclass
class ReadOptions:
    """The settings of `Folder`, for one of its paths.

    root : the folder that the user gave, or the folder of the file that they gave
    bits, label_depth, exclude : as for `Folder`. The patterns match paths below `root`.
    matched : collects the patterns of `exclude` that have matched a path
    """

    root: Path
    bits: int | None = None
    label_depth: int = 1
    exclude: Sequence[str] = ()
    matched: set[str] = field(default_factory=set)

    def includes(self, path: Path) -> bool:
        """Whether no pattern excludes a file or folder."""
        if not self.exclude:
            return True
        name = fold(relative_path(path, self.root)) + "/" * path.is_dir()
        matching = {pattern for pattern, spec in self._specs.items() if spec.match_file(name)}
        self.matched |= matching
        return not matching

    def included(self, paths: Iterable[Path]) -> list[Path]:
        """Return the paths that no pattern excludes."""
        return list(filter(self.includes, paths))

    @cached_property
    def _specs(self) -> dict[str, GitIgnoreSpec]:
        def spec(pattern: str) -> GitIgnoreSpec:
            relative = fold(pattern).replace("\\", "/").removeprefix("./").lstrip("/")
            return GitIgnoreSpec.from_lines([f"**/{relative}"])

        return {pattern: spec(pattern) for pattern in self.exclude}
