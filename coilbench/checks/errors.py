"""The errors that report a user's mistake, and helpers that word their messages."""

import difflib
from collections.abc import Callable, Iterable


class UserError(ValueError):
    """A mistake that the user can fix. The message must name the cause and the remedy."""


class UnusableImagesError(UserError):
    """Some training images cannot be used.

    A model knows images only by their index. Its caller knows their file names, and can put them
    into the message with `naming`.

    summary, remedy : the message's beginning and its last line
    causes : by each image's index, the rest of a sentence that begins with the image's name
    """

    def __init__(self, summary: str, causes: dict[int, str], remedy: str) -> None:
        self.summary, self.causes, self.remedy = summary, causes, remedy
        super().__init__(self.naming("image {}".format))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.summary, self.causes, self.remedy)

    def naming(self, name: Callable[[int], str]) -> str:
        """Return the message, with `name(index)` in place of each image."""
        causes = short_list((f"{name(index)} {cause}" for index, cause in self.causes.items()), 3)
        return f"{self.summary}: {causes}.\n{self.remedy}"


def short_list(names: Iterable[object], limit: int = 5) -> str:
    """Join the first `limit` names and count the rest, as in "a, b and 3 more"."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> UserError:
    """Return the error for a `name` that is not among the `choices`, with a suggestion.

    It suggests every choice that ends in `_name`, such as both papers' tables for "table1", or else
    the choice with the most similar spelling.

    kind : what the name should have been, such as "model"
    """
    choices = list(dict.fromkeys(choices))
    nearest = [choice for choice in choices if name and choice.endswith(f"_{name}")]
    nearest = nearest or difflib.get_close_matches(name, choices, n=1, cutoff=0.5)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return UserError(f"Unknown {kind} '{name}'.{hint}\nChoices: {', '.join(choices)}")
