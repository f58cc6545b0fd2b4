# Lets `jobtop gc` collect this process's garbage, and that of its workers. Including it is all that it takes.
#
# It advertises itself in a memfd named jobtop-gc, and sleeps on a pipe until jobtop writes to it. That takes
# a native thread, because a compute loop never yields to a task; Julia adopts such threads from 1.9 on.
#
# Every start of Julia pays for this file: 10 to 100 ms for each macro, and for each method that is not in
# Julia's own image (`--trace-compile` lists them). Hence the bare C calls, and the part that stays quoted.

if Sys.islinux() && VERSION >= v"1.9" && !isdefined(Main, :JobtopGC) && ccall(:jl_generating_output, Cint, ()) == 0
    Core.eval(Main, :(module JobtopGC

    Base.Experimental.@optlevel 0  # compiling is nearly all that this file costs

    const CLOEXEC = 0o2000000
    const ADVERT = "{\"protocol\":1,\"runtime\":\"Julia\",\"pid\":%ld,\"trigger\":%ld,\"inode\":%lu,\"started\":%ld,\"finished\":%ld,\"seconds\":%20lde-9}"
    const STATE = zeros(Int, 4)  # the trigger, its inode, the advert, and whether the thread has started
    const HEAP = zeros(Int, 5)  # its share, the most that it may get, what is set, full sweeps, and new ones
    const RESERVE = 250 << 20  # what Julia takes off a heap size hint, for its own code
    const FILE = Base.source_path()
    const RANKS = get(ENV, "OMPI_COMM_WORLD_LOCAL_SIZE", get(ENV, "MPI_LOCALNRANKS", get(ENV, "SLURM_STEP_TASKS_PER_NODE", "1")))

    function advertise(started::Int, finished::Int, nanoseconds::Int = 0)
        ccall(:lseek, Int, (Cint, Int, Cint), STATE[3] % Cint, 0, 0)  # the text never gets shorter, so no tail is left
        ccall(:dprintf, Cint, (Cint, Ptr{UInt8}, Int...), STATE[3] % Cint, ADVERT,
            Int(ccall(:getpid, Cint, ())), STATE[1], STATE[2], started, finished, nanoseconds)
    end

    now() = ccall(:jl_hrtime, Int, ())
    # A lone thread works on until its safepoint. Several wait for the slowest, and that time is lost too.
    time_lost() = Threads.nthreads() == 1 ? ccall(:jl_gc_total_hrtime, Int, ()) : now()

    function serve(requests::Ptr{Cvoid})::Ptr{Cvoid}
        # Finalizers are left to the job's own threads: those of PyCall, for one, crash on any other.
        ccall(:jl_gc_enable_finalizers, Cvoid, (Ptr{Cvoid}, Cint), C_NULL, 0)
        read, trigger, count = cglobal(:read), STATE[1] % Cint, 0
        trim = ccall(:dlsym, Ptr{Cvoid}, (Ptr{Cvoid}, Ptr{UInt8}), C_NULL, "malloc_trim")  # glibc's alone
        advertise(0, 0)
        STATE[4] = 1
        while true
            state = ccall(:jl_gc_safe_enter, Int8, ())  # or every collection would wait for this thread
            size = ccall(read, Int, (Cint, Ptr{Cvoid}, UInt), trigger, requests, 4096)
            ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
            size < 0 && Libc.errno() == Libc.EINTR && continue
            size > 0 || return C_NULL
            advertise(count + 1, count)
            before = time_lost()
            GC.gc(true)
            pause, trimming = time_lost() - before, now()
            trim == C_NULL || ccall(trim, Cint, (Csize_t,), 0)
            count += 1
            advertise(count, count, pause + now() - trimming)
        end
    end

    function arm()
        memory = ccall(:malloc, Ptr{Cint}, (UInt,), 4096 % UInt)  # for each result here, then for requests
        ccall(:pipe2, Cint, (Ptr{Cint}, Cint), memory, CLOEXEC % Cint) == 0 || error("no pipe")
        STATE[1] = trigger = unsafe_load(memory)
        ccall(:jl_fstat, Cint, (Cint, Ptr{Cint}), trigger, memory)
        STATE[2] = ccall(:jl_stat_ino, UInt32, (Ptr{Cint},), memory)
        STATE[3] = ccall(:memfd_create, Cint, (Ptr{UInt8}, Cuint), "jobtop-gc", 1 % Cuint)
        STATE[3] >= 0 || error("no memfd")
        failure = ccall(:pthread_create, Cint, (Ptr{Cint}, Ptr{Cvoid}, Ptr{Cvoid}, Ptr{Cint}),
            memory, C_NULL, @cfunction(serve, Ptr{Cvoid}, (Ptr{Cvoid},)), memory)
        failure == 0 || error("no thread")
        waited = 0
        while STATE[4] == 0 && (waited += 1) < 5000  # a short script must not exit while Julia adopts the thread
            ccall(:usleep, Cint, (Cuint,), 1000 % Cuint)
            GC.safepoint()
        end
    end

    # Whether the heap size hint is the one that `jobtop run` set, and not one that the user has chosen.
    function hint_is_ours()
        given = ccall(:getenv, Ptr{UInt8}, (Ptr{UInt8},), "JOBTOP_JULIA_HEAP")  # the whole, then the hint
        hint = ccall(:getenv, Ptr{UInt8}, (Ptr{UInt8},), "JULIA_HEAP_SIZE_HINT")
        (given == C_NULL || hint == C_NULL || Base.JLOptions().heap_size_hint != 0) && return false
        space = ccall(:strchr, Ptr{UInt8}, (Ptr{UInt8}, Cint), given, 32 % Cint)
        return space != C_NULL && ccall(:strcmp, Cint, (Ptr{UInt8}, Ptr{UInt8}), space + 1, hint) == 0
    end

    # Applies that hint, which Julia reads by itself only from 1.12 on.
    function limit_heap()
        hint = ccall(:getenv, Ptr{UInt8}, (Ptr{UInt8},), "JULIA_HEAP_SIZE_HINT")
        HEAP[1] = max(ccall(:atol, Int, (Ptr{UInt8},), hint) << 20 - RESERVE, 1 << 20)
        seen = ccall(:uv_get_constrained_memory, Int, ())  # a limit that Julia keeps to without jobtop, too
        HEAP[2] = seen > 0 ? max(seen - RESERVE, HEAP[1]) : typemax(Int)
        HEAP[3] == 0 && await_collection()
        set_heap_limit(HEAP[1])
    end

    function set_heap_limit(bytes::Int)
        HEAP[3] == 0 || HEAP[3] == ccall(:jl_gc_get_max_memory, Int, ()) || return  # the job has set its own
        HEAP[3] = bytes
        ccall(:jl_gc_set_max_memory, Cvoid, (Int,), bytes)
    end

    await_collection() = Core.finalizer(make_room, Ref(0))

    # Once live data nears its limit, Julia sweeps the whole heap at nearly every step. So the limit is kept
    # above that data, by half of the memory that is left and by a tenth at least.
    function make_room(_)
        sweeps = Int(Base.gc_num().full_sweep)
        fresh = sweeps - HEAP[4]
        if HEAP[5] > 0 || fresh > 1  # only the collection after a full sweep frees old garbage
            live = ccall(:jl_gc_live_bytes, Int, ())
            wanted = live + max(abs(HEAP[1] - live) ÷ 2, live ÷ 10, 64 << 20)
            VERSION.minor < 11 || (wanted += wanted ÷ 4)  # these aim at 80% of the limit
            set_heap_limit(min(max(wanted, HEAP[1]), HEAP[2]))
        end
        HEAP[4], HEAP[5] = sweeps, fresh
        await_collection()
    end

    function complain(error)
        error isa InterruptException && rethrow()
        println(stderr, "jobtop: Julia's GC hook failed: ", sprint(showerror, error))
    end

    const SHARING = :(module Sharing  # of the hook with workers, and of the limit with workers and ranks

    Base.Experimental.@compiler_options compile = min optimize = 0 infer = false  # it runs once
    using ..JobtopGC: FILE, RANKS, hint_is_ours, limit_heap, share

    function take_share(processes::Int)
        hint_is_ours() || return
        whole = parse(Int, split(ENV["JOBTOP_JULIA_HEAP"])[1])
        ranks = max(something(tryparse(Int, split(RANKS, ('(', ','))[1]), 1), 1)
        share = max(whole ÷ (ranks * processes), 1)
        ENV["JULIA_HEAP_SIZE_HINT"], ENV["JOBTOP_JULIA_HEAP"] = string(share, "M"), string(whole, " ", share, "M")
        VERSION.minor < 10 || limit_heap()
        return
    end

    # Puts back what `jobtop run` changed to get its startup file run. Workers from -p inherit both changes.
    function undo_launch(_)
        config = joinpath(get(DEPOT_PATH, 1, ""), "config")
        islink(config) && isfile(joinpath(config, "jobtop_gc.jl")) && popfirst!(DEPOT_PATH)
        pop!(ENV, "JOBTOP_JULIA_STARTUP", "yes") == "no" || return
        offset = fieldoffset(Base.JLOptions, Base.fieldindex(Base.JLOptions, :startupfile))
        unsafe_store!(cglobal(:jl_options, Int8) + offset, 2)
        return
    end

    # Workers load no startup file, so the master sends them this one.
    function equip_workers(Distributed::Module)
        Distributed.myid() == 1 && Distributed.nprocs() > 1 || return
        processes = length(Distributed.procs(1))  # those on this host
        take_share(processes)
        code = string(read(FILE, String), "\nMain.JobtopGC.share(:take_share, ", processes, ")",
            "\nMain.JobtopGC.share(:undo_launch, nothing)")
        calls = [Distributed.remotecall(include_string, id, Main, code) for id in Distributed.workers()]
        foreach(fetch, calls)
    end

    function follow_workers(package::Base.PkgId)
        isdefined(Sharing, :Distributed) && return
        Core.eval(Sharing, Expr(:const, Expr(:(=), :Distributed, Base.root_module(package))))
        # Distributed has no callback for a new worker. This method is narrower than its own, and calls that.
        Core.eval(Sharing, :(function Distributed.addprocs(manager::Distributed.LocalManager; options...)
            share(:take_share, length(Distributed.procs(1)) + manager.np)
            added = invoke(Distributed.addprocs, Tuple{Distributed.ClusterManager}, manager; options...)
            share(:equip_workers, Distributed)
            return added
        end))
        equip_workers(Base.root_module(package))
    end

    end)

    # Calls a function of that module, which is loaded first if need be. A failure leaves the job alone.
    function share(step::Symbol, argument)
        try
            Core.eval(JobtopGC, :(isdefined(JobtopGC, :Sharing))) || Core.eval(JobtopGC, SHARING)
            Core.eval(JobtopGC, Expr(:call, Expr(:., :Sharing, QuoteNode(step)), argument))
        catch error
            complain(error)
        end
    end

    function loaded(package::Base.PkgId)
        package.name == "Distributed" && Base.JLOptions().worker == 0 && Base.invokelatest(share, :follow_workers, package)
    end

    try
        arm()
        VERSION.minor >= 10 && hint_is_ours() && limit_heap()
    catch error
        complain(error)
    end
    RANKS == "1" || share(:take_share, 1)
    push!(Base.package_callbacks, loaded)
    let Distributed = Base.PkgId(Base.UUID("8ba89e20-285c-5b6f-9357-94700520ee1b"), "Distributed")
        Base.root_module_exists(Distributed) && loaded(Distributed)
    end

    end))
end
