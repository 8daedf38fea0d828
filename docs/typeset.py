"""A MkDocs hook that typesets formulas as MathML, so that the site needs no script or network."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content: str, **_: object) -> str:
    """Replace each formula that the arithmatex extension has marked."""
    return FORMULA.sub(_typeset, content)


def _typeset(formula: re.Match[str]) -> str:
    block, latex = formula[1] == "div", html.unescape(formula[2])
    mathml = convert(latex, display="block" if block else "inline")
    if unknown := re.search(r"\\[a-zA-Z]+", mathml):
        raise ValueError(f"{unknown[0]} cannot be typeset, in: {latex}")
    return f'<div style="overflow-x: auto; padding: 0.4em 0">{mathml}</div>' if block else mathml
