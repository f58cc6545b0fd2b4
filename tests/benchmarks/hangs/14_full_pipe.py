"""It waits for a child whose output it never reads."""

import subprocess


def convert():
    child = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    child.wait()  # culprit
    return child.stdout.read()


convert()
