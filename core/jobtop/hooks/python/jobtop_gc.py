"""Lets `jobtop gc` collect this process's garbage. Import it on the main thread of CPython 3.8 or newer.

It advertises a pipe in a memfd named jobtop-gc. When jobtop writes to that pipe, the kernel sends SIGURG to
the main thread, which collects. The hook has no thread, and SIGURG is ignored wherever the hook is gone.
`jobtop why` leaves code for the main thread to run in a second memfd, which only this user and root can open.
"""

import errno
import gc
import os
import sys
import time

_ADVERT_SIZE = 256
_LOWEST_DESCRIPTOR = 100  # clear of the numbers that programs assume are theirs
_F_SETSIG, _F_SETOWN_EX, _F_OWNER_TID = 10, 15, 0


class _Descriptor:
    """A file descriptor that each use checks, since a job may close any descriptor and reuse its number."""

    def __init__(self, number: int) -> None:
        import fcntl

        try:
            self.number = fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
        finally:
            os.close(number)
        self.stat = os.fstat(self.number)

    def is_open(self) -> bool:
        try:
            return os.path.samestat(self.stat, os.fstat(self.number))
        except OSError as error:
            if error.errno != errno.EBADF:  # a signal handler of the job's has raised it
                raise
            return False


class _Hook:
    """Collects when jobtop asks.

    The job's signal handlers can raise at any line, so nothing catches broadly.
    """

    def __init__(self, signal: int) -> None:
        self._signal = signal
        self._held: list[_Descriptor] = []
        self._busy = self._retired = self._paused = False

    def arm(self) -> bool:
        """Opens the pipe and the advert. A forked child, which has its parent's, does so again."""
        self._disarm()
        self._wanted = b""
        self._kept: dict[str, object] = {}  # what the code from the mailbox keeps between two runs
        if self._retired or self._paused:
            return False
        self._started = self._finished = self._deferred = self._runs = 0
        self._seconds = 0.0
        self._cuda_freed: int | None = None
        try:
            reader, writer = os.pipe()
            try:
                self._held.append(_Descriptor(reader))
            finally:
                self._held.append(_Descriptor(writer))  # which closes `writer` either way
            _signal_on_write(self._held[0].number, self._signal)
            self._held.append(_Descriptor(_memfd("jobtop-gc")))
            self._held.append(_Descriptor(_mailbox()))
            self._advertise()
        except (OSError, ImportError, AttributeError):  # out of descriptors, say, or no memfds
            self._disarm()
        return bool(self._held)

    def retire(self) -> None:
        self._retired = True
        self._disarm()

    def pause(self, paused: bool) -> None:
        if paused != self._paused:
            self._paused = paused
            self.arm()

    def answer(self, interrupted_file: str) -> object:
        """Runs in the signal's handler, and returns what the handler must return."""
        if not (requests := self._requests()):
            return None
        if self._busy or _is_bad_moment(interrupted_file):
            self._deferred += 1  # jobtop asks again
            self._advertise()
            return None
        self._wanted += requests
        if requests.endswith(b"w"):  # jobtop saw the thread in a wait, which may be long
            self._serve()
            return None
        # A handler can run inside a write to a file, where a finalizer that uses that file would fail.
        return _pending_call(self)

    def __bool__(self) -> bool:
        """A pending call comes here through PyObject_IsTrue, which passes exceptions on."""
        self._serve()
        return False

    def _serve(self) -> None:
        requests, self._wanted = self._wanted, b""
        try:
            self._busy = True
            if b"g" in requests or b"c" in requests:
                self._collect(cuda=b"c" in requests)
            if b"r" in requests:
                self._run()
        finally:
            self._busy = False

    def _run(self) -> None:
        """Runs the code in the mailbox, which ends at a NUL. That code writes its own answer."""
        if not self._held or not self._held[3].is_open():
            return
        self._runs += 1
        self._advertise()
        try:
            mailbox = os.open(f"/proc/self/fd/{self._held[3].number}", os.O_RDWR)
        except OSError as error:  # out of descriptors, or no longer the user that made it
            if error.errno is None:
                raise
            return
        try:
            code, whole, _ = os.pread(mailbox, os.fstat(mailbox).st_size, 0).partition(b"\0")
            if whole:
                exec(code, {"__name__": "jobtop_runner", "MAILBOX": mailbox, "KEPT": self._kept})
        finally:
            os.close(mailbox)

    def _collect(self, cuda: bool) -> None:
        try:
            self._kept.clear()  # a jobtop that was killed may have left something
            self._started += 1
            self._advertise()
            start = time.monotonic()
            self._cuda_freed = _collect(cuda)
            self._seconds = time.monotonic() - start
        finally:
            self._finished = self._started
            self._advertise()

    def _requests(self) -> bytes:
        try:
            return os.read(self._held[0].number, 1 << 16) if self._held and self._held[0].is_open() else b""
        except BlockingIOError:  # somebody else sent the signal
            return b""

    def _disarm(self) -> None:
        # The reader goes first, since the kernel signals a reader whose last writer closes.
        while self._held:
            descriptor = self._held.pop(0)
            if descriptor.is_open():
                os.close(descriptor.number)

    def _advertise(self) -> None:
        if not self._held or not self._held[2].is_open():
            return
        trigger, _, advert, mailbox = self._held
        text = (
            f'{{"protocol":1,"runtime":"Python","pid":{os.getpid()},"trigger":{trigger.number},'
            f'"inode":{trigger.stat.st_ino},"started":{self._started},"finished":{self._finished},'
            f'"deferred":{self._deferred},"seconds":{self._seconds:.4f},'
            f'"mailbox":{mailbox.number},"runs":{self._runs},'
            f'"cuda_freed":{"null" if self._cuda_freed is None else self._cuda_freed}}}'
        )
        os.pwrite(advert.number, text.ljust(_ADVERT_SIZE).encode(), 0)


