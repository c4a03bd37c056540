"""The result of tuning: the narrowed module, and the figures behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike

from xdsl.dialects.builtin import ModuleOp

from narrowcast.analysis import report
from narrowcast.explanation import LayerPrecision, table
from narrowcast.files import check_text_output, replacing
from narrowcast.frontends.mlir import to_text


@dataclass(frozen=True)
class Point:
    """One assignment of precisions to the whole model."""

    error: float
    seconds: float
    weight_bytes: int


@dataclass(frozen=True)
class Decision:
    layer: LayerPrecision
    seconds: Mapping[str, float]
    """The layer's own time in each precision that it may take."""
    errors: Mapping[str, float]
    """The model's error with just this layer narrowed, and the pinned ones."""


@dataclass(frozen=True)
class Tuning:
    """Printing it gives a table."""

    module: ModuleOp = field(repr=False)
    """It holds the whole decision, so compiling it needs no options."""
    layers: Sequence[Decision] = field(repr=False)
    max_error: float
    result: Point
    baseline: Point
    """The model as it is written."""
    trials: Sequence[Point] = field(repr=False)
    """Their errors are measured. Their times and sizes are sums over the layers."""
    verdict: str
    """Why the search has narrowed nothing. It is empty otherwise."""
    measure: str
    verification: str
    is_timed: bool
    """Whether the times are measured, and not the caller's."""

    @property
    def precisions(self) -> dict[str, str]:
        return {each.layer.name: each.layer.precision for each in self.layers}

    @property
    def speedup(self) -> float:
        return self.baseline.seconds / self.result.seconds if self.result.seconds else 1.0

    def __str__(self) -> str:
        before, after = (report.seconds_text(x.seconds) for x in (self.baseline, self.result))
        was, now = (report.bytes_text(x.weight_bytes) for x in (self.baseline, self.result))
        lines = [
            f"error    {self.result.error:.3g} of at most {self.max_error:g}: {self.measure}",
            f"         {self.verification}",
            f"time     {before} -> {after}, {self.speedup:.2f}x as fast",
            f"weights  {was} -> {now}",
            self.verdict,
        ]
        layers = table([each.layer for each in self.layers])
        return "\n".join([layers, "", *filter(None, lines)])

    def to_mlir(self) -> str:
        return to_text(self.module, locations=True)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the module as an `.mlir` file."""
        check_text_output(path)
        with replacing(path) as stream:
            stream.write(self.to_mlir().encode())

    def to_html(self, title: str = "the model") -> str:
        return report.render("tuning.html", result=self, title=title)

    def to_svg(self) -> str:
        return report.render("tuning.svg", result=self)
