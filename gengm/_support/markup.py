"""Numbers, names and text made safe for LaTeX and for a notebook."""

import html
import re
from collections.abc import Mapping
from typing import Any

MOST_SHOWN = 5  # Links in a notebook's summary of a result.
_LEFT = 'style="text-align: left"'


def number(value: float) -> str:
    """``value`` to four digits, in LaTeX."""
    return re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", f"{value:.4g}").replace("inf", r"\infty")


def function_name(name: Any) -> str:
    """A user's name for a function, in LaTeX. Only its letters and digits are kept."""
    words = re.findall(r"[^\W_]+", str(name)) or ["h"]
    return r"\operatorname{" + r"\_".join(words) + "}"


def without_mathematics(markup: str) -> str:
    """HTML in which MathJax finds no formula, whatever its text holds."""
    # Not every notebook honours the classes, but none reads a delimiter across elements.
    apart = re.sub(r"[$\\]", r"<span>\g<0></span>", markup)
    return f'<div class="tex2jax_ignore mathjax_ignore">{apart}</div>'


def facts_in_html(title: str, facts: Mapping[str, Any], caption: str = "", frame: Any = ()) -> str:
    """The ``facts`` that are not empty, and under them the rows of ``frame``."""
    rows = [
        f"<tr><th {_LEFT}>{name}</th><td {_LEFT}>{html.escape(str(value))}</td></tr>"
        for name, value in facts.items()
        if value not in ("", None)
    ]
    markup = f"<p><strong>{title}</strong></p><table>{''.join(rows)}</table>"
    if len(frame):
        markup += f"<p>{caption}</p>"
        markup += frame.to_html(index=False, border=0, float_format="{:.4g}".format)
    return without_mathematics(markup)


def ends_of_proof(objective: float, lower_bound: float, gap: float) -> dict[str, str]:
    """These three as facts."""
    return {
        "Objective": f"{objective:.10g}",
        "Lower bound": f"{lower_bound:.10g}",
        "Gap": f"{gap:.1e}",
    }
