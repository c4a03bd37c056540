"""Loads machine code into this process."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

from narrowcast.errors import Error

_LIBRARIES_PER_JIT = 32
_library_numbers = count()


@cache
def native_target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    """A JIT keeps 10 kB of each library until it goes itself, which it does with the last one."""
    native_target()
    # The default linker maps each section by itself, and aborts if two land gigabytes apart.
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def link(code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> Any:
    """Link an object file. Index the result for an address; the code lasts as long as it does."""
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    number = next(_library_numbers)
    try:
        return library.link(_jit(number // _LIBRARIES_PER_JIT), f"program{number}")
    except RuntimeError as error:
        raise Error(f"the compiled code needs a function that is missing here: {error}") from None
