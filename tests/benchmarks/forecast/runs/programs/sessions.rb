$stdout.sync = true; puts "ready"; sessions = {}; r = Random.new(8)
loop { sessions[r.bytes(8).unpack1("H*")] = {user: "u#{r.rand(9999)}", cart: Array.new(r.rand(20)) { "item#{r.rand(999)}" * 3 }} }
