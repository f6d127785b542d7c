"""Rows of text as Markdown and LaTeX tables, with the text kept as text."""

import re
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "→": r"$\rightarrow$",
    "–": "--",
    "\n": " ",
}


def markdown_text(text: str) -> str:
    """Escape what Markdown would take as markup; an underscore inside a word is not."""
    return re.sub(r"([\\`*<>|\[\]&$~]|\b_|_\b)", r"\\\1", text.replace("\n", " "))


def markdown_table(rows: Rows) -> str:
    """A table with aligned columns, whose first row is the header."""
    cells = [[markdown_text(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def latex_text(text: str) -> str:
    """Escape what LaTeX would take as markup."""
    return text.translate(str.maketrans(_LATEX))


def latex_table(rows: Rows, caption: str) -> str:
    """A table environment that needs no package, whose first row is the header."""
    lines = [" & ".join(map(latex_text, row)) + r" \\" for row in rows]
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex_text(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
            *(r"\hline", lines[0], r"\hline", *lines[1:], r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )
