# Lets `jobtop gc` collect this process's garbage, and that of its workers. Including it is all that it takes.
#
# It advertises itself in a memfd named jobtop-gc, and sleeps on a pipe until jobtop writes to it. That takes
# a native thread, because a compute loop never yields to a task; Julia adopts such threads from 1.9 on.

if Sys.islinux() && VERSION >= v"1.9" && !isdefined(Main, :JobtopGC) && ccall(:jl_generating_output, Cint, ()) == 0
    Core.eval(Main, :(module JobtopGC

    Base.Experimental.@optlevel 0  # compiling is nearly all that this file costs

    const CLOEXEC = 0o2000000
    const ADVERT = "{\"protocol\":1,\"runtime\":\"Julia\",\"pid\":%ld,\"trigger\":%ld,\"inode\":%lu,\"started\":%ld,\"finished\":%ld}"
    const STATE = zeros(Int, 4)  # the trigger, its inode, the advert, and whether the thread has started

    function advertise(started::Int, finished::Int)
        ccall(:lseek, Int, (Cint, Int, Cint), STATE[3] % Cint, 0, 0)  # the counters only grow, so no tail is left
        ccall(:dprintf, Cint, (Cint, Ptr{UInt8}, Int...), STATE[3] % Cint, ADVERT,
            Int(ccall(:getpid, Cint, ())), STATE[1], STATE[2], started, finished)
    end

    function serve(requests::Ptr{Cvoid})::Ptr{Cvoid}
        # Finalizers are left to the job's own threads: those of PyCall, for one, crash on any other.
        ccall(:jl_gc_enable_finalizers, Cvoid, (Ptr{Cvoid}, Cint), C_NULL, 0)
        read, trigger, count = cglobal(:read), STATE[1] % Cint, 0
        advertise(0, 0)
        STATE[4] = 1
        while true
            state = ccall(:jl_gc_safe_enter, Int8, ())  # or every collection would wait for this thread
            size = ccall(read, Int, (Cint, Ptr{Cvoid}, UInt), trigger, requests, 4096)
            ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
            size < 0 && Libc.errno() == Libc.EINTR && continue
            size > 0 || return C_NULL
            advertise(count + 1, count)
            GC.gc(true)
            @static occursin("gnu", Sys.MACHINE) && ccall(:malloc_trim, Cint, (Csize_t,), 0)
            count += 1
            advertise(count, count)
        end
    end

    function arm()
        pipe = zeros(Cint, 2)
        ccall(:pipe2, Cint, (Ptr{Cint}, Cint), pipe, CLOEXEC) == 0 || error("no pipe")
        STATE[1], STATE[2] = pipe[1], stat(RawFD(pipe[1])).inode
        STATE[3] = ccall(:memfd_create, Cint, (Cstring, Cuint), "jobtop-gc", 1)
        STATE[3] >= 0 || error("no memfd")
        failure = ccall(:pthread_create, Cint, (Ptr{UInt}, Ptr{Cvoid}, Ptr{Cvoid}, Ptr{Cvoid}),
            zeros(UInt, 1), C_NULL, @cfunction(serve, Ptr{Cvoid}, (Ptr{Cvoid},)), Libc.malloc(4096))
        failure == 0 || error("no thread")
        for _ in 1:5000  # a short script must not exit while Julia is adopting the thread
            STATE[4] == 1 && break
            Libc.systemsleep(0.001)
            GC.safepoint()
        end
    end

    set_heap_limit(bytes::Int) = ccall(:jl_gc_set_max_memory, Cvoid, (UInt64,), bytes % UInt64)

    module Setup  # runs once, so it is interpreted

    Base.Experimental.@compiler_options compile = min optimize = 0 infer = false
    using ..JobtopGC: arm, set_heap_limit

    const FILE = @__FILE__
    const DISTRIBUTED = Base.PkgId(Base.UUID("8ba89e20-285c-5b6f-9357-94700520ee1b"), "Distributed")
    const RESERVE = 250  # MiB that Julia takes off a heap size hint, for its own code
    const FOLLOWING = Ref(false)

    # The MiB that `jobtop run` has given all of Julia together, or nothing if the user has chosen a hint.
    function budget()
        given = split(get(ENV, "JOBTOP_JULIA_HEAP", ""))  # the whole, then the hint that jobtop set
        ours = length(given) == 2 && given[2] == get(ENV, "JULIA_HEAP_SIZE_HINT", "")
        return ours && Base.JLOptions().heap_size_hint == 0 ? parse(Int, given[1]) : nothing
    end

    function take_share(processes::Int)
        whole = budget()
        whole === nothing && return
        names = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE")
        counts = [split(ENV[name], ('(', ','))[1] for name in names if haskey(ENV, name)]
        ranks = isempty(counts) ? 1 : max(something(tryparse(Int, counts[1]), 1), 1)
        share = max(whole ÷ (ranks * processes), 1)
        ENV["JULIA_HEAP_SIZE_HINT"], ENV["JOBTOP_JULIA_HEAP"] = string(share, "M"), string(whole, " ", share, "M")
        set_heap_limit(max(share - RESERVE, 1) << 20)
        return
    end

    "Workers load no startup file, so the master sends them this one."
    function equip_workers(Distributed::Module)
        Distributed.myid() == 1 && Distributed.nprocs() > 1 || return
        processes = length(Distributed.procs(1))  # those on this host
        take_share(processes)
        code = string(read(FILE, String), "\nMain.JobtopGC.Setup.take_share(", processes, ")")
        calls = [Distributed.remotecall(include_string, id, Main, code) for id in Distributed.workers()]
        foreach(fetch, calls)
    end

    function follow_workers(package::Base.PkgId)
        package == DISTRIBUTED && !FOLLOWING[] && Base.JLOptions().worker == 0 || return
        FOLLOWING[] = true
        harmlessly() do
            Core.eval(Setup, Expr(:const, Expr(:(=), :Distributed, Base.root_module(DISTRIBUTED))))
            # Distributed has no callback for a new worker. This method is narrower than its own, and calls that.
            Core.eval(Setup, :(function Distributed.addprocs(manager::Distributed.LocalManager; options...)
                harmlessly(take_share, length(Distributed.procs(1)) + manager.np)
                added = invoke(Distributed.addprocs, Tuple{Distributed.ClusterManager}, manager; options...)
                harmlessly(equip_workers, Distributed)
                return added
            end))
            equip_workers(Base.root_module(DISTRIBUTED))
        end
    end

    function harmlessly(@nospecialize(step), @nospecialize(arguments...))
        try
            Base.invokelatest(step, arguments...)
        catch error
            error isa InterruptException && rethrow()
            println(stderr, "jobtop: Julia's GC hook failed: ", sprint(showerror, error))
        end
    end

    harmlessly(arm)
    harmlessly(take_share, 1)
    push!(Base.package_callbacks, follow_workers)
    haskey(Base.loaded_modules, DISTRIBUTED) && follow_workers(DISTRIBUTED)

    end
    end))
end
