import collections, random
print("ready", flush=True)
r = random.Random(11); counts = collections.Counter()
for _ in range(3500): counts.update("token%d" % int(r.expovariate(1 / 150000)) for _ in range(1000))
