"""What the passes need to know about each CPU."""

from dataclasses import dataclass, replace
from difflib import get_close_matches

from xdsl.dialects.builtin import bf16, i8
from xdsl.ir import Attribute

from narrowcast.errors import Error
from narrowcast.lowering.cpu import dot_products
from narrowcast.lowering.cpu.dot_products import DotProduct
from narrowcast.lowering.cpu.host import ARM, X86, host_architecture, host_features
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
    architecture: str = X86
    panel_vectors: int = 4
    """The vectors of sums per row in a panel of weights: enough for independent chains."""
    has_masks: bool = True
    """Whether a loop's last vector is loaded and stored under a mask."""

    @property
    def converts_f16(self) -> bool:
        return not self.features.isdisjoint({"f16c", "neon"})

    @property
    def has_min_max(self) -> bool:
        """Whether a minimum or maximum that keeps NaNs is one instruction."""
        return "neon" in self.features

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

# With 6 rows of data beside their sums, LLVM spills in the loops of `sdot`.
_NEON = Target(
    *("neon", frozenset({"neon"}), 128, dot_products.LONG_PAIRS, (5, 4), (6, 4)),
    architecture=ARM,
    panel_vectors=8,
    has_masks=False,
)
_DOTPROD = replace(
    _NEON,
    name="dotprod",
    features=_NEON.features | {"dotprod"},
    dot_product=dot_products.SIGNED_DOT,
)
_I8MM = replace(
    _DOTPROD,
    name="i8mm",
    features=_DOTPROD.features | {"i8mm"},
    dot_product=dot_products.BYTE_MATRICES,
    byte_tile=(6, 4),
)
_PORTABLE = Target("portable", frozenset(), 128, dot_products.PORTABLE, (4, 2), (4, 2), False)

# The best comes first. Beside each are the CPUs that LLVM knows to have it.
_FAMILIES = {
    replace(
        _VNNI,
        name="avx512-bf16",
        features=_VNNI.features | {"avx512bf16"},
        bf16_dot_product=dot_products.BF16_PAIRS,
    ): "cooperlake sapphirerapids emeraldrapids graniterapids znver4 znver5",
    _VNNI: "cascadelake icelake-client icelake-server tigerlake rocketlake",
    Target("avx512", _AVX512, 512, dot_products.BYTE_PAIRS, (8, 1), (6, 4)): (
        "x86-64-v4 skylake-avx512 cannonlake"
    ),
    Target("avx-vnni", _AVX2 | {"avxvnni"}, 256, dot_products.VNNI, (6, 2), (6, 2)): (
        "alderlake raptorlake meteorlake arrowlake lunarlake pantherlake sierraforest"
    ),
    Target("avx2", _AVX2, 256, dot_products.BYTE_PAIRS, (8, 1), (6, 2)): (
        "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3"
    ),
    Target("sse2", frozenset({"sse2"}), 128, dot_products.WORD_PAIRS, (4, 2), (4, 2), False): (
        "x86-64 x86-64-v2 core2 nehalem westmere sandybridge ivybridge goldmont tremont"
    ),
    _I8MM: (
        "neoverse-v1 neoverse-v2 neoverse-v3 neoverse-n2 neoverse-n3 grace cobalt-100 "
        "ampere1 ampere1a ampere1b cortex-a510 cortex-a520 cortex-a710 cortex-a715 cortex-a720 "
        "cortex-a725 cortex-x2 cortex-x3 cortex-x4 cortex-x925 apple-m2 apple-m3 apple-m4 oryon-1"
    ),
    _DOTPROD: (
        "neoverse-n1 cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78 cortex-a78ae "
        "cortex-x1 apple-m1"
    ),
    _NEON: "cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73",
    replace(_PORTABLE, architecture=host_architecture()): "generic",
}
CPUS = {cpu: target for target, cpus in _FAMILIES.items() for cpu in cpus.split()}


def missing_here(target: Target) -> list[str]:
    return sorted(feature for feature in target.features if not host_features().get(feature))


def target_for(cpu: str) -> Target:
    if cpu == HOST:
        return next(target for target in _FAMILIES if not missing_here(target))
    if cpu not in CPUS:
        near = get_close_matches(cpu, CPUS) or [HOST, *CPUS]
        raise Error(f"unknown cpu {cpu!r}; try one of {', '.join(near)}")
    return CPUS[cpu]
