"""Formatting data frames as Markdown, LaTeX and CSV, with their text escaped.

In each format, a named index becomes the first columns, and an unnamed one is left out.
"""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from coilbench.io.files import safe_cell

_LATEX_ESCAPES = {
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
    """Escape Markdown's special characters. An underscore inside a word needs no escape."""
    return re.sub(r"([\\`*<>|\[\]&$~]|\b_|_\b)", r"\\\1", text.replace("\n", " "))


def markdown_table(texts: pd.DataFrame, bold: pd.DataFrame | None = None) -> str:
    """Return a GitHub Markdown table with aligned columns.

    bold : bool, of the shape of `texts`; the cells to set in bold
    """
    table = _escape_cells(texts, markdown_text, bold, "**{}**")
    return table.to_markdown(index=False, tablefmt="github", disable_numparse=True)


def _latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX_ESCAPES))


def latex_table(texts: pd.DataFrame, caption: str, bold: pd.DataFrame | None = None) -> str:
    """Return a LaTeX `table` environment, which needs booktabs. `bold` is as for Markdown."""
    table = _escape_cells(texts, _latex_text, bold, r"\textbf{{{}}}")
    return table.style.hide(axis="index").to_latex(
        column_format=("r" * texts.shape[1]).rjust(table.shape[1], "l"),
        hrules=True,
        position_float="centering",
        caption=_latex_text(caption),
    )


def csv_table(table: pd.DataFrame) -> str:
    """Return CSV in which no cell would run as a formula in a spreadsheet."""
    safe = _with_index(table).astype(object)
    safe[:] = np.frompyfunc(safe_cell, 1, 1)(safe.to_numpy())  # `map` would make counts floats
    return safe.rename(columns=safe_cell).to_csv(index=False, lineterminator="\n")


def _escape_cells(
    texts: pd.DataFrame, escape: Callable[[str], str], bold: pd.DataFrame | None, bold_form: str
) -> pd.DataFrame:
    table = _with_index(texts).astype(object).fillna("").astype(str).map(escape)
    if bold is not None:
        is_bold = np.pad(bold.to_numpy(bool), [(0, 0), (table.shape[1] - bold.shape[1], 0)])
        table[:] = np.where(is_bold, table.map(bold_form.format), table)
    return table.rename(columns=escape).rename_axis(columns=None)


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=table.index.names == [None], allow_duplicates=True)
