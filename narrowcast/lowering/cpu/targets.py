"""What the passes need to know about each CPU."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache

from xdsl.dialects.builtin import bf16, i8
from xdsl.ir import Attribute

from narrowcast.errors import Error
from narrowcast.lowering.cpu import dot_products
from narrowcast.lowering.cpu.dot_products import DotProduct
from narrowcast.lowering.vectors import bits_in

HOST = "host"


@dataclass(frozen=True)
class Target:
    name: str
    features: frozenset[str]
    """The LLVM features without which its code cannot run."""
    vector_bits: int
    dot_product: DotProduct
    byte_tile: tuple[int, int]
    """The rows and vectors of sums that an int8 matmul keeps in registers."""
    tile: tuple[int, int]
    """The same for any other matmul."""
    has_fma: bool = True
    bf16_dot_product: DotProduct | None = None

    @property
    def converts_f16(self) -> bool:
        return not self.features.isdisjoint({"f16c", "neon"})

    def dot_product_for(self, data: Attribute, weights: Attribute) -> DotProduct | None:
        """The instruction that multiplies these types into 32 bits, if there is one."""
        known: dict[Attribute, DotProduct | None] = {
            i8: self.dot_product,
            bf16: self.bf16_dot_product,
        }
        return known.get(data) if data == weights else None

    def lanes(self, element: Attribute) -> int:
        return self.vector_bits // bits_in(element)


_AVX2 = frozenset({"avx2", "fma", "f16c", "bmi2"})
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}

_VNNI = Target("avx512-vnni", _AVX512 | {"avx512vnni"}, 512, dot_products.VNNI, (6, 4), (6, 4))

# The best comes first. Beside each are the CPUs that LLVM knows to have it.
_FAMILIES = {
    replace(
        _VNNI,
        name="avx512-bf16",
        features=_VNNI.features | {"avx512bf16"},
        bf16_dot_product=dot_products.BF16_PAIRS,
    ): "cooperlake sapphirerapids emeraldrapids graniterapids znver4 znver5",
    _VNNI: "cascadelake icelake-client icelake-server tigerlake rocketlake",
    Target("avx512", _AVX512, 512, dot_products.BYTE_PAIRS, (5, 4), (6, 4)): (
        "x86-64-v4 skylake-avx512 cannonlake"
    ),
    Target("avx-vnni", _AVX2 | {"avxvnni"}, 256, dot_products.VNNI, (6, 2), (6, 2)): (
        "alderlake raptorlake meteorlake arrowlake lunarlake pantherlake sierraforest"
    ),
    Target("avx2", _AVX2, 256, dot_products.BYTE_PAIRS, (2, 4), (6, 2)): (
        "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3"
    ),
    Target("sse2", frozenset({"sse2"}), 128, dot_products.WORD_PAIRS, (4, 2), (4, 2), False): (
        "x86-64 x86-64-v2 core2 nehalem westmere sandybridge ivybridge goldmont tremont"
    ),
    Target("neon", frozenset({"neon"}), 128, dot_products.PORTABLE, (4, 4), (6, 4)): "",
    Target("portable", frozenset(), 128, dot_products.PORTABLE, (4, 2), (4, 2), False): "generic",
}
CPUS = {cpu: target for target, cpus in _FAMILIES.items() for cpu in cpus.split()}


@cache
def host_features() -> dict[str, bool]:
    import llvmlite.binding as llvm  # pyright: ignore[reportMissingTypeStubs]

    return dict(llvm.get_host_cpu_features())


def missing_here(target: Target) -> list[str]:
    return sorted(feature for feature in target.features if not host_features().get(feature))


def target_for(cpu: str) -> Target:
    if cpu == HOST:
        return next(target for target in _FAMILIES if not missing_here(target))
    if cpu not in CPUS:
        near = get_close_matches(cpu, CPUS) or [HOST, *CPUS]
        raise Error(f"unknown cpu {cpu!r}; try one of {', '.join(near)}")
    return CPUS[cpu]
