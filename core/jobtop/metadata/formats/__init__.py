"""The built-in metadata formats. To add one, add a module here that defines `FORMAT`."""

import functools
import importlib
import pkgutil

from jobtop.metadata.format import Format


@functools.cache
def built_in() -> tuple[Format, ...]:
    modules = (
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    return tuple(module.FORMAT for module in modules if hasattr(module, "FORMAT"))
