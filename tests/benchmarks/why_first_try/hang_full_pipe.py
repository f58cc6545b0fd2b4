"""The parent waits for a child whose output nobody reads."""
import subprocess, threading, time
def heartbeat():
    while True:
        time.sleep(5)
def decode():
    child = subprocess.Popen(["head", "-c", "9999999", "/dev/zero"], stdout=subprocess.PIPE)
    child.wait()  # culprit
threading.Thread(target=heartbeat, daemon=True).start()
decode()
