"""What the reports share: each is one page that needs no other file and runs no script."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def page(template: str, values: dict[str, Any]) -> bytes:
    """Fill in one of this package's templates. All text is escaped."""
    loader = PackageLoader("gengm.files", "templates")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["figure"] = figure
    pages.filters["embedded"] = lambda svg: f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    return pages.get_template(template).render(values).encode()


def figure(value: float, form: str = ".3g") -> str:
    """A number with a true minus sign."""
    return format(value, form).replace("-", "−").removesuffix(".")
