"""Keeps an NVIDIA driver's replies to jobtop's reader, so that the tests can replay them without it.

    python -m tests.support.nvml_replies record tests/nvml_replies/h100-570.json

Run it while jobs use the GPUs. It changes no setting. The file has each reply's status and bytes, and what
the reader made of them. UUIDs are replaced, and the reader asks for no serial, user or command.
"""

import argparse
import ctypes
import json
from pathlib import Path

from jobtop.sources.gpu.nvml_child import library
from jobtop.sources.gpu.nvml_child.device import Device
from jobtop.sources.gpu.nvml_child.xids import Xids

LARGEST_INPUT = 64  # bytes; a larger buffer is only written to


class Replies:
    """Stands for the library. With a `driver`, it asks that for each reply that it does not have yet."""

    def __init__(self, replies, driver=None):
        self.replies, self._driver = replies, driver

    def __getattr__(self, name):
        if self._driver and hasattr(self._driver, name) and "EventSetWait" not in name:  # that one blocks
            self.replies.setdefault(name, {})
        if name not in self.replies:
            raise AttributeError(name)
        return lambda *arguments: self._call(name, arguments)

    def _call(self, name, arguments):
        replies, key = self.replies[name], " ".join(filter(None, map(_input, arguments)))
        buffers = [argument for argument in arguments if isinstance(argument, ctypes.Array)]
        if self._driver and key not in replies:
            replies[key] = self._ask(name, arguments, buffers)
        if name == "nvmlErrorString":
            return replies.get(key, "Unknown Error").encode()
        status, *outputs = replies.get(key, str(library.NOT_SUPPORTED)).split(" ")
        for buffer, output in zip(buffers, outputs, strict=False):
            buffer.raw = bytes.fromhex(output).ljust(len(buffer), b"\0")
        return int(status)

    def _ask(self, name, arguments, buffers):
        function = getattr(self._driver, name)
        if name == "nvmlErrorString":
            function.restype = ctypes.c_char_p
            return function(*arguments).decode()
        for buffer in buffers:
            if len(buffer) > LARGEST_INPUT:
                ctypes.memset(buffer, 0, len(buffer))
        status = function(*arguments)
        if "UUID" in name:
            made_up = buffers[0].value[:4] + b"%d" % len(self.replies[name])
            buffers[0].raw = made_up.ljust(len(buffers[0]), b"\0")
        return " ".join([str(status), *(buffer.raw.rstrip(b"\0").hex() for buffer in buffers)])


def _input(argument):
    """What a reply can depend on. The only 64-bit number that varies is a time."""
    if isinstance(argument, ctypes.Array):
        return argument.raw.rstrip(b"\0").hex() if len(argument) <= LARGEST_INPUT else ""
    return "" if isinstance(argument, ctypes.c_ulonglong) else str(getattr(argument, "value", argument))


def read_all(replies):
    """What the reader makes of each GPU. It keeps the library's functions, so do this once in a process."""
    library.load = lambda: replies
    library.call("nvmlInit_v2")
    samples, xids = [], Xids()
    for index in range(library.number("nvmlDeviceGetCount_v2")):
        device = Device(index, xids)
        device.read()
        device.read_details()
        samples += device.read(detailed=True)
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["record", "replay"])
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    if options.action == "replay":
        print(json.dumps(read_all(Replies(json.loads(options.file.read_text())["replies"]))))
        return
    try:
        replies = Replies({}, library.load())
        kept = {"gpus": read_all(replies), "replies": replies.replies}
    except library.NvmlError as error:
        parser.exit(1, f"The NVIDIA driver cannot be read (NVML's error {error.status}).\n")
    options.file.write_text(json.dumps(kept, indent=1) + "\n")


if __name__ == "__main__":
    main()
