"""The error that stands for a user's mistake."""

import difflib
from collections.abc import Callable, Iterable


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class UnusableImagesError(UserError):
    """Training images that cannot serve. A model knows them by index, and its caller by name.

    causes : for each one's index, what completes "the image ..."
    """

    def __init__(self, summary: str, causes: dict[int, str], remedy: str) -> None:
        self.summary, self.causes, self.remedy = summary, causes, remedy
        super().__init__(self.naming("image {}".format))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.summary, self.causes, self.remedy)

    def naming(self, name: Callable[[int], str]) -> str:
        """The message, with each image called by its `name`."""
        causes = short_list((f"{name(index)} {cause}" for index, cause in self.causes.items()), 3)
        return f"{self.summary}: {causes}.\n{self.remedy}"


def short_list(names: Iterable[object], most: int = 5) -> str:
    """Join the first few names, and count the rest."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> UserError:
    """The error for a name that is not among `choices`, with the nearest one.

    All the choices that end in the name are offered, as both papers' tables are for `table1`.
    """
    choices = list(dict.fromkeys(choices))
    nearest = [choice for choice in choices if name and choice.endswith(f"_{name}")]
    nearest = nearest or difflib.get_close_matches(name, choices, n=1, cutoff=0.5)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return UserError(f"Unknown {kind} '{name}'.{hint}\nChoices: {', '.join(choices)}")
