"""Notes on what a pass chose not to do. They go to the `narrowcast` logger as warnings."""

import logging

from xdsl.ir import Operation

from narrowcast.errors import place_of


def remark(op: Operation, text: str) -> None:
    """Log `text` at the op's place; the record also carries `op` and `text`."""
    logging.getLogger("narrowcast").warning(
        "%s: remark: %s", place_of(op), text, extra={"op": op, "text": text}
    )
