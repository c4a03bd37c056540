"""`narrowcast-opt`: read a module, run passes on it and print it."""

from xdsl.xdsl_opt_main import xDSLOptMain

from narrowcast.frontends.mlir import new_context
from narrowcast.registry import PASSES


class Opt(xDSLOptMain):
    def register_all_dialects(self) -> None:
        self.ctx = new_context()

    def register_all_passes(self) -> None:
        super().register_all_passes()
        self.available_passes.update(PASSES)


def main() -> None:
    Opt().run()
