"""The values of ``--set``."""

from ast import literal_eval
from collections.abc import Collection
from typing import Any

from gengm._support.checks import check_between
from gengm._support.errors import Refusal

TRUTH = {"true": True, "yes": True, "false": False, "no": False}


def take_level(chosen: dict[str, Any]) -> float:
    """Take the level out of a test's settings."""
    check_between(level := chosen.pop("level", 0.05), "level", 0, 1)
    return float(level)


def parse(settings: list[str], known: Collection[str]) -> dict[str, Any]:
    """Each value as a number, a truth value or a list if it reads as one, and else as text."""
    chosen = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        if name not in known or not text:
            raise Refusal(
                f"--set {setting} is not NAME=VALUE with one of the names {', '.join(known)}."
            )
        try:
            chosen[name] = literal_eval(text)
        except (ValueError, SyntaxError):
            chosen[name] = TRUTH.get(text.lower(), text)
    return chosen
