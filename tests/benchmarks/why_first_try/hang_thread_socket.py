"""A prefetch thread reads from a silent server, and the loop waits for its batch."""
import queue, socket, threading, urllib.request
server = socket.create_server(("127.0.0.1", 0))
batches = queue.Queue(2)
def prefetch():
    url = f"http://127.0.0.1:{server.getsockname()[1]}/shard"
    batches.put(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read())  # culprit
def train():
    batches.get()
threading.Thread(target=prefetch, daemon=True).start()
train()
