import heapq, random
print("ready", flush=True)
r = random.Random(6); frontier = [(0.0, (0,) * 12)]; best = {}
while True:
    cost, state = heapq.heappop(frontier)
    for i in r.sample(range(12), 4):
        child = state[:i] + (r.randrange(99),) + state[i + 1:]
        if child not in best: best[child] = (cost, state); heapq.heappush(frontier, (cost + r.random(), child))
