"""Data frames as Markdown, LaTeX and CSV, with the text kept as text."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from coilbench.io.files import safe_cell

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
    "±": r"$\pm$",
    "–": "--",
    "\n": " ",
}


def markdown_text(text: str) -> str:
    """Escape what Markdown would take as markup; an underscore inside a word is not."""
    return re.sub(r"([\\`*<>|\[\]&$~]|\b_|_\b)", r"\\\1", text.replace("\n", " "))


def markdown_table(texts: pd.DataFrame, bold: pd.DataFrame | None = None) -> str:
    """With aligned columns. A named index is shown, and `bold` marks cells."""
    table = _marked_up(texts, markdown_text, bold, "**{}**")
    return table.to_markdown(index=False, tablefmt="github", disable_numparse=True)


def latex_text(text: str) -> str:
    """Escape what LaTeX would take as markup."""
    return text.translate(str.maketrans(_LATEX))


def latex_table(texts: pd.DataFrame, caption: str, bold: pd.DataFrame | None = None) -> str:
    """The same as a table environment, which needs booktabs."""
    table = _marked_up(texts, latex_text, bold, r"\textbf{{{}}}")
    return table.style.hide(axis="index").to_latex(
        column_format=("r" * texts.shape[1]).rjust(table.shape[1], "l"),
        hrules=True,
        position_float="centering",
        caption=latex_text(caption),
    )


def csv_table(table: pd.DataFrame) -> str:
    """With no text that a spreadsheet would run as a formula. A named index is shown."""
    safe = _with_index(table).astype(object)
    safe[:] = np.frompyfunc(safe_cell, 1, 1)(safe.to_numpy())  # `map` would make counts floats
    return safe.rename(columns=safe_cell).to_csv(index=False, lineterminator="\n")


def _marked_up(
    texts: pd.DataFrame, escape: Callable[[str], str], bold: pd.DataFrame | None, form: str
) -> pd.DataFrame:
    table = _with_index(texts).astype(object).fillna("").astype(str).map(escape)
    if bold is not None:
        marked = np.pad(bold.to_numpy(bool), [(0, 0), (table.shape[1] - bold.shape[1], 0)])
        table[:] = np.where(marked, table.map(form.format), table)
    return table.rename(columns=escape).rename_axis(columns=None)


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=table.index.names == [None], allow_duplicates=True)
