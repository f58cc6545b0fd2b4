"""What the census finds inside a job, and that it leaves the job as it was."""

import re
import sys

import pytest

from jobtop.actions.heap.growth import growing
from jobtop.actions.heap.readings import Readings
from jobtop.actions.heap.trends import Process
from jobtop.units import KIB, MIB
from tests.support.census import gaps, judge, rising, take_counts
from tests.support.collecting import python
from tests.support.needs import needs_installed

OTHERS = [pytest.param(version, marks=pytest.mark.component) for version in ("3.8", "3.10", "3.12", "3.15")]

HOLDERS = """
import asyncio, collections, functools, io, logging, queue, threading

def chunk():
    return bytearray(200_000)

class Tracker:
    everyone = []
    def __init__(self):
        self.history, self.text = [], ""

class Link:
    __slots__ = ("before", "data")

def recorder():
    seen = set()
    return lambda step: seen.add(bytes(200_000 + step))

def remember(step, memo={}):
    memo[f"secret-{step}"] = chunk()

@functools.lru_cache(maxsize=None)
def unbounded(step):
    return chunk()

@functools.lru_cache(maxsize=500)
def bounded(step):
    return chunk()

def steps():
    passed = []
    for step in range(5):
        passed.append(chunk())
        yield step

async def wait(never):
    payload = chunk()
    await never

def main():
    tracker, record, outbox, local = Tracker(), recorder(), queue.Queue(), threading.local()
    archive, metrics, last, local.rows = io.BytesIO(), {"secret": []}, None, []
    steady = collections.deque([chunk(), chunk(), chunk()], maxlen=3)
    loop = asyncio.new_event_loop()
    logging.getLogger("job").addHandler(logging.StreamHandler(io.StringIO()))
    for step in steps():
        tracker.history.append(chunk())
        tracker.text += "secret" * 40_000
        Tracker.everyone.append(chunk())
        record(step), remember(step), unbounded(step), bounded(step)
        outbox.put(chunk())
        local.rows.append(chunk())
        archive.write(chunk())
        metrics["secret"].append(chunk())
        steady.append(chunk())
        link = Link()
        link.before, link.data, last = last, chunk(), link
        del link
        logging.getLogger("job").error("secret" * 40_000)
        WAITING.append(loop.create_task(wait(loop.create_future())))
        loop.run_until_complete(asyncio.sleep(0))
        count()
    for task in WAITING:
        task.cancel()
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()

WAITING = []
main()
"""


@pytest.fixture(params=[None, *OTHERS])
def interpreter(request):
    return python(request.param) if request.param else sys.executable


def grown(counts, rate=4):
    found = growing(counts, Process(Readings(counts, gaps(rising(rate)))))
    return {str(each.name): each for each in found if each.matters and each.name.kind != "unnamed"}


def test_every_kind_of_holder_is_named_with_its_rate_and_no_value(tmp_path, interpreter):
    counts = take_counts(tmp_path, HOLDERS, interpreter)
    found = grown(counts)
    stream = next(name for name in found if name.endswith(".handlers[*].stream"))
    assert found.keys() == {
        *("tracker.history", "tracker.text", "Tracker.everyone", "record.seen", "remember.memo", "unbounded"),
        *(
            "bounded",
            "passed",
            "outbox.queue",
            "local.rows",
            "archive",
            "metrics[*]",
            "last.before",
            "WAITING",
        ),
        stream,
    }
    assert all(180 * KIB < each.rate < 260 * KIB for each in found.values())
    assert found["bounded"].rows[-1].bound == 500
    assert "secret" not in repr(counts)


def test_what_only_a_library_leads_to_is_named_by_the_jobs_class(tmp_path):
    script = """
        import logging
        class Clips:
            def __init__(self):
                self.cache = []
        logging.root.kept = [Clips()]
        for _ in range(5):
            logging.root.kept[0].cache.append(bytearray(1_000_000))
            count()
    """
    memory = judge(take_counts(tmp_path, script), resident=rising(1))
    assert memory.summary.startswith("Clips.cache grows")
    assert re.search(r"is a global of logging, and logging\..*\.kept\[\*\]\.cache holds", memory.evidence[0])


def test_numbers_are_not_said_to_hold_what_their_keys_do(tmp_path):
    script = """
        means = {}
        for step in range(5):
            means[bytes(1_000_000 + step)] = 0.5
            count()
    """
    assert "1 to 5 entries" in judge(take_counts(tmp_path, script), resident=rising(1)).summary


def test_a_long_list_is_sampled_and_its_rate_comes_from_its_length(tmp_path):
    script = """
        shared = bytes(5_000_000)
        rows = [(shared, bytearray(1000 + step % 7 * 300)) for step in range(20_000)]
        for _ in range(5):
            rows.extend((shared, bytearray(1900)) for _ in range(100))
            count()
    """
    found = judge(take_counts(tmp_path, script))
    assert (found.cause, found.holders[0].name, found.holders[0].line) == ("held", "rows", 4)
    assert found.holders[0].growth == pytest.approx(200_000, rel=0.2)
    assert "20,100 to 20,500 tuples" in found.summary


def test_garbage_is_found_and_not_collected(tmp_path, interpreter):
    script = """
        import gc

        class Episode:
            def __init__(self):
                self.frames = {"all": bytearray(1 << 20)}
                self.done = self.finish
            def finish(self): pass
            def __del__(self): finalized.append(1)

        finalized = []
        gc.collect(), gc.disable()
        for _ in range(5):
            Episode(), Episode()
            count()
        assert not finalized and not gc.isenabled()
    """
    found = judge(take_counts(tmp_path, script, interpreter), resident=rising(2))
    assert (found.cause, found.holders[0].name, found.holders[0].line) == ("garbage", "Episode", 6)
    assert found.holders[0].growth == pytest.approx(2 * MIB, rel=0.05)


