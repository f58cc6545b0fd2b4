"""Measures the data that an object keeps outside the collector's sight, such as an array's or a tensor's.

Each function is given the object, and the class that is written in C, whose methods no subclass can replace.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jobtop.actions.heap.in_job.classes import attempt, bases_of, class_dict, class_name, namespace

MAX_GRAPH = 20_000  # nodes of autograd graphs that one variable's walk follows


class Buffer:
    __slots__ = ("gpu", "key", "size", "used")

    def __init__(
        self, size: "int | None", key: int = 0, used: "int | None" = None, gpu: bool = False
    ) -> None:
        self.size = size or 0
        self.key = key  # the same for every view of it, or 0 if it has no views
        self.used = self.size if used is None else used  # the part that this view shows
        self.gpu = gpu


def _array(array: "Any", cls: "Any") -> Buffer:
    owner = array
    while issubclass(type(base := cls.base.__get__(owner)), cls):
        owner = base
    if class_name(type(base)) == "mmap":  # the kernel can drop a file's pages
        return Buffer(0)
    return Buffer(cls.nbytes.__get__(owner), id(owner), cls.nbytes.__get__(array))


def array_objects(array: "Any", cls: "Any", limit: int) -> "tuple[list[Any], int]":
    """A sample of the objects in an array of objects, and how many it has."""
    if cls.dtype.__get__(array).kind != "O":
        return [], 0
    length = cls.size.__get__(array)
    return [
        attempt(cls.item, array, index) for index in range(length - 1, -1, -(length // limit + 1))
    ], length


def _is_plain(tensor: "Any") -> bool:
    """Whether PyTorch can answer for it without the job's code. A wrapper's data is in its attributes."""
    return not any(
        "__torch_dispatch__" in class_dict(base) and class_name(base) not in ("Tensor", "TensorBase")
        for base in bases_of(type(tensor))
    )


def _tensor(tensor: "Any", cls: "Any") -> Buffer:
    if not _is_plain(tensor):
        return Buffer(0)
    device = cls.device.__get__(tensor).type
    if device not in ("cpu", "cuda", "xpu"):  # a lazy device would compute the tensor in order to answer
        return Buffer(0)
    used = (attempt(cls.numel, tensor) or 0) * cls.element_size(tensor)
    if str(cls.layout.__get__(tensor)) != "torch.strided":
        return Buffer(0)
    storage = attempt(cls.untyped_storage, tensor) if hasattr(cls, "untyped_storage") else None
    if storage is None:
        return Buffer(used, gpu=device != "cpu")
    return Buffer(storage.nbytes(), storage._cdata, used, device != "cpu")


def graph_nodes(tensor: "Any", cls: "Any", counted: "set[int]") -> int:
    """Count the nodes of a tensor's autograd graph that are not yet in `counted`.

    What they saved is not read: unpacking it runs the job's hooks, and races with a backward pass.
    """
    before = len(counted)
    nodes = [attempt(cls.grad_fn.__get__, tensor)] if _is_plain(tensor) else []
    kept = []
    while nodes and len(counted) < MAX_GRAPH:
        if (node := nodes.pop()) is None:
            continue
        number = getattr(node, "_sequence_nr", None)
        key = attempt(number) if number else id(node)  # a node's Python object lasts only while it is held
        if key not in counted:
            counted.add(key)
            kept.append(node)
            nodes += [edge[0] for edge in attempt(getattr, node, "next_functions") or ()]
    return len(counted) - before


def _by_method(name: str) -> "Callable[[Any, Any], Buffer]":
    return lambda value, cls: Buffer(attempt(getattr(cls, name, int), value))


def _image(core: "Any", cls: "Any") -> Buffer:
    width, height = core.size
    return Buffer(width * height * (1 if core.mode in ("1", "L", "P") else 4))


def _cupy_array(array: "Any", cls: "Any") -> Buffer:
    memory = cls.data.__get__(array).mem
    return Buffer(memory.size, id(memory), cls.nbytes.__get__(array), gpu=True)


def _c_data(value: "Any", cls: "Any") -> Buffer:
    return Buffer(namespace("_ctypes")["sizeof"](value) if cls._b_needsfree_.__get__(value) else 0)


# By the top-level module and the name of a class.
BUFFERS: "dict[tuple[str, str], Callable[[Any, Any], Buffer]]" = {
    ("numpy", "ndarray"): _array,
    ("torch", "TensorBase"): _tensor,
    ("torch", "_TensorBase"): _tensor,
    ("cupy", "_ndarray_base"): _cupy_array,
    ("builtins", "ImagingCore"): _image,
    ("builtins", "PyDataFrame"): _by_method("estimated_size"),  # these two are Polars'
    ("builtins", "PySeries"): _by_method("estimated_size"),
    ("pyarrow", "Array"): _by_method("get_total_buffer_size"),
    ("pyarrow", "ChunkedArray"): _by_method("get_total_buffer_size"),
    ("pyarrow", "RecordBatch"): _by_method("get_total_buffer_size"),
    ("pyarrow", "Table"): _by_method("get_total_buffer_size"),
    ("_ctypes", "_CData"): _c_data,
    ("_io", "StringIO"): _by_method("tell"),  # it has no size, and a log is written at its end
    ("_io", "BytesIO"): _by_method("__sizeof__"),
    ("array", "array"): _by_method("__sizeof__"),
    ("builtins", "bytearray"): _by_method("__sizeof__"),
    ("builtins", "bytes"): _by_method("__sizeof__"),
    ("builtins", "str"): _by_method("__sizeof__"),
}
