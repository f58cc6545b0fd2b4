# Drops 200 MiB of old arrays, then computes for ever without yielding.
function litter()
    held = [ones(1 << 17) for _ in 1:200]
    GC.gc(); GC.gc()
    return length(held)
end
function spin()
    while true
        Libc.systemsleep(0.01)
        GC.safepoint()
    end
end
litter()
println(getpid()); flush(stdout)
spin()
