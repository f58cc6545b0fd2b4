"""Runs small programs bare and under `jobtop run`, and compares all that they can see and leave."""

import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import JOBTOP, wait_until

DOCUMENTED = "JOBTOP_RUN|PYTHONPATH|JULIA_|JOBTOP_JULIA|JOBTOP_JAVA|PATH="
SIGNALS = "grep -E 'Sig(Blk|Ign|Pnd)' /proc/self/status"
PATH = "python -c 'import sys; print(sys.path)'"


def py(code, before=""):
    return f"{before}JOB python -c {shlex.quote(code)}"


def sh(script, before=""):
    return f"{before}JOB bash -c {shlex.quote(script)}"


# Each is a line of bash, in which JOB stands for `jobtop run --` or for nothing.
PROGRAMS = {
    "exit status": sh("echo out; echo err >&2; exit 3"),
    "death by a signal": f"{{ {sh('kill -TERM $$')}; }} 2>/dev/null",
    "arguments": r"JOB printf '<%s>' '' ' ' -h --help -- $'\xff' '%h'",
    "input": r"printf 'a\0b' | JOB cat",
    "unread input": "printf 'a\\nb\\n' | { JOB sh -c 'read x'; cat; }",
    "closed input": "JOB ls /proc/self/fd/ <&-",
    "closed output": "JOB sh -c 'echo x 2>/dev/null' >&-",
    "other descriptors": "JOB sh -c 'echo x >&7; ls /proc/$$/fd' 7>seven",
    "a reader that leaves": "JOB yes | head -n 1; echo ${PIPESTATUS[0]}",
    "environment": "f() { :; }; export -f f; env a.b=1 E= $'U=\\xff' JOB env"
    f" | grep -aEv '^({DOCUMENTED})' | sort",
    "the shell's name for the command": "JOB printenv _",
    "C locale": "env -i LANG=C PATH=$PATH HOME=$HOME JOB sh -c 'echo ${LC_CTYPE-unset}'",
    "limits, mask and priority": sh("ulimit -a; umask; nice; pwd", "ulimit -n 300; umask 027; nice "),
    "default signals": f"JOB {SIGNALS}",
    "nohup": f"nohup JOB {SIGNALS}",
    "a background job's signals": f"JOB {SIGNALS} & wait",
    "ignored SIGPIPE and SIGXFSZ": f"trap '' PIPE XFSZ; JOB {SIGNALS}",
    "ignored SIGPIPE through a wrapper": f"trap '' PIPE; timeout 99 JOB {SIGNALS}",
    "ignored SIGCHLD": f"trap '' CHLD; JOB {SIGNALS}",
    "SIGPIPE below a Python": f"python -c 'import subprocess as s, sys; s.run(sys.argv[1:])' JOB {SIGNALS}",
    "a file size limit": "{ ulimit -f 1; JOB head -c 9999 /dev/zero >big; } 2>/dev/null",
    "Python's path": f"JOB {PATH}",
    "a path that was set": f"PYTHONPATH=/a::b JOB {PATH}",
    "a path with jobtop's libraries": "echo 'exit(9)' >click.py; " + py("print(1)", "PYTHONPATH=$PWD "),
    "a path that is appended to": sh(f"PYTHONPATH=$PYTHONPATH:/x {PATH}"),
    "a path that is prepended to": sh(f"PYTHONPATH=/x:$PYTHONPATH:. {PATH}"),
    "a set path that is appended to": sh(f"PYTHONPATH=$PYTHONPATH:/x {PATH}", "PYTHONPATH=/a "),
    "a run within a run": f"JOB JOB bash -c {shlex.quote(f'{PATH}; PYTHONPATH=$PYTHONPATH:/x {PATH}')}",
    "a folder that is gone": sh("mkdir d; cd d; rmdir ../d; PYTHONPATH=$PYTHONPATH python -c 'print(1)'"),
    "modules named like the standard ones": "for m in struct types ctypes; do echo 'exit(9)' >$m.py; done; "
    + py("print(1)", "PYTHONDONTWRITEBYTECODE=1 "),
    "a traceback": py("1 / 0"),
    "warnings": py(
        "import os, warnings; os.fork() or os._exit(0); print(warnings.filters)", "PYTHONDEVMODE=1 "
    ),
    "warnings as errors": py("print(1)", "PYTHONWARNINGS=error PYTHONWARNDEFAULTENCODING=1 "),
    "Python's signals": py(
        "import signal as s; print([(n, s.getsignal(n)) for n in s.valid_signals()])\n"
        "print(s.pthread_sigmask(0, []), s.signal(s.SIGURG, lambda *_: print(1))); s.raise_signal(23)"
    ),
    "the signals of a Python's child": py(f"import os; os.system({SIGNALS!r})"),
    "Python's threads": py("import os; print(len(os.listdir('/proc/self/task')), os.open('/', 0))"),
    "a user namespace": py("import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))"),
    "a limit on address space": py("print(len(bytearray(250 << 20)))", "ulimit -v 300000; "),
    "a limit on descriptors": py("import os; print(os.listdir('/proc/self/fd'))", "ulimit -n 20; "),
    "a pool": py(
        "import multiprocessing as m\nwith m.get_context('fork').Pool(2) as p: print(p.map(abs, [-1]))"
    ),
    "finalizers at exit": py("class A:\n def __del__(self): print('bye')\na = A(); a.a = a"),
}
# These go on after the job has succeeded, until they have written `result`.
FINISH_LATER = {
    "an upload in the background": sh("(sleep 2.5; seq 99999 >part; mv part result) >/dev/null 2>&1 &"),
    "a log that is being compressed": sh("seq 99999 > >(sleep 2.5; gzip -n >part; mv part result) 2>&-"),
    "a fork that works on": py(
        "import os, time\nif not os.fork(): os.closerange(0, 3); time.sleep(2.5); os.mkdir('result')"
    ),
}


def observe(line, prefix, folder, later):
    """The exit status, the output, and the files that it leaves."""
    folder.mkdir()
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["PATH"] = f"{os.path.dirname(sys.executable)}:{variables['PATH']}"
    result = subprocess.run(
        ["bash", "-c", f"{line.replace('JOB ', prefix)}\nexit $?"],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if later:
        wait_until((folder / "result").exists)
    output = [text.replace(bytes(folder), b"HERE") for text in (result.stdout, result.stderr)]
    files = {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}
    return result.returncode, output[0], re.sub(rb"(?m)^jobtop: .*\n", b"", output[1]), files


@pytest.mark.parametrize("name", [*PROGRAMS, *FINISH_LATER])
@pytest.mark.component
def test_a_program_ends_the_same_under_run(name, tmp_path):
    line, later = (PROGRAMS | FINISH_LATER)[name], name in FINISH_LATER
    with ThreadPoolExecutor() as pool:
        bare = pool.submit(observe, line, "", tmp_path / "bare", later)
        assert observe(line, f"{JOBTOP} run -- ", tmp_path / "watched", later) == bare.result()
