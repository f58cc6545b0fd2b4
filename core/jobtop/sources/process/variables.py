"""Reads the local variables in the program's own frames of a Python process, and masks the secrets."""

from jobtop.masking import mask_text
from jobtop.masking.names import likelihood_of
from jobtop.masking.values import MASK, Likelihood
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import Frame, Local
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.py_spy import DeniedError, StackError, dump
from jobtop.sources.process.stacks import check_python, frames_of

MAX_VARIABLES, MAX_VALUE, MAX_NAME = 500, 80, 100


def read_locals(process: ProcessId) -> tuple[tuple[Local, ...], list[Frame]]:
    """The variables from the main thread's innermost frame on, and its own frames. Raises StackError."""
    procfs = Procfs()
    check_python(procfs, process)
    try:
        threads = dump(process.pid, with_locals=True)
    except DeniedError:
        raise StackError("the kernel forbids reading its memory, as Yama does; run jobtop as root") from None
    check_python(procfs, process)  # its pid may have passed to another process meanwhile
    variables = [
        Local(
            frame.file, frame.function, variable.name[:MAX_NAME], masked_value(variable.name, variable.repr)
        )
        for thread in reversed(threads)
        for frame, dumped in frames_of(thread)
        if not frame.library
        for variable in dumped.locals or ()
        if variable.repr is not None
    ]
    own = [frame for main in threads[-1:] for frame, _ in frames_of(main) if not frame.library]
    return tuple(variables[:MAX_VARIABLES]), own


def masked_value(name: str, value: str) -> str:
    """A value for showing. A name that hints at a secret hides all of it, which may be in any container."""
    likelihood = likelihood_of(name)
    is_count = value.isdigit() and len(value) < 6 and likelihood < Likelihood.PASSWORD
    if likelihood and not is_count:
        return MASK
    masked = mask_text(value)
    return masked if len(masked) <= MAX_VALUE else f"{masked[: MAX_VALUE - 3]}..."
