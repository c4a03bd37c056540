"""Generates a pool of threads, and the way that a caller shares out a job in it.

The caller offers each worker its piece, does its own, and takes back any that has not been
started. So it waits only for work that is under way, and a worker's absence is never a fault.
"""

from functools import cache
from typing import Any

from llvmlite import ir

from narrowcast.lowering.cpu import thresholds
from narrowcast.lowering.llvm.loops import counting
from narrowcast.lowering.llvm.parts import SHARE, Job
from narrowcast.lowering.llvm.types import BOOL, NULL, POINTER, SIZE, call, not_null, variable
from narrowcast.runtime import jit
from narrowcast.runtime.threads import JOBS, MAX_THREADS, RUN
from narrowcast.runtime.threads.cores import define_count_cores
from narrowcast.runtime.threads.distance import measure_distance, useful_threads
from narrowcast.runtime.threads.memory import (
    BLOCK_WORDS,
    POOL_WORDS,
    Routine,
    Seat,
    Shared,
    State,
    Words,
)
from narrowcast.runtime.threads.systems import System
from narrowcast.runtime.threads.workers import Workers

# Work may take this many times as long as its estimate, without that counting as a break.
_ESTIMATE_MARGIN = 8


def define_share(module: ir.Module, limit: Any) -> None:
    """Define the function that a kernel calls. The word at `limit` is the most threads to use."""
    function = module.globals[SHARE]
    function.linkage = "private"
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(call(builder, RUN, POINTER, [*function.args, Words(builder, limit).get(0)]))


@cache
def pool_image(system: System) -> bytes:
    """An object file with a pool in it, for all the programs of a Python process."""
    code = ir.Module()
    pool = Pool(code, system)
    for function in pool.run, pool.workers.forget, pool.define_jobs():
        function.linkage = ""
    machine = jit.target_machine("generic")
    return machine.emit_object(jit.optimized(code, machine))


