"""Folders in which each file adds one thing, so that a new one needs no edit elsewhere."""

import pkgutil
from importlib import import_module
from typing import Any


def discover(package: str, attribute: str) -> dict[str, Any]:
    """By module name, in alphabetical order: `attribute` of each module in the package."""
    names = sorted(module.name for module in pkgutil.iter_modules(import_module(package).__path__))
    return {name: getattr(import_module(f"{package}.{name}"), attribute) for name in names}
