"""Numbers, names and text made safe for LaTeX and for a notebook."""

import re
from typing import Any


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