class _Handler(int):
    """The signal handler. It equals 0, so `signal.getsignal` and `signal.signal` give SIG_DFL in its place.

    The job thus never holds it, and it is deleted the moment that the job takes the signal for itself.
    """

    hook: _Hook

    def __call__(self, number: int, frame: object) -> object:
        return self.hook.answer(getattr(getattr(frame, "f_code", None), "co_filename", ""))

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.hook.retire()


def _signal_on_write(reader: int, signal: int) -> None:
    import fcntl

    main_thread = b"".join(field.to_bytes(4, sys.byteorder) for field in (_F_OWNER_TID, os.getpid()))
    fcntl.fcntl(reader, _F_SETSIG, signal)
    fcntl.fcntl(reader, _F_SETOWN_EX, main_thread)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)


def _is_bad_moment(interrupted_file: str) -> bool:
    """Whether the main thread is in an import, or waits for threads whose garbage is theirs to finalize."""
    threading = sys.modules.get("threading")
    if threading and interrupted_file == threading.__file__:
        others = set(threading.enumerate()) - {threading.main_thread()}
        return not all(thread.daemon for thread in others)
    return interrupted_file.startswith("<frozen importlib")


def _pending_call(hook: _Hook) -> object:
    """Returns an object that, as it is deleted, has CPython test `hook` between two bytecodes.

    CPython deletes it after the handler has returned. A call queued any sooner would run inside the handler.
    """
    add, test = _c_function("Py_AddPendingCall"), _c_function("PyObject_IsTrue")
    if not (add and test):
        return bool(hook)
    ffi = sys.modules["_ctypes"]
    pointer = type(ffi._SimpleCData)("Pointer", (ffi._SimpleCData,), {"_type_": "P"})
    queue = __import__("_functools").partial(ffi.call_function, add, (pointer(test), pointer(id(hook))))
    return type("PendingCall", (), {"__del__": staticmethod(queue)})()


def _memfd(name: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    return _call_c("memfd_create", name.encode(), 1)  # builds for an old glibc, such as conda's, lack it


def _mailbox() -> int:
    """Returns a descriptor that gives no access, so a fork that becomes another user gains nothing by it."""
    memfd = _memfd("jobtop-mailbox")
    try:
        os.fchmod(memfd, 0o600)
        return os.open(f"/proc/self/fd/{memfd}", os.O_PATH)
    finally:
        os.close(memfd)


def _call_c(name: str, *arguments: object) -> int:
    """Returns -1 if there is no such function."""
    function = _c_function(name)
    return int(sys.modules["_ctypes"].call_function(function, arguments)) if function else -1


def _c_function(name: str) -> int:
    """Returns its address, or 0. `ctypes` would import modules that a job's own can hide."""
    try:
        ffi = __import__("_ctypes")
        return int(ffi.dlsym(ffi.dlopen(None), name))
    except ImportError:
        return 0
    except OSError as error:
        if type(error) is not OSError:
            raise
        return 0


def _collect(cuda: bool) -> "int | None":
    """Collects, and returns the bytes that PyTorch released if its CUDA cache was emptied too."""
    gc.collect()
    cuda_freed = _empty_cuda_cache() if cuda else None
    _call_c("malloc_trim", 0)  # only glibc has it
    return cuda_freed


def _empty_cuda_cache() -> "int | None":
    """Empty PyTorch's CUDA cache and return the bytes freed. It never imports PyTorch or starts CUDA."""
    try:
        cuda = sys.modules["torch"].cuda
        if not cuda.is_initialized():
            return None
        devices = range(cuda.device_count())
        before = sum(map(cuda.memory_reserved, devices))
        cuda.empty_cache()
        return int(max(before - sum(map(cuda.memory_reserved, devices)), 0))
    except (KeyError, AttributeError, RuntimeError):
        return None


def _is_hooked() -> bool:
    """Whether another copy of this file, or Julia's hook, has an advert in this process."""
    links = (os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))
    return any(link.startswith("/memfd:jobtop-gc") for link in links)


def _watch_wakeup_fd(hook: _Hook) -> None:
    """Pauses the hook while the job has a wakeup descriptor, whose every byte it may take for a SIGTERM."""
    real = sys.modules["_signal"].set_wakeup_fd

    def set_wakeup_fd(fd: int, /, **options: bool) -> object:
        before = real(fd, **options)
        # asyncio looks at which signal each byte stands for.
        hook.pause(fd != -1 and not sys._getframe(1).f_globals.get("__name__", "").startswith("asyncio."))
        return before

    for name in {"_signal", "signal"} & sys.modules.keys():
        vars(sys.modules[name])["set_wakeup_fd"] = set_wakeup_fd


def _install() -> None:
    # A program that embeds Python and keeps signals to itself has not loaded it.
    signals = sys.modules.get("_signal")
    if sys.implementation.name != "cpython" or not signals or signals.getsignal(signals.SIGURG) != 0:
        return
    if not os.path.isdir("/proc/self/fd") or _is_hooked():
        return
    handler = _Handler()
    handler.hook = hook = _Hook(signals.SIGURG)
    try:
        signals.signal(signals.SIGURG, handler)
    except ValueError:  # this is not the main thread of the main interpreter
        return
    if hook.arm():
        os.register_at_fork(after_in_child=hook.arm)
        _watch_wakeup_fd(hook)
    else:
        signals.signal(signals.SIGURG, signals.SIG_DFL)


if __name__ != "jobtop_late":  # which first checks what only a job that is already running can have done
    _install()
