"""The end of a step of mixed-precision training, on each rank of a job:

    mpiexec -n 2 python examples/loss_scaling.py

The loss is scaled up so that small f16 gradients survive. Each rank unscales its gradients and
checks them for inf and NaN. If any rank finds one, all skip the update and halve the scale.
"""

import sys
from pathlib import Path

import numpy as np

import narrowcast
import narrowcast.world

step = narrowcast.compile(Path(__file__).with_suffix(".mlir"))
rank = narrowcast.world.join().rank

# Each rank fits the same line to data of its own, and those of the later ranks are larger.
true_weights = np.array([2, -1, 0.5], np.float32)
x = np.random.default_rng(rank).uniform(-1, 1, (64, 3)).astype(np.float32) * (2 if rank else 1)
weights, scale = np.zeros(3, np.float32), np.float32(2**16)

skipped = 0
for _ in range(100):
    with np.errstate(over="ignore"):
        gradients = (x.T @ (x @ (weights - true_weights)) / len(x) * scale).astype(np.float16)
    weights, scale, overflow = step(weights, gradients, scale, rate=0.5)
    skipped += int(overflow)

listed = ", ".join(f"{weight:.3f}" for weight in weights)
sys.stdout.write(f"rank {rank}: skipped {skipped} steps, scale {scale:.0f}, weights {listed}\n")
