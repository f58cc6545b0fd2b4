import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from jobtop.actions.kill import KillRequest
from jobtop.analysis.history import Histories
from jobtop.errors import RefusedError
from jobtop.remote import protocol, rpc
from jobtop.remote.delta import difference, dump_histories, histories_from, patched
from jobtop.remote.summary import summarise, totals
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Finding, Forecast, Gpu, Limit
from jobtop.units import GIB
from tests.support.scripted import process, snapshot

FINDING = Finding("zombies", (1,), "a zombie", "zombies:1")
_processes = st.dictionaries(
    st.integers(1, 6), st.tuples(st.integers(0, 1), st.sampled_from([0.0, 5.0]), st.sampled_from("ab"))
)


def across(message):
    return protocol.decode(protocol.encode(message))


@given(st.lists(st.tuples(_processes, st.booleans()), min_size=2, max_size=5))
def test_deltas_rebuild_every_snapshot(ticks):
    sent = [
        snapshot(
            *(process(pid, rss=rss, start_time=start, job=job) for pid, (rss, start, job) in each.items()),
            findings=(FINDING,) * found,
        )
        for each, found in ticks
    ]
    seen = before = sent[0]
    for after in sent[1:]:
        seen, before = patched(seen, across(protocol.Tick(delta=difference(before, after))).delta), after
        assert sorted(seen.processes, key=lambda p: p.pid) == sorted(after.processes, key=lambda p: p.pid)
        assert replace(seen, processes=()) == replace(after, processes=())


def test_what_has_not_changed_is_not_sent_and_stays_the_same_object():
    idle = [process(pid, job="idle") for pid in range(2, 500)]
    before, after = snapshot(process(1, rss=1), *idle), snapshot(process(1, rss=2), *idle)
    tick = protocol.Tick(delta=difference(before, after))
    seen = patched(before, across(tick).delta)
    assert len(protocol.encode(tick)) < 2000
    assert all(new is old for new, old in zip(seen.processes[1:], idle, strict=True))


def test_history_crosses_with_its_peaks():
    histories = Histories()
    for clock, rss in enumerate([1, 9, 3], start=1):
        histories.add(latest := snapshot(process(1, rss=rss), clock=clock))
    copy = histories_from(latest, across(protocol.Tick(history=dump_histories(histories, latest))).history)
    assert copy.start == 1
    assert copy.memory(ProcessId(1, 0.0)).peaks(1, 4, 3) == [1, 9, 3]
    assert copy.gpu_memory(ProcessId(2, 0.0)).start is None


def test_a_file_name_that_is_not_utf8_crosses_unchanged():
    assert across(protocol.Start(metadata=("/runs/\udcff\n",))).metadata == ("/runs/\udcff\n",)


def test_banners_and_what_a_later_version_adds_are_passed_over():
    assert protocol.decode(b'{"motd": "hello"}') is None
    assert protocol.decode(b'bye{"jobtop":"Ready","interval":2,"later":[1]}\r') == protocol.Ready(2.0)
    assert protocol.decode(b'{"jobtop":"Later"}') == protocol.Beat()


@pytest.mark.parametrize("value", [b"NaN", b"1e999", b"9" * 400, b'"x"', b"[" * 100_000, b"\xff"])
def test_a_value_that_no_machine_has_is_an_error_of_the_wire(value):
    with pytest.raises(protocol.ProtocolError):
        protocol.decode(b'{"jobtop":"Ready","interval":%b}' % value)


def test_an_action_is_refused_unless_both_sides_know_all_its_fields():
    call = rpc.PlanAction(KillRequest((ProcessId(7, 1.5),)))
    fields = across(protocol.Ask(1, msgspec.to_builtins(call))).call
    assert rpc.decode_call(fields) == call
    request = fields["request"]
    for changed in (request | {"only_if_idle": True}, {k: v for k, v in request.items() if k != "tree"}):
        with pytest.raises(RefusedError, match="one version"):
            rpc.decode_call(fields | {"request": changed})


def test_a_summary_is_small_whatever_the_host_holds():
    jobs = {f"slurm:{n}": {"kind": "slurm"} for n in range(300)}
    big = snapshot(
        *(process(n, job=job, rss=n) for n, job in enumerate(jobs)), jobs=jobs, findings=(FINDING,) * 300
    )
    summary = summarise(big, "slurm:0")
    assert len(protocol.encode(protocol.Tick(summary))) < 2000
    assert (summary.finding_count, summary.shares[0].id) == (300, "slurm:0")


def test_a_summary_has_the_soonest_forecast_and_no_partial_sum():
    limits = [Limit("gpu", f"GPU{n}", 1, 2, Forecast(seconds, 1, None)) for n, seconds in enumerate([90, 30])]
    summary = summarise(snapshot(limits=tuple(limits), gpus=(Gpu(0, "A", 1, 2), Gpu(1, "A", None, 2))))
    assert (summary.oom.seconds, summary.oom_limit, summary.gpu_used, summary.gpu_total) == (
        30,
        "GPU1",
        None,
        4,
    )


def test_a_slurm_job_is_totalled_over_its_hosts():
    def node(size, **fields):
        job = {"slurm:7": {"kind": "slurm", "limit": 8 * GIB, **fields}}
        return summarise(snapshot(process(1, job="slurm:7", rss=size * GIB), jobs=job))

    [total] = totals({"a": node(5), "b": node(2, oom_seconds=60.0), "c": summarise(snapshot())})
    assert (total.whole.memory, total.whole.limit, total.hosts) == (7 * GIB, 16 * GIB, 2)
    assert (total.largest, total.soonest) == ((5 * GIB, "a"), "b")


def test_calls_keep_the_tags_that_other_hosts_know():
    tags = "Settled Find Caller DetailsOf WatchMetadata MetadataLog MetadataNear Admit WorkOut CarryOut"
    assert {call.__struct_config__.tag for call in rpc.Call.__subclasses__()} >= set(tags.split())
