import socket, urllib.request
from concurrent.futures import ProcessPoolExecutor, as_completed
server = socket.create_server(("127.0.0.1", 0))
URL = "http://127.0.0.1:%d/" % server.getsockname()[1]
def download(i):
    if i == 11:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(URL).read()  # culprit: one worker
    return b""
def main():
    with ProcessPoolExecutor(4) as pool:
        for f in as_completed([pool.submit(download, i) for i in range(30)]):
            f.result()
main()
