"""The steps of a random program that hold other steps, and the choice among all of them."""

from contextlib import contextmanager

import numpy as np
from support.linalg_programs.tensor_ops import TensorOpWriter
from support.linalg_programs.writer import Value, listed, names_of, types_of

MAX_ELEMENTS = 6000


class ProgramWriter(TensorOpWriter):
    depth = 0

    @contextmanager
    def inside(self, *arguments):
        outer, self.scope, self.depth = self.scope, [*self.scope, *arguments], self.depth + 1
        yield
        self.scope, self.depth = outer, self.depth - 1

    def next_state(self, state):
        """New values for some state: updates of it, each other's values, or anything else."""
        for _ in range(self.random.randint(0, 2)):
            self.step()
        following = []
        for value in state:
            ways = [self.elementwise, lambda value: [self.tensor(value.shape)]]
            if value.shape and all(value.shape):
                ways.append(self.insert_slice)
            new = self.keep(self.random.choice(ways)(value)[0])
            following.append(new if new.type == value.type else self.cast(new, value.type))
        return following

    def state(self):
        first = self.pick()
        return [first, *(self.tensor(first.shape) for _ in range(self.random.randint(0, 2)))]

    def renamed(self, values):
        return [Value(self.name(), value.shape, value.type) for value in values]

    def start_loop(self, trips, initial):
        bounds = f"{self.index(0)} to {self.index(trips)} step {self.index(1)}"
        state, results = self.renamed(initial), self.renamed(initial)
        pairs = ", ".join(f"{new.name} = {old.name}" for new, old in zip(state, initial))
        self.lines.append(
            f"{names_of(results)} = scf.for {self.name()} = {bounds} iter_args({pairs}) "
            f"-> ({types_of(state)}) {{"
        )
        return state, results

    def finish(self, values, closing="}"):
        self.lines += [f"scf.yield {names_of(values)} : {types_of(values)}", closing]

    def loop(self):
        state, results = self.start_loop(self.random.randint(0, 3), self.state())
        with self.inside(*state):
            self.finish(self.next_state(state))
        return results

    def growing_loop(self):
        part, trips = self.static(self.sliceable()), self.random.randint(0, 3)
        sizes = ["?", *part.shape[1:]]
        (state,), (result,) = self.start_loop(trips, [self.cast(part, self.type(sizes))])
        with self.inside():
            parts = [state, self.static(self.elementwise(part)[0])]
            self.random.shuffle(parts)
            self.finish([Value(self.joined(parts, 0, sizes), (), state.type)])
        return [Value(result.name, (part.shape[0] * (trips + 1), *part.shape[1:]), result.type)]

    def while_loop(self):
        initial = self.state()
        zero, one, trips = self.index(0), self.index(1), self.index(self.random.randint(0, 3))
        before, after, results = (self.renamed(initial) for _ in range(3))
        i, j, types = self.name(), self.name(), f"index, {types_of(initial)}"
        pairs = ", ".join(f"{new.name} = {old.name}" for new, old in zip(before, initial))
        self.lines.append(
            f"{self.name()}, {names_of(results)} = scf.while ({i} = {zero}, {pairs}) : "
            f"({types}) -> ({types}) {{"
        )
        with self.inside(*before):
            passed = self.next_state(before) if self.random.random() < 0.5 else before
            goes_on = self.emit(f"arith.cmpi slt, {i}, {trips} : index")
        arguments = ", ".join(f"{value.name}: {value.type}" for value in after)
        self.lines += [
            f"scf.condition({goes_on}) {i}, {names_of(passed)} : {types}",
            f"}} do {{ ^body({j}: index, {arguments}):",
        ]
        with self.inside(*after):
            counter = Value(self.emit(f"arith.addi {j}, {one} : index"), (), "index")
            self.finish([counter, *self.next_state(after)])
        return results

    def branches(self):
        state, source = self.state(), self.sliceable()
        origin = listed(self.index(0) for _ in source.shape)
        element = self.emit(f"tensor.extract {source.name}{origin} : {source.type}")
        comparison = "cmpf olt" if self.kind == "f" else "cmpi slt"
        condition = self.emit(f"arith.{comparison}, {element}, {self.scalar(0)} : {self.element}")
        results = self.renamed(state)
        self.lines.append(f"{names_of(results)} = scf.if {condition} -> ({types_of(state)}) {{")
        for closing in ("} else {", "}"):
            with self.inside():
                self.finish(
                    self.next_state(state) if self.random.random() < 0.7 else state, closing
                )
        return results

    def step(self):
        steps = [
            *[self.elementwise] * 3,
            *[self.matmul, self.insert_slice] * 2,
            *(self.reduction, self.convolution, self.extract_slice, self.move_element),
            *(self.reshape, self.concat, self.pad),
        ]
        if self.depth < 2:
            steps += [self.loop, self.loop, self.growing_loop, self.while_loop, self.branches]
        for value in self.random.choice(steps)():
            if np.prod(value.shape) <= MAX_ELEMENTS:
                self.keep(value)