def test_cycles_that_only_c_refers_to_are_not_garbage(tmp_path):
    script = """
        import ctypes

        class Request: pass

        for _ in range(5):
            request = Request()
            request.me, request.body = request, bytearray(2 << 20)
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(request))
            del request
            count()
    """
    found = judge(take_counts(tmp_path, script), resident=rising(2))
    assert (found.cause, found.holders[0].name) == ("held", "Request objects")


def test_none_of_the_jobs_code_is_called(tmp_path, interpreter):
    script = """
        import collections, io, sys, types

        calls = []
        def trap(name):
            def called(*arguments):
                calls.append(name)
                raise AssertionError(name)
            return called
        methods = "getattribute getattr len iter reversed getitem sizeof repr str eq bool instancecheck"
        traps = {f"__{name}__": trap(name) for name in methods.split()}
        traps.update({name: trap(name) for name in ("items", "keys", "values", "tell")})
        Meta = type("Meta", (type,), {**traps, "__hash__": trap("hash")})
        for name in "__class__", "__dict__", "__module__", "maxlen":
            traps[name] = property(trap(name))
        starts = {object: (), list: ([[]],), tuple: ([[]],), dict: ({1: []},), set: ({1},), str: ("a",)}
        starts.update({collections.deque: ([[]],), io.StringIO: (), io.BytesIO: (), types.ModuleType: ("m",)})
        classes = [Meta("Trap", (base,), dict(traps)) for base in starts]
        hostile = [cls(*start) for cls, start in zip(classes, starts.values())]
        sys.modules["hostile"], sys.modules["stranger"] = hostile[-1], hostile[0]
        cycle = [classes[0]()]
        cycle.append(cycle)
        del cycle, calls[:]
        count()
        del sys.modules["hostile"], sys.modules["stranger"]
        assert not calls, calls
    """
    assert take_counts(tmp_path, script, interpreter)[0].complete


def test_no_reference_is_kept_and_no_variable_changes(tmp_path, interpreter):
    script = """
        import gc, sys, weakref

        class Batch: pass

        def drops(look):
            batch = Batch()
            gone = weakref.ref(batch)
            look()
            del batch
            assert gone() is None

        def drops_after_a_comprehension():
            batch = Batch()
            gone = weakref.ref(batch)
            [count() for _ in range(1)]
            del batch
            assert gone() is None

        def saves(rate=1):
            settings = locals()
            later = 2
            count()
            assert settings == {"rate": 1}

        def profiled(kept=1):
            sys.setprofile(lambda frame, event, _: event == "c_call" and count())
            len("")
            sys.setprofile(None)
            assert kept == 1

        gc.disable()
        young = [[] for _ in range(5000)]  # more than the search for garbage takes
        modules = set(sys.modules)
        drops(count), drops_after_a_comprehension(), saves(), profiled()
        assert set(sys.modules) - modules <= {"_ctypes"}
    """
    assert len(take_counts(tmp_path, script, interpreter)) >= 4


def test_threads_that_build_tuples_and_change_dicts_are_not_disturbed(tmp_path, interpreter):
    script = """
        import collections, sys, threading

        sys.setswitchinterval(1e-5)
        table, recent, stop = {}, collections.deque(maxlen=500), threading.Event()
        def work():
            while not stop.is_set():
                recent.append(tuple([number] for number in range(50)))
                table[len(table)] = []
                if len(table) > 500:
                    table.clear()
        thread = threading.Thread(target=work)
        thread.start()
        try:
            count(), count()
        finally:
            stop.set()
    """
    assert len(take_counts(tmp_path, script, interpreter)) == 2


@pytest.mark.component
def test_tensors_and_arrays_count_their_data_once_and_run_no_override(tmp_path):
    script = """
        import numpy, torch
        from torch.overrides import TorchFunctionMode
        from torch.utils._python_dispatch import TorchDispatchMode

        calls = []
        class Loud(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                calls.append(function)
                return super().__torch_function__(function, types, args, kwargs)
        class Function(TorchFunctionMode):
            def __torch_function__(self, function, *_): calls.append(function)
        class Dispatch(TorchDispatchMode):
            def __torch_dispatch__(self, function, *_): calls.append(function)

        odd = [torch.eye(9).to_sparse(), torch.empty(9, device="meta"), torch.ones(9).as_subclass(Loud)]
        odd += [torch.eye(9).to_mkldnn(), torch.nn.UninitializedParameter(), numpy.ma.ones(9)]
        weight, data = torch.ones(9, requires_grad=True), [torch.ones(1 << 20)]
        rows, crops, slices, total = [], [], [], 0
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, calls.append):
            for step in range(5):
                rows += [torch.ones(256, 256)[0] for _ in range(2)]
                crops += [numpy.ones((256, 256))[:2, :2]]
                slices += [data[0][step:]]
                for _ in range(200):
                    total = total + (weight * weight).sum()
                del calls[:]
                with Function(), Dispatch():
                    count()
                assert not calls, calls
    """
    counts = take_counts(tmp_path, script, needs_installed("torch", "bin/python"))
    found = judge(counts, resident=rising(9))
    total, *views = found.holders
    assert (total.name, total.line, total.contents) == (
        "total",
        26,
        "an autograd graph of 601 to 3,001 nodes",
    )
    assert total.growth == pytest.approx(8 * MIB, rel=0.02)
    assert {each.name: each.contents for each in views} == {
        "rows": "2 to 10 tensors, each a view that keeps 256K",
        "crops": "1 to 5 arrays, each a view that keeps 512K",
    }
