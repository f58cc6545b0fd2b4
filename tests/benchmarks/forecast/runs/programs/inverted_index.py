import collections, random
print("ready", flush=True)
r = random.Random(2); index = collections.defaultdict(list); doc = 0
while True:
    doc += 1
    for _ in range(60): index["w%d" % int(r.paretovariate(0.25))].append((doc, r.random()))
