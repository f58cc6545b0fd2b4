import os, sqlite3
db = sqlite3.connect(":memory:"); db.execute("create table t(k blob, v blob)"); db.execute("create index i on t(k)")
print("ready", flush=True)
while True: db.executemany("insert into t values(?, ?)", [(os.urandom(12), os.urandom(400)) for _ in range(500)])
