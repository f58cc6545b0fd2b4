"""Hosts that are all this machine: through tests/workloads/fake_transport.sh, or through a real sshd."""

import contextlib
import getpass
import os
import shlex
import socket
import subprocess
from pathlib import Path

from jobtop.remote import protocol, transports
from jobtop.remote.cluster import Cluster
from tests.support.needs import needs_program, needs_root
from tests.support.processes import JOBTOP, WORKLOADS, wait_until


class FakeTransport:
    def __init__(self, folder):
        self.folder = folder
        self.template = f"{shlex.join(['sh', str(WORKLOADS / 'fake_transport.sh'), str(folder)])} {{host}}"

    def options(self, hosts):
        return "--host", hosts, "--via", self.template, "--remote-command", shlex.quote(JOBTOP)

    def pids(self, host):
        """The pid of each attempt to connect to the host, which becomes the remote jobtop's."""
        file = self.folder / f"{host}.pids"
        return [int(pid) for pid in file.read_text().split()] if file.exists() else []

    def set_down(self, host, is_down):
        file = self.folder / f"{host}.down"
        file.touch() if is_down else file.unlink()

    def cluster(self, *names, reconnect=True, **start):
        transport = transports.via(self.template, shlex.quote(JOBTOP))
        return Cluster(names, transport, protocol.Start(**{"interval": 0.1} | start), reconnect=reconnect)

    @contextlib.contextmanager
    def connected(self, name="node", **start):
        with self.cluster(name, **start) as cluster:
            [host] = cluster.hosts
            wait_until(lambda: host.connected)
            yield host


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start_sshd(spawn, folder):
    """Returns an environment whose `ssh` reads only the config made here.

    Its hosts are gpu*, which let us in; locked, which wants a password; unknown, whose key is new;
    and closed, where nothing listens.
    """
    needs_root()
    sshd, ssh, port = needs_program("sshd"), needs_program("ssh"), free_port()
    for key in ("host", "user", "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "banner").write_text("Authorised use only\n")
    kept = " ".join(f"{name}={os.environ[name]}" for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"))
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        Banner {folder}/banner
        SetEnv HOME={folder} {kept}
        PidFile none
        StrictModes no
        PermitUserRC no
    """)
    (folder / "ssh_config").write_text(f"""
        Host closed
            Port {free_port()}
        Host locked closed
            IdentityFile {folder}/stranger
        Host unknown
            HostKeyAlias unknown
        Host gpu* unknown
            IdentityFile {folder}/user
            RequestTTY force
            RemoteCommand false
            ControlMaster auto
            ControlPersist 10m
            ControlPath %n.socket
        Host *
            HostName 127.0.0.1
            Port {port}
            User {getpass.getuser()}
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile {folder}/known_hosts
            GlobalKnownHostsFile none
    """)
    (folder / "bin").mkdir()
    (folder / "bin/ssh").write_text(f'#!/bin/sh\ncd {folder} && exec {ssh} -F {folder}/ssh_config "$@"\n')
    (folder / "bin/ssh").chmod(0o755)
    Path("/run/sshd").mkdir(exist_ok=True)  # sshd drops its privileges into this empty folder
    log = folder / "sshd.log"
    spawn.command(sshd, "-D", "-f", folder / "sshd_config", "-E", log)
    wait_until(lambda: log.exists() and "Server listening" in log.read_text())
    return {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
