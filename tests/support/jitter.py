"""Runs `introduce-jitter` on text, for tests."""

from support.comparisons import assert_same_bits
from support.passes import transformed

import narrowcast
from narrowcast.frontends.mlir import parse
from narrowcast.transforms.introduce_jitter import IntroduceJitterPass


def jittered(source, names, **options):
    """A copy of a module, or the module in some text, after the pass."""
    module = parse(source) if isinstance(source, str) else source
    return transformed(module, IntroduceJitterPass(names, **options))


def both_ways(module, **options):
    """A function that runs compiled code, and requires the same bits of the reference."""
    compiled = narrowcast.compile(module, **options)
    reference = narrowcast.reference(module, entry=options.get("entry"))

    def call(*args, **kwargs):
        results = compiled(*args, **kwargs)
        assert_same_bits(results, reference(*args, **kwargs))
        return results

    return call
