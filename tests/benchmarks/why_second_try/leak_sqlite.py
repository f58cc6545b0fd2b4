import os, sqlite3, time
db = sqlite3.connect(":memory:")
db.execute("create table features (v blob)")
recent = []
while True:
    v = os.urandom(200_000)
    db.execute("insert into features values (?)", (v,))  # culprit: native
    recent.append(len(v))
    time.sleep(0.05)
