const bus = new (require("events"))(); bus.setMaxListeners(0); require("fs").writeSync(1, "ready\n");
for (let i = 0; ; i++) { const rows = JSON.parse(JSON.stringify(Array.from({length: 30}, (_, j) => ({id: i + j, name: "n" + i + j}))));
  bus.on("flush", () => rows.length); }
