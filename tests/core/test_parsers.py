"""Whatever a person types or a process says of itself is read as meant, or refused, and never a crash."""

import contextlib
import json
import os

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from jobtop import config
from jobtop.config.gc import parse_signal
from jobtop.config.metadata import MetadataConfig
from jobtop.config.template import as_toml
from jobtop.errors import BadInputError
from jobtop.masking import mask
from jobtop.metadata.dates import moment
from jobtop.remote import hostlist, protocol
from jobtop.sources.linux.cgroups import membership
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.kernel_log import KernelLog
from jobtop.sources.linux.mounts import Mount, read_mounts
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.gc_hook import Hook
from jobtop.sources.process.tags import tags_in
from jobtop.units import parse_duration, parse_size


def texts(*words):
    """Mostly a format's own words, since random letters are refused at the first."""
    return st.lists(st.sampled_from(words) | st.text(max_size=2), max_size=6).map("".join)


def without(*banned):
    awkward = st.sampled_from([b" - ", b"\\", b"\r", b"\x1c", b"\xc2\x85", b":", b")", b" (", b"=", b"\xff"])
    parts = st.lists(awkward | st.binary(min_size=1, max_size=3), min_size=1, max_size=5)
    return parts.map(lambda found: b"x" + b"".join(found).translate(None, b"".join(banned)))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proc")
    (folder / "self").mkdir()
    (folder / "7").mkdir()
    return folder


@given(texts("1", "9" * 20, ".", "K", "Gi", "b", "m", "SIG", "RTMIN+", "\u0663"))
@example("1\u212a")  # the Kelvin sign, which matches K when case is ignored
def test_a_size_a_duration_or_a_signal_is_a_finite_number_or_is_refused(text):
    for parse in (parse_size, parse_duration, parse_signal):
        with contextlib.suppress(BadInputError):
            assert 0 <= parse(text) < 1e40


@given(texts("gpu", "[", "]", "[01-03]", "1", "-", ",", " ", "@", ";"))
def test_a_host_list_gives_names_that_are_no_option_and_no_command_or_is_refused(text):
    with contextlib.suppress(BadInputError):
        names = hostlist.expand([text])
        assert hostlist.expand(names) == names
        assert not [name for name in names if name[0] == "-" or set(name) & set(" ;|&$`'\"[]\n")]


@given(texts("2026-01-02", "0001-01-01", "T", " ", "10:20", ":61", "Z", "+99:99", "CST", "9" * 12, "Jan"))
def test_a_date_is_a_moment_or_unknown(text):
    assert isinstance(moment(text, 1.8e9), float | None)


@given(texts('{"jobtop":', '"Hello"', '"Tick"', ",", "}", "[", "1e999", '"protocol":', "null"))
def test_a_line_from_another_host_is_a_message_or_noise_or_an_error_of_the_wire(text):
    with contextlib.suppress(protocol.ProtocolError):
        assert isinstance(protocol.decode(text.encode()), protocol.Message | None)


@given(st.lists(texts("--token", "=", "-c", "'", '"', "://", "@", "key", " "), max_size=4))
def test_no_argument_before_a_secret_unmasks_it(arguments):
    assume("\0" not in "".join(arguments))  # it ends an argument
    masked = mask([*arguments, "--api-key", "hunter2", "--password=hunter2"])
    assert len(masked) == len(arguments) + 3
    assert "hunter2" not in " ".join(masked)


@given(without(b"\0"))
def test_no_value_in_an_environment_passes_for_another_tag(value):
    environ = b"A=%bSLURM_JOB_ID=1\0SLURM_JOB_NAME=%b\0" % (value, value)
    assert tags_in(environ) == {"SLURM_JOB_NAME": value.decode(errors="replace")}


@given(without(b"\0"))
def test_any_mount_point_is_read_as_it_is(root, point):
    escaped = b"".join(b"\\%03o" % byte if byte in b" \t\n\\" else bytes([byte]) for byte in point)
    (root / "self/mountinfo").write_bytes(b"1 2 0:3 / /%b rw shared:1 - tmpfs none rw,size=1k\n" % escaped)
    assert read_mounts(str(root)) == [Mount(f"/{os.fsdecode(point)}", "/", "tmpfs", ("rw", "size=1k"))]


@given(without(b"\0", b"\n"))
def test_no_victims_name_changes_the_figures_of_an_oom_kill(root, name):
    escaped = b"".join(
        bytes([byte]) if 32 <= byte < 127 and byte != 92 else b"\\x%02x" % byte for byte in name
    )
    record = b"3,1,5,-;Out of memory: Killed process 7 (%b) total-vm:9kB, anon-rss:2kB, file-rss:1kB\n"
    (root / "kmsg").write_bytes(record % escaped)
    with contextlib.closing(KernelLog(contained=False, path=str(root / "kmsg"))) as log:
        [kill] = log.kills(0)
    assert (kill.pid, kill.name, kill.held) == (7, name.decode(errors="replace"), 2048)


@given(without(b"\0", b"\n", b"/"))
@example(b"x\r0::")
def test_no_cgroups_name_passes_for_another_cgroup(root, name):
    (root / "7/cgroup").write_bytes(b"0::/mine/%b/slurm/job_1\n" % name)
    assert membership(Procfs(str(root)), 7) == (f"/mine/{os.fsdecode(name)}/slurm/job_1",) * 2


@given(
    st.sampled_from(["interval", "pss", "theme", "findings.oom_horizon", "gc.rules", "metadata.paths"]),
    texts("1", "-", "nan", "inf", '"', '"1h"', "[", "]", "{}", "true", "2026-01-02", "\n"),
)
@example("interval", "9" * 400)
@example("interval", "9" * 5000)
@example("theme", "[" * 5000)
def test_a_config_file_gives_settings_or_is_refused_by_name(root, key, value):
    (file := root / "config.toml").write_text(f"{key} = {value}\n")
    try:
        outcome = config.load(site_file=file)
    except BadInputError as error:
        outcome = str(error)
    assert isinstance(outcome, config.Config) or outcome.startswith(f"{file}: ")


@given(texts("/", '"', "\\", "\n", "\x7f", "\x1b", "\U0001f600", "#"), st.floats(0.05, 3600))
def test_the_printed_config_reads_back_as_the_same_settings(root, path, interval):
    settings = config.Config(interval=config.Duration(interval), metadata=MetadataConfig(paths=(path,)))
    (file := root / "config.toml").write_text("\n".join(as_toml(settings)))
    assert config.load(site_file=file) == settings


@given(
    st.sampled_from(["protocol", "runtime", "pid", "trigger", "inode", "started", "seconds"]),
    st.none() | st.integers() | st.floats() | texts("../", "0", "Python"),
)
def test_an_advert_names_only_its_holder_and_a_plain_descriptor_or_is_ignored(key, value):
    fields = {"protocol": 1, "runtime": "Python", "pid": os.getpid()}
    fields |= {"trigger": 5, "inode": 6, "started": 0, "finished": 0}

    def read(written):
        with open(os.memfd_create("jobtop-gc"), "w") as file:
            print(json.dumps(written), file=file, flush=True)
            return Hook("/proc/self/fd", str(file.fileno()), read_credentials(Procfs(), os.getpid())).read()

    assert read(fields).trigger == 5
    if advert := read(fields | {key: value}):
        assert (advert.pid, str(advert.trigger).isdecimal()) == (os.getpid(), True)
