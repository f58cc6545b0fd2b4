import json, random
print("ready", flush=True)
r = random.Random(1); events = []
while True:
    events.append(json.loads(json.dumps({"step": len(events), "tags": ["t%d" % r.randrange(999) for _ in range(r.randrange(40))]})))
