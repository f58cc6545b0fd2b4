# Loads jobtop's GC hook, then steps aside for the startup file that it hid.
#
# Julia finds this file in the depot that `jobtop run` puts first, or is given it with -L.

let hid = !isempty(DEPOT_PATH) && islink(lstat(joinpath(DEPOT_PATH[1], "config"))) &&
          isfile(joinpath(DEPOT_PATH[1], "config", "jobtop_gc.jl"))
    hid && popfirst!(DEPOT_PATH)
    try
        include(joinpath(@__DIR__, "jobtop_gc.jl"))
    catch error
        error isa InterruptException && rethrow()
        println(stderr, "jobtop: this Julia runs without the GC hook: ", sprint(showerror, error))
    end
    if get(ENV, "JOBTOP_JULIA_STARTUP", "yes") == "no"
        Core.eval(Main, :(isdefined(Main, :JobtopGC) && JobtopGC.share(:undo_launch, nothing)))
        delete!(ENV, "JOBTOP_JULIA_STARTUP")
    elseif hid && !isempty(DEPOT_PATH)
        own = abspath(DEPOT_PATH[1], "config", "startup.jl")
        isfile(own) && Base.JLOptions().startupfile != 2 && include(own)
    end
end
