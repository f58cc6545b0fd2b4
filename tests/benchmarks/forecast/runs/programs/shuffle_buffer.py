import random, zlib
print("ready", flush=True)
r = random.Random(10); buffer = []
for _ in range(26000):
    item = r.randbytes(r.randrange(10000, 40000)); zlib.crc32(item)
    if len(buffer) < 6000: buffer.append(item)
    else: buffer[r.randrange(6000)] = item
