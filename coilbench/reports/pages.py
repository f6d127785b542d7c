"""Rendering the HTML templates."""

from pathlib import Path
from typing import Any

import jinja2

from coilbench.io.files import write_text


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render a file of templates/ with `values`, all escaped, as a self-contained page."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = format_number
    write_text(path, environment.get_template(template).render(values))


def format_number(value: Any) -> str:
    """Format a float to four significant digits, None as "", and anything else with `str`."""
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
