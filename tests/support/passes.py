"""Runs passes on copies of a module."""

from xdsl.context import Context

from narrowcast.frontends.mlir import verify


def transformed(module, *passes):
    module = module.clone()
    for each in passes:
        each.apply(Context(), module)
        verify(module)
    return module
