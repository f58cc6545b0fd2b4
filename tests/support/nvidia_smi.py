"""Asks nvidia-smi. It only queries, and so changes no setting."""

import subprocess


def query(what, fields):
    command = ["nvidia-smi", f"--query-{what}={fields}", "--format=csv,noheader,nounits"]
    return [line.split(", ") for line in subprocess.check_output(command, text=True).splitlines()]


def figures_of(gpu):
    """The GPU's total and used bytes, and its utilisation."""
    rows = query("gpu", "uuid,memory.total,memory.used,utilization.gpu")
    total, used, percent = next(map(int, rest) for uuid, *rest in rows if uuid == gpu)
    return total << 20, used << 20, percent


def processes_on(gpu):
    """The bytes of each process, by the driver's pid, which in a container may be the host's."""
    rows = query("compute-apps", "gpu_uuid,pid,used_memory")
    return {int(row[1]): int(row[2]) << 20 if row[2].isdecimal() else None for row in rows if row[0] == gpu}
