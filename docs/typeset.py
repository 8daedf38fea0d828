"""A Markdown extension that typesets formulas as MathML, which needs no script or network."""

import html
import re

from latex2mathml.converter import convert
from markdown import Extension, Markdown
from markdown.postprocessors import Postprocessor

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


class Formulas(Postprocessor):
    """The last step in converting a page."""

    def run(self, text: str) -> str:
        """Replace each formula that the arithmatex extension has marked."""
        return FORMULA.sub(_typeset, text)


class Typeset(Extension):
    """What mkdocs.yml names."""

    def extendMarkdown(self, md: Markdown) -> None:
        """Add `Formulas` after every other step."""
        md.postprocessors.register(Formulas(md), "typeset", 0)


def _typeset(formula: re.Match[str]) -> str:
    block, latex = formula[1] == "div", html.unescape(formula[2])
    mathml = convert(latex, display="block" if block else "inline")
    if unknown := re.search(r"\\[a-zA-Z]+", mathml):
        raise ValueError(f"{unknown[0]} cannot be typeset, in: {latex}")
    return f'<div style="overflow-x: auto; padding: 0.4em 0">{mathml}</div>' if block else mathml
