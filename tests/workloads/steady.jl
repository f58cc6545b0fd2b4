# Holds so many MiB in small arrays while it makes so many MiB of short-lived garbage.
# Prints the CPU seconds and the full sweeps that the garbage took, and its peak RSS in MiB.
function work(held_mib, garbage_mib)
    held = [fill(1.0, 120) for _ in 1:held_mib << 10]
    start, sweeps, total = ccall(:clock, Int, ()), Base.gc_num().full_sweep, 0.0
    for step in 1:garbage_mib << 9
        total += sum(fill(Float64(step), 120) .+ held[mod1(step, length(held))])
    end
    println((ccall(:clock, Int, ()) - start) / 1e6, " ", Base.gc_num().full_sweep - sweeps, " ", Sys.maxrss() >> 20)
    return total
end
work(parse(Int, ARGS[1]), parse(Int, ARGS[2]))
