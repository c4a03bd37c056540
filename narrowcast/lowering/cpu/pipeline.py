"""The `lower-to-cpu` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from narrowcast.lowering.bufferize import BufferizePass
from narrowcast.lowering.cpu.block_reductions import BlockReductionsPass
from narrowcast.lowering.cpu.choose_layouts import ChooseLayoutsPass
from narrowcast.lowering.cpu.fold_symmetries import FoldSymmetriesPass
from narrowcast.lowering.cpu.pack_weights import PackWeightsPass
from narrowcast.lowering.cpu.share_work import ShareWorkPass
from narrowcast.lowering.cpu.targets import HOST, target_for
from narrowcast.lowering.cpu.tile_contractions import TileContractionsPass
from narrowcast.lowering.cpu.vectorize import VectorizePass
from narrowcast.lowering.cpu.winograd import WinogradPass
from narrowcast.lowering.expand_halves import ExpandHalvesPass
from narrowcast.lowering.expand_math import ExpandMathPass
from narrowcast.lowering.fold_constants import PACKING_GROWTH, FoldConstantsPass
from narrowcast.lowering.fuse_nests import FuseNestsPass
from narrowcast.lowering.join_loops import JoinLoopsPass
from narrowcast.lowering.pipeline import fusion_steps
from narrowcast.lowering.plan_memory import PlanMemoryPass
from narrowcast.lowering.simplify import SimplifyPass
from narrowcast.lowering.specialize_strides import SpecializeStridesPass

CPU = "narrowcast.cpu"
"""On a lowered module: the CPU that it is for."""


@dataclass(frozen=True)
class LowerToCpuPass(ModulePass):
    """Take linalg on tensors to loops on vectors and buffers, ready for LLVM.

    `cpu` is an LLVM name such as `haswell`, or `host` for this machine. With `parallel`, large
    work is shared out among threads.
    """

    name = "lower-to-cpu"
    cpu: str = HOST
    parallel: bool = False

    def steps(self) -> list[ModulePass]:
        target = target_for(self.cpu)
        return [
            *fusion_steps(),
            ChooseLayoutsPass(),
            WinogradPass(),
            FoldSymmetriesPass(),
            PackWeightsPass(self.cpu),
            FoldConstantsPass(PACKING_GROWTH),
            FuseNestsPass(),
            BlockReductionsPass(),
            BufferizePass(),
            SpecializeStridesPass(),
            JoinLoopsPass(),
            *([ShareWorkPass(self.cpu)] if self.parallel else []),
            TileContractionsPass(self.cpu, self.parallel),
            VectorizePass(self.cpu),
            ExpandHalvesPass(target.converts_f16),
            ExpandMathPass(target.has_fma, target.has_min_max),
            SimplifyPass(),
            PlanMemoryPass(),
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.steps():
            step.apply(ctx, op)
        op.attributes[CPU] = StringAttr(self.cpu)
