"""The manual's batch script, word for word."""

import json
import re
from pathlib import Path

from tests.cluster.guest import sh, until

DOCS = Path(__file__).parents[3] / "docs"


def test_the_batch_script_records_a_job():
    [script] = re.findall(
        r"```sh\n(#!/bin/bash\n#SBATCH.*?)```", (DOCS / "recording.md").read_text(), re.DOTALL
    )
    sh("mkdir -p manual/bin; ln -sf /usr/bin/python3 manual/bin/python; echo pass >manual/train.py", "bob")
    # The rig's node has less memory than the script asks for.
    submit = "cd manual; PATH=$PWD/bin:$PATH sbatch --parsable --mem=200M"
    job = sh(submit, "bob", stdin=script).stdout.strip()
    until(lambda: not sh(f"squeue -h -j {job}").stdout)
    report = json.loads(sh(f"jobtop report train-{job}-node1.jobtop --json", "bob").stdout)
    assert (report["cause"], report["exit_code"]) == ("exited", 0)
