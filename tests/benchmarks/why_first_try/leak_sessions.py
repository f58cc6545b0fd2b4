"""A server never forgets a session, whose key is a secret."""
import secrets, threading, time
import numpy as np
class Server:
    sessions = {}
    def handle(self):
        key = "SECRET" + secrets.token_hex(4)
        self.sessions[key] = {"kv": np.ones(20_000), "prompt": "my PRIVATE prompt"}  # culprit
    def serve(self):
        while True:
            self.handle()
            time.sleep(0.06)
thread = threading.Thread(target=Server().serve)
thread.start()
thread.join()
