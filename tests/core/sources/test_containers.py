"""Names of containers and pods, from stand-ins for their shims. tests/cluster has the real runtimes."""

import contextlib
import json
import os
import socket
import threading
from types import SimpleNamespace

import pytest

from jobtop.sample.probes import Container
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes import containers, runtimes
from tests.support.processes import wait_until
from tests.support.typed import ROOT, started

ID = "0123456789ab" + "c" * 52
UID = "5b5e07db-f1b9-4530-81ef-b7d04d66b83e"
OWN = {"uid": os.geteuid()}


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A /proc in which pid 7 works in `bundle`, with a Docker socket's path of its own."""
    (tmp_path / "7").mkdir()
    (tmp_path / "7/root").symlink_to("/")
    (tmp_path / "7/cwd").mkdir()
    monkeypatch.setattr(runtimes, "_docker_address", lambda uid: str(tmp_path / "sock"))
    procfs = Procfs()
    procfs.root = str(tmp_path)
    with contextlib.closing(containers.ContainerNames(procfs)) as names:

        def read(*processes, ended=(), wait=True, now=0):
            table = SimpleNamespace(changed={p.pid: p for p in processes}, ended={p.pid: p for p in ended})
            return names.read(now, table, wait)

        yield SimpleNamespace(read=read, folder=tmp_path, spec=tmp_path / "7/cwd/config.json")


def shim(namespace, container=ID, pid=7, **fields):
    return started(pid, 1, f"containerd-shim-runc-v2 -namespace {namespace} -id {container}", **OWN | fields)


def conmon(name, pid=7, **fields):
    return started(pid, 1, f"conmon -c {ID} -b /none/{ID}/userdata -n {name}", **OWN | fields)


@contextlib.contextmanager
def docker(path, answers):
    """A daemon that answers one request, once `answers` is set."""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()

        def serve():
            with server.accept()[0] as client:
                asked = client.recv(999)
                answers.wait()
                client.sendall(b'HTTP/1.0 200 OK\r\n\r\n{"Name": "/web"}' * (ID.encode() in asked))

        threading.Thread(target=serve, daemon=True).start()
        yield


def test_nerdctl_s_name_lasts_as_long_as_its_shim(node):
    node.spec.write_text(json.dumps({"annotations": {"nerdctl/name": "web"}}))
    assert node.read(shim("default")) == {"containerd:0123456789ab": Container("web")}
    assert node.read(ended=[shim("default")]) is None


def test_cri_o_s_pods_are_named_only_by_root_s_shims(node):
    name = f"k8s_train_bert-a_nlp_{UID}_0"
    assert node.read(conmon(name, pid=8, uid=1000)) is None
    assert node.read(conmon(name, **ROOT), ended=[conmon(name, pid=8)]) == {
        f"pod:{UID}": Container("bert-a", "nlp")
    }


def test_a_pod_is_named_by_the_kubelet_s_logs_whatever_its_runtime(node):
    (node.folder / f"1/root/var/log/pods/nlp_bert-a_{UID}").mkdir(parents=True)
    found = node.read(started(9, 1, "python a.py", cgroup=f"/kubepods/pod{UID}/{ID}"))
    assert found[f"pod:{UID}"] == Container("bert-a", "nlp")


def test_a_later_shim_cannot_rename_a_container(node):
    assert node.read(conmon("fake", pid=8), conmon("web")) == {"podman:0123456789ab": Container("web")}


def test_a_docker_that_hangs_holds_up_no_tick_and_its_late_answer_counts(node, monkeypatch):
    monkeypatch.setattr(runtimes, "DOCKER_SECONDS", 600)
    answers = threading.Event()
    with docker(node.folder / "sock", answers):
        assert node.read(shim("moby"), wait=False) is None
        answers.set()
        assert wait_until(lambda: node.read(wait=False)) == {"docker:0123456789ab": Container("web")}


def test_a_runtime_that_has_gone_takes_no_name_with_it(node):
    node.spec.write_text(json.dumps({"mounts": [{"source": f"{node.folder}/{ID}/hostname"}]}))
    (node.folder / ID).mkdir()
    record = node.folder / ID / "config.v2.json"
    for now, name in ((0, "web"), (100, "api")):
        record.write_text(json.dumps({"Name": f"/{name}"}))
        assert node.read(shim("moby"), now=now) == {"docker:0123456789ab": Container(name)}
    record.unlink()
    assert node.read(now=200) == {"docker:0123456789ab": Container("api")}


@pytest.mark.parametrize(
    "content", [None, b"", b"\xff{", b'{"annotations": 3}', pytest.param(b'{"x":' + b"[" * 99999, id="deep")]
)
def test_a_fifo_or_a_damaged_file_gives_no_name(node, content):
    os.mkfifo(node.spec) if content is None else node.spec.write_bytes(content)
    process = shim("default")
    procfs = SimpleNamespace(root=node.folder)
    assert not runtimes.name_container(
        procfs, process, containers.shim_of(process.name, process.launch.command)
    )


def test_a_shim_cannot_have_another_user_s_file_read(node):
    node.spec.write_text(json.dumps({"annotations": {"nerdctl/name": "secret"}}))
    assert node.read(shim("default", uid=os.geteuid() + 1)) is None
