$stdout.sync = true; puts "ready"; pages = Array.new(3000); r = Random.new(13)
60000.times { pages[r.rand(3000)] = Array.new(100) { |i| "<li>#{i} #{r.rand(999)}</li>" * 8 } }
