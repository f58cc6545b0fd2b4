from pathlib import Path

import pytest


def pytest_sessionstart():
    # They log in as other users and stop services, which no real machine should suffer.
    if not Path("/rig/supervise").exists():
        pytest.exit("These tests run only inside the rig's guest. Start them with .ci/cluster.", 2)
