"""The `lower-to-gpu` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from narrowcast.dialects import machine
from narrowcast.lowering.bufferize import BufferizePass
from narrowcast.lowering.expand_halves import ExpandHalvesPass
from narrowcast.lowering.expand_math import ExpandMathPass
from narrowcast.lowering.fold_constants import FoldConstantsPass
from narrowcast.lowering.gpu.expand_device_math import ExpandDeviceMathPass
from narrowcast.lowering.gpu.forward_copies import ForwardCopiesPass
from narrowcast.lowering.gpu.fuse_rows import FuseRowsPass
from narrowcast.lowering.gpu.keep_on_device import KeepOnDevicePass
from narrowcast.lowering.gpu.map_nests import MapNestsPass
from narrowcast.lowering.gpu.outline_kernels import OutlineKernelsPass
from narrowcast.lowering.gpu.parallel_loops import FindParallelLoopsPass, SpreadLoopsPass
from narrowcast.lowering.gpu.persist_loops import PersistLoopsPass
from narrowcast.lowering.gpu.split_reductions import SplitReductionsPass
from narrowcast.lowering.gpu.targets import DEFAULT_ARCH, target_for
from narrowcast.lowering.gpu.tile_matmuls import TileMatmulsPass
from narrowcast.lowering.hoist_checks import HoistChecksPass
from narrowcast.lowering.join_loops import JoinLoopsPass
from narrowcast.lowering.pipeline import fusion_steps
from narrowcast.lowering.plan_memory import PlanMemoryPass
from narrowcast.lowering.simplify import SimplifyPass

GPU = "narrowcast.gpu"
"""On a lowered module: the architecture that it is for."""

GPU_CHUNK_ROWS = 4096
"""For `convert-to-linalg`: each chunk of a recurrent layer costs three launches."""


@dataclass(frozen=True)
class LowerToGpuPass(ModulePass):
    """Take linalg on tensors to GPU kernels, and host code that launches them.

    `arch` is `sm_80` or `sm_90`, and then any overrides of its numbers: `"sm_90:loop_warps=2"`.
    """

    name = "lower-to-gpu"
    arch: str = DEFAULT_ARCH

    def steps(self) -> list[ModulePass]:
        return [
            *fusion_steps(),
            FoldConstantsPass(),
            KeepOnDevicePass(),
            BufferizePass(),
            HoistChecksPass(),
            FindParallelLoopsPass(),
            ForwardCopiesPass(),
            FuseRowsPass(),
            PersistLoopsPass(self.arch),
            TileMatmulsPass(self.arch),
            JoinLoopsPass(dynamic=False),
            SplitReductionsPass(self.arch),
            MapNestsPass(self.arch),
            ExpandHalvesPass(),
            ExpandDeviceMathPass(),
            ExpandMathPass(),
            SimplifyPass(),
            SpreadLoopsPass(),
            OutlineKernelsPass(),
            PlanMemoryPass(),
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_for(self.arch)
        for step in self.steps():
            step.apply(ctx, op)
        for inner in op.walk():
            if isinstance(inner, machine.AllocOp):
                inner.on_stack = None
        op.attributes[GPU] = StringAttr(target.name)
