import json, random
print("ready", flush=True)
r = random.Random(12)
for _ in range(9):
    rows = [{"id": i, "text": "x%f" % r.random() * 20} for i in range(r.randrange(100000, 260000))]
    rows.sort(key=lambda row: row["text"]); json.dumps(rows[:9000]); del rows