class Pool:
    def __init__(self, module: ir.Module, system: System) -> None:
        type = ir.ArrayType(SIZE, POOL_WORDS)
        self.memory, self.system = variable(module, "pool", type, type(None)), system
        self.memory.align = 8 * BLOCK_WORDS
        self.workers = Workers(self.memory, system)
        self._count_cores = define_count_cores(self.memory)
        self.run = self._define_run()

    @staticmethod
    def claim(b: Routine) -> Any:
        """Whether the pool was free, and is now this thread's."""
        return b.shared.swap(Shared.BUSY, 0, 1)

    def define_jobs(self) -> ir.Function:
        """How many jobs the worker in a seat has taken."""
        b = Routine(self.memory, JOBS, SIZE, SIZE)
        b.ret(b.seat(b.function.args[0]).get(Seat.JOBS))
        return b.function

    def _define_run(self) -> ir.Function:
        b = Routine(self.memory, RUN, POINTER, *Job.types(), SIZE)
        *arguments, limit = b.function.args
        job, alone = Job(*arguments), b.append_basic_block("alone")

        def allowed(cores: Any) -> Any:
            seats = b.sub(SIZE(MAX_THREADS), b.shared.get(Shared.REFUSED))
            return b.least(seats, b.select(b.test(limit, ">", 0), limit, cores))

        # Only looking keeps the cache line shared among callers that find the pool busy.
        with b.if_then(b.or_(b.test(limit, "==", 1), b.test(b.shared.get(Shared.BUSY), "!=", 0))):
            b.branch(alone)
        with b.if_then(b.not_(self.claim(b))):
            b.branch(alone)
        useful = useful_threads(b, job)
        # One core may have become more, so it is worth counting them again.
        cores = call(b, "llvm.smax", SIZE, [b.shared.get(Shared.CORES), SIZE(2)], SIZE)
        with (
            b.when(self._awake(b), "<", b.least(useful, allowed(cores))),
            b.when(earned := self._earn_workers(b, job.work), ">", 0),
        ):
            b.call(self._count_cores, [])
            most = b.least(useful, allowed(b.shared.get(Shared.CORES)))
            b.call(self.workers.rouse, [b.least(most, b.add(self._awake(b), earned))])
        most = allowed(b.shared.get(Shared.CORES))
        threads = b.least(useful, most, self._awake(b))
        inner_is_wider = b.test(b.least(job.inner_threads, most), ">=", b.shl(job.count, SIZE(1)))
        with b.if_then(b.or_(b.test(threads, "<", 2), inner_is_wider)):
            b.shared.set(Shared.BUSY, 0, "release")
            b.branch(alone)
        self._offer(b, job, threads)
        b.call(self.workers.perform, [SIZE(0)])
        measure_distance(b, b.seat(b.sub(threads, SIZE(1))))
        message = self._collect(b, threads)
        b.shared.set(Shared.BUSY, 0, "release")
        b.ret(message)

        b.position_at_end(alone)
        b.ret(b.call(job.body, [job.captures, SIZE(0), job.count, job.seat]))
        return b.function

    def _awake(self, b: Routine) -> Any:
        """The seats before the first whose worker is not looking for work."""
        missing = b.not_(b.or_(b.shared.get(Shared.AWAKE), SIZE(1)))
        return call(b, "llvm.cttz", SIZE, [missing, BOOL(0)], SIZE)

    def _earn_workers(self, b: Routine, work: Any) -> Any:
        """How many workers to wake. That is a system call, which a lone short job cannot repay."""
        now = b.now()
        goes_on = b.test(b.sub(now, b.shared.get(Shared.BREAK)), "<", 0)
        backlog = b.add(work, b.select(goes_on, b.shared.get(Shared.BACKLOG), SIZE(0)))
        allowance = b.add(b.mul(work, SIZE(_ESTIMATE_MARGIN)), SIZE(thresholds.SPIN_TIME))
        b.shared.set(Shared.BREAK, b.add(now, allowance))
        b.shared.set(Shared.BACKLOG, b.urem(backlog, SIZE(thresholds.WAKE_WORK)))
        return b.udiv(backlog, SIZE(thresholds.WAKE_WORK))

    def _offer(self, b: Routine, job: Job, threads: Any) -> None:
        is_long = b.test(job.work, ">=", b.mul(threads, SIZE(thresholds.LONG_SHARE)))
        many = b.least(job.count, b.mul(threads, SIZE(thresholds.PIECES_PER_LONG_SHARE)))
        with b.if_then(is_long):
            b.shared.set(Shared.NEXT_PIECE, threads)
        fields = {
            Seat.BODY: job.body,
            Seat.CAPTURES: job.captures,
            Seat.COUNT: job.count,
            Seat.PIECES: b.select(is_long, many, threads),
            Seat.DRAWS: b.zext(is_long, SIZE),
            Seat.MODE: self.system.get_mode(b),
            Seat.MESSAGE: NULL,
        }
        with counting(b, SIZE(0), threads, SIZE(1)) as loop:
            seat = b.seat(loop.index)
            for field, value in fields.items():
                seat.set(field, value)
            seat.set(Seat.STATE, State.OFFERED, "release")

    def _collect(self, b: Routine, threads: Any) -> Any:
        """Finish the job, and give the message of the first piece that failed."""
        with counting(b, SIZE(1), threads, SIZE(1)) as loop:
            seat = b.seat(loop.index)
            with (
                b.when(seat.get(Seat.STATE), "==", State.OFFERED),
                b.if_then(seat.swap(Seat.STATE, State.OFFERED, State.IDLE)),
            ):
                b.call(self.workers.perform, [loop.index])
        b.seat(0).set(Seat.STATE, State.IDLE)
        earliest, message, spins = b.local(2**63 - 1), b.local(NULL), b.local(0)
        with counting(b, SIZE(0), threads, SIZE(1)) as loop:
            seat = b.seat(loop.index)
            with b.repeat() as leave_if:
                leave_if(b.test(seat.get(Seat.STATE, "acquire"), "==", State.IDLE))
                self.workers.relax(b, spins, thresholds.CALLER_PAUSES_PER_YIELD)
            with (
                b.if_then(not_null(b, seat.pointer(Seat.MESSAGE)), likely=False),
                b.when(piece := seat.get(Seat.FAILED_PIECE), "<", earliest.get(0)),
            ):
                earliest.set(0, piece)
                message.set(0, seat.pointer(Seat.MESSAGE))
        return message.pointer(0)
