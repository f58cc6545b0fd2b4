import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support import namespaces
from tests.support.cgroups import Cgroup
from tests.support.needs import CACHE_HOME
from tests.support.processes import Spawner

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start jobtop hundreds of times

# Every run tries the same examples. `--hypothesis-profile search` tries many new ones.
settings.register_profile(
    "same", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("search", settings.get_profile("same"), derandomize=False, max_examples=2000)
settings.load_profile("same")

# A background shell or nohup ignores these, and every program that a test starts would inherit that. A
# handler that does nothing protects pytest just as well, and is not inherited.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keep every test away from the real config, audit log and recordings."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(CACHE_HOME))
    monkeypatch.delenv("JOBTOP_READ_ONLY", raising=False)
    return folder


@pytest.fixture
def write_config(home):
    def write(text):
        file = home / "config/jobtop/config.toml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    return write


@pytest.fixture
def spawn():
    spawner = Spawner()
    yield spawner
    spawner.close()


@pytest.fixture
def make_cgroup(spawn):
    made = []

    def make(limit=None, parent=None, name=None):
        made.append(Cgroup(limit, parent, name))
        return made[-1]

    yield make
    spawn.close()
    for cgroup in reversed(made):
        cgroup.remove()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if pyfuncitem.get_closest_marker("isolated") and namespaces.INSIDE not in os.environ:
        namespaces.rerun_isolated(pyfuncitem)
        return True
    return None
