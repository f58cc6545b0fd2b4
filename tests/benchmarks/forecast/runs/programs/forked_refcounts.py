import os, random
names = [("img_%09d.jpg" % i) * 8 for i in range(400000)]
print("ready", flush=True)
for _ in range(5):
    if os.fork() == 0: break
while True: len(random.choice(names)); sum(range(2500))
