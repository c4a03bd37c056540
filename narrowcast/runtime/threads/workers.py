"""Generates the life of a pool's workers: how they start, wait, work, sleep and end."""

from typing import Any

from llvmlite import ir

from narrowcast.lowering.cpu import thresholds
from narrowcast.lowering.llvm.loops import counting
from narrowcast.lowering.llvm.parts import PART
from narrowcast.lowering.llvm.types import (
    INT,
    NULL,
    POINTER,
    SIZE,
    VOID,
    call,
    constant_text,
    not_null,
    on_stack,
)
from narrowcast.runtime.threads import FORGET, MAX_THREADS
from narrowcast.runtime.threads.memory import (
    POOL_WORDS,
    Routine,
    Seat,
    Shared,
    State,
    Words,
)
from narrowcast.runtime.threads.systems import System

THREAD_NAME = "narrowcast"

_FUTEX_WAIT_PRIVATE, _FUTEX_WAKE_PRIVATE = 128, 129
_SIG_SETMASK = 2
_SIGNAL_SET_WORDS = 16


class Workers:
    """Its functions, but for `perform` and `forget`, are for the thread that has the pool."""

    def __init__(self, pool: Any, system: System) -> None:
        self.pool, self.system = pool, system
        self.perform = self._define_perform()
        self.forget = self._define_forget()
        self.rouse = self._define_rouse(self._define_work())
        self.stop = self._define_stop()

    def relax(self, b: Routine, spins: Words, period: int) -> Any:
        """One turn of a waiting loop. Tells whether it offered the core to another thread."""
        self.system.pause(b)
        spins.set(0, turns := b.add(spins.get(0), SIZE(1)))
        yields = b.test(b.urem(turns, SIZE(period)), "==", 0)
        with b.if_then(yields):
            b.libc("sched_yield")
        return yields

    def _futex(self, b: Routine, seat: Words, operation: int) -> None:
        """Wait while `ASLEEP` is 1, or wake the one thread that does. Words are little-endian."""
        arguments = seat.at(Seat.ASLEEP), SIZE(operation), SIZE(1), NULL
        b.variadic("syscall", SIZE, 1, SIZE(self.system.futex), *arguments)

    def _wake(self, b: Routine, seat: Words) -> None:
        seat.set(Seat.ASLEEP, 0, "seq_cst")
        self._futex(b, seat, _FUTEX_WAKE_PRIVATE)

    def _define_perform(self) -> ir.Function:
        """Do the job of a seat, as far as its first failure."""
        b = Routine(self.pool, "pool.perform", VOID, SIZE)
        (number,) = b.function.args
        seat, current = b.seat(number), b.local(number)
        body, captures = seat.get(Seat.BODY, type=PART.as_pointer()), seat.pointer(Seat.CAPTURES)
        count, pieces, draws = map(seat.get, (Seat.COUNT, Seat.PIECES, Seat.DRAWS))
        with b.repeat() as leave_if:
            piece = current.get(0)
            ends = (b.udiv(b.mul(count, n), pieces) for n in (piece, b.add(piece, SIZE(1))))
            message = b.call(body, [captures, *ends, number])
            with b.if_then(not_null(b, message), likely=False):
                seat.set(Seat.MESSAGE, message)
                seat.set(Seat.FAILED_PIECE, piece)
                b.ret_void()
            leave_if(b.test(draws, "==", 0))
            current.set(0, following := b.shared.update(Shared.NEXT_PIECE, "add", 1))
            leave_if(b.test(following, ">=", pieces))
        b.ret_void()
        return b.function

    def _define_work(self) -> ir.Function:
        """A worker's thread, which is given the number of its seat."""
        b = Routine(self.pool, "pool.work", POINTER, POINTER)
        number = b.ptrtoint(b.function.args[0], SIZE)
        seat = b.seat(number)
        with b.repeat():
            self._await_work(b, number)
            with b.if_then(seat.swap(Seat.STATE, State.OFFERED, State.TAKEN)):
                with b.when(mode := seat.get(Seat.MODE), "!=", self.system.get_mode(b)):
                    self.system.set_mode(b, mode)
                b.call(self.perform, [number])
                seat.set(Seat.JOBS, b.add(seat.get(Seat.JOBS), SIZE(1)))
                seat.set(Seat.STATE, State.IDLE, "release")
        b.unreachable()
        return b.function

    def _await_work(self, b: Routine, number: Any) -> None:
        seat, spins, since = b.seat(number), b.local(0), b.local(0)
        with b.repeat() as leave_if:
            leave_if(b.test(state := seat.get(Seat.STATE), "==", State.OFFERED))
            with b.when(state, "==", State.QUIT):
                b.ret(NULL)
            with b.if_then(self.relax(b, spins, thresholds.PAUSES_PER_YIELD)):
                now = b.now()
                with b.when(spins.get(0), "==", thresholds.PAUSES_PER_YIELD):
                    since.set(0, now)
                with b.when(b.sub(now, since.get(0)), ">", thresholds.SPIN_TIME):
                    self._sleep(b, number)
                    spins.set(0, 0)

    def _sleep(self, b: Routine, number: Any) -> None:
        """A job that is offered just now may be missed. Its caller then takes it back."""
        seat, bit = b.seat(number), b.shl(SIZE(1), number)
        seat.set(Seat.ASLEEP, 1, "seq_cst")
        b.shared.update(Shared.AWAKE, "and", b.not_(bit))
        with b.repeat() as leave_if:
            leave_if(b.test(seat.get(Seat.ASLEEP, "seq_cst"), "==", 0))
            leave_if(b.test(seat.get(Seat.STATE, "seq_cst"), "!=", State.IDLE))
            self._futex(b, seat, _FUTEX_WAIT_PRIVATE)
        b.shared.update(Shared.AWAKE, "or", bit)

    def _define_rouse(self, work: ir.Function) -> ir.Function:
        """Wake or start the workers in the seats below a number."""
        b = Routine(self.pool, "pool.rouse", VOID, SIZE)
        with counting(b, SIZE(1), b.function.args[0], SIZE(1)) as loop:
            bit = b.shl(SIZE(1), loop.index)
            with b.when(b.and_(b.shared.update(Shared.AWAKE, "or", bit), bit), "==", 0):
                exists = b.test(loop.index, "<=", b.shared.get(Shared.WORKERS))
                with b.if_else(exists) as (old, new):
                    with old:
                        self._wake(b, b.seat(loop.index))
                    with new:
                        self._start(b, loop.index, work)
        b.ret_void()
        return b.function

    def _start(self, b: Routine, number: Any, work: ir.Function) -> None:
        """The thread inherits a mask that blocks all signals, which are the program's business."""
        seat = b.seat(number)
        everything, usual = (on_stack(b, SIZE, _SIGNAL_SET_WORDS) for _ in range(2))
        b.libc("sigfillset", everything)
        b.libc("pthread_sigmask", INT(_SIG_SETMASK), everything, usual)
        thread = seat.at(Seat.THREAD)
        error = b.libc("pthread_create", thread, NULL, work, b.inttoptr(number, POINTER))
        b.libc("pthread_sigmask", INT(_SIG_SETMASK), usual, NULL)
        with b.when(error, "!=", 0):
            b.shared.update(Shared.AWAKE, "xor", b.shl(SIZE(1), number))
            b.shared.set(Shared.REFUSED, b.sub(SIZE(MAX_THREADS), number))
            b.ret_void()
        b.shared.set(Shared.WORKERS, number)
        name = constant_text(b.module, THREAD_NAME)
        call(b, "pthread_setname_np", INT, [seat.get(Seat.THREAD), name])

    def _define_forget(self) -> ir.Function:
        """Make the pool new and free. It must have no threads, as in the child of a fork."""
        b = Routine(self.pool, FORGET, VOID)
        with counting(b, SIZE(Shared.BUSY + 1), SIZE(POOL_WORDS), SIZE(1)) as loop:
            b.shared.set(loop.index, 0)
        b.shared.set(Shared.BUSY, 0, "release")
        b.ret_void()
        return b.function

    def _define_stop(self) -> ir.Function:
        """End the workers, and give the pool up."""
        b = Routine(self.pool, "pool.stop", VOID)
        seats = b.add(b.shared.get(Shared.WORKERS), SIZE(1))
        with counting(b, SIZE(1), seats, SIZE(1)) as loop:
            seat = b.seat(loop.index)
            seat.set(Seat.STATE, State.QUIT, "seq_cst")
            self._wake(b, seat)
            b.libc("pthread_join", seat.get(Seat.THREAD), NULL)
        b.call(self.forget, [])
        b.ret_void()
        return b.function
