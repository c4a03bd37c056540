"""The dominator tree of a region, by Lengauer and Tarjan's method; xDSL's own is quadratic."""

from collections.abc import Sequence

from xdsl.ir import Block


def dominator_tree(entry: Block) -> dict[Block, list[Block]]:
    """For each block that `entry` reaches, the blocks that it immediately dominates."""
    # From here on a block is its number in depth-first order.
    numbers: dict[Block, int] = {}
    parents: list[int] = []
    predecessors: list[list[int]] = []
    pending = [(entry, 0)]
    while pending:
        block, source = pending.pop()
        if block not in numbers:
            numbers[block] = len(parents)
            parents.append(source)
            predecessors.append([])
            successors = block.last_op.successors if block.last_op else ()
            pending.extend((successor, numbers[block]) for successor in successors)
        predecessors[numbers[block]].append(source)

    blocks = list(numbers)
    tree: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block, dominator in zip(blocks[1:], _immediate_dominators(parents, predecessors)[1:]):
        tree[blocks[dominator]].append(block)
    return tree


def _immediate_dominators(parents: Sequence[int], predecessors: Sequence[list[int]]) -> list[int]:
    nodes = range(len(parents))
    semidominator, best, dominator = list(nodes), list(nodes), list(parents)
    ancestor: dict[int, int] = {}
    waiting: list[list[int]] = [[] for _ in nodes]

    def lowest_above(node: int) -> int:
        """The node with the least semidominator on the linked path up, which gets shortened."""
        path, top = list[int](), node
        while ancestor.get(top) in ancestor:
            path.append(top)
            top = ancestor[top]
        for step in reversed(path):
            above = ancestor[step]
            best[step] = min(best[step], best[above], key=semidominator.__getitem__)
            ancestor[step] = ancestor[above]
        return best[node]

    for node in reversed(nodes[1:]):
        semidominator[node] = min(semidominator[lowest_above(p)] for p in predecessors[node])
        waiting[semidominator[node]].append(node)
        parent = ancestor[node] = parents[node]
        while waiting[parent]:
            low = lowest_above(other := waiting[parent].pop())
            dominator[other] = low if semidominator[low] < semidominator[other] else parent
    for node in nodes[1:]:
        if dominator[node] != semidominator[node]:
            dominator[node] = dominator[dominator[node]]
    return dominator
