const cache = new Map(); require("fs").writeSync(1, "ready\n");
for (let i = 0; i < 1200000; i++) { cache.set("k" + i, new Array(40).fill(i).map(x => x * 1.5)); cache.delete("k" + (i - 120000)); }
