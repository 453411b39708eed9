"""Importing a package's public names on first use, which keeps `import curatedecide` and `--help` instant."""

import sys
from collections.abc import Callable
from importlib import import_module


def lazy_names(package: str, homes: dict[str, str]) -> Callable[[str], object]:
    """A module `__getattr__`. `homes` maps each submodule to the names that it defines."""

    def find(name: str) -> object:
        for module, names in homes.items():
            if name in names.split():
                value = getattr(import_module(f"{package}.{module}"), name)
                setattr(sys.modules[package], name, value)
                return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
