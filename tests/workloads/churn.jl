# Holds 640 MiB and replaces it piece by piece. Julia lets garbage grow in proportion to that. It never yields.
function churn(steps)
    recent = [Float64[] for _ in 1:20]
    total = 0.0
    for step in 1:steps
        recent[mod1(step, 20)] = array = fill(Float64(step), 1 << 22)
        total += sum(array)
        step > 20 && !("hurry" in ARGS) && Libc.systemsleep(0.2)
    end
    return total
end
println(churn(parse(Int, ARGS[1])))
