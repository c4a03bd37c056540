"""From our recurrent and quantization ops to upstream dialects."""

from narrowcast.lowering.to_linalg.convert import ConvertToLinalgPass

__all__ = ["ConvertToLinalgPass"]
