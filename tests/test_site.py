"""What the site's strict build does not check: that it leaves nothing out."""

import re
from inspect import ismodule
from pathlib import Path
from pkgutil import resolve_name

import gengm

ROOT = Path(__file__).resolve().parents[1]


def test_every_page_is_in_the_navigation():
    listed = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_every_public_name_is_in_the_reference():
    paths = re.findall(r"^::: (\S+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    shown = [resolve_name(path) for path in paths]
    for module in [*filter(ismodule, shown)]:
        shown += [getattr(module, name) for name in getattr(module, "__all__", [])]
    assert [name for name in gengm.__all__ if getattr(gengm, name) not in shown] == []
