"""What a census reads: the answers of the code in `in_job/`, and the process's size as the kernel has it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Amount = Annotated[float, Meta(ge=-1e18, le=1e18)]  # the job can send anything
Text = Annotated[str, Meta(max_length=4096)]


class Amounts(Struct, frozen=True, array_like=True):
    size: Amount = 0  # bytes in RAM
    gpu: Amount = 0
    graph: Amount = 0  # nodes of autograd graphs
    opaque: Amount = 0  # objects of extensions, which do not tell their size


class Row(Struct, frozen=True):
    """What one name holds. Its path starts at a variable, as in `model`, `._modules`, `[*]`."""

    path: Annotated[tuple[Text, ...], Meta(min_length=1, max_length=32)]
    count: Amount = 0  # of the objects that have this name
    own: Amounts = Amounts()
    total: Amounts = Amounts()  # with all below it
    counted: bool = True  # the count is exact, and not scaled up from a sample
    measured: bool = True  # and so are the amounts
    kind: Text = ""
    endless: bool = False
    bound: Amount | None = None
    view_of: Amount | None = None
    site: tuple[Text, int] | None = None
    owner: tuple[Text, int] | None = None  # a class of the job's, and where in the path its attribute is


class Variable(Struct, frozen=True):
    kind: Literal["global", "local", "unnamed"]
    scope: Text  # its module or its function
    file: Text
    library: bool
    rows: Annotated[tuple[Row, ...], Meta(min_length=1)]


class Garbage(Struct, frozen=True):
    """The garbage among the newest objects."""

    size: Amount
    gpu: Amount
    share: Amount  # of the objects examined
    kind: Text | None  # the likeliest class to be at fault
    file: Text | None  # where the job defines that class
    count: Amount
    all_generations: bool


class Step(Struct, frozen=True):
    variables: tuple[Variable, ...]
    garbage: Garbage | None = None
    finished: bool = False
    complete: bool = True
    files: tuple[Text, ...] = ()


class Totals(Struct, frozen=True):
    malloc: tuple[Amount, Amount] | None  # in use, and free
    blocks: Amount  # of Python's own allocator, which is about one for each object
    gpu: Amount | None
    exit_handlers: Amount
    collecting: bool
    seconds: Amount
    modules: Amount = 0


class Count(Struct):
    """One count of everything that has a name."""

    time: float
    variables: list[Variable] = field(default_factory=list)
    garbage: Garbage | None = None
    complete: bool = True  # no variable was left out, and the job's own were counted whole
    files: tuple[str, ...] = ()  # the job's own source


class Size(Struct, frozen=True):
    resident: int  # what the kernel cannot drop: the heap, shared memory and swap
    reserved: int | None  # address space for data, touched or not
    peak: int | None


class Gap(Struct):
    """The readings between two counts, when the census itself takes no memory."""

    time: float = 0.0  # its start
    sizes: list[Size] = field(default_factory=list)
    totals: list[Totals] = field(default_factory=list)
    copy_rate: float | None = None  # bytes a second that a fork stopped sharing with its parent


class Readings(Struct):
    counts: list[Count] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return self.counts[-1].time - self.counts[0].time
