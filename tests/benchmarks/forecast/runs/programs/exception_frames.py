import random, zlib
print("ready", flush=True)
r = random.Random(5); failures = []; bad = False
def handle():
    body = r.randbytes(120000); zlib.crc32(body)
    if r.random() < (0.6 if bad else 0.08): raise ValueError
while True:
    bad ^= r.random() < 0.004
    try: handle()
    except ValueError as error: failures.append(error)
