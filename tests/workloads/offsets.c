/* Prints what sources/process/cpython_layouts.py must say, from one CPython's own headers. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>
#include "internal/pycore_ceval.h"
#include "internal/pycore_interp.h"
#include "internal/pycore_runtime.h"

#define SHOW(name, value) printf("%s %zu\n", name, (size_t)(value))
#define RUNTIME(name, member) SHOW(name, offsetof(_PyRuntimeState, member))
#define INTERPRETER(name, member) SHOW(name, offsetof(PyInterpreterState, member))
#define QUEUE(name, member) SHOW(name, offsetof(struct _pending_calls, member))
#define THREAD(name, member) SHOW(name, offsetof(PyThreadState, member))

int main(void) {
    struct _pending_calls queue;
    _Static_assert(offsetof(struct _pending_calls, calls[0].func) == offsetof(struct _pending_calls, calls), "");
    _Static_assert(offsetof(struct _pending_calls, calls[0].arg) == offsetof(struct _pending_calls, calls) + 8, "");
    SHOW("minor", PY_MINOR_VERSION);
    RUNTIME("initialized", initialized);
    RUNTIME("finalizing", _finalizing);
    RUNTIME("interpreters", interpreters.head);
    RUNTIME("main_interpreter", interpreters.main);
    INTERPRETER("runtime", runtime);
    QUEUE("calls", calls);
    QUEUE("first", first);
    SHOW("slots", sizeof queue.calls / sizeof queue.calls[0]);
    SHOW("slot_size", sizeof queue.calls[0]);
#if PY_MINOR_VERSION >= 12
    RUNTIME("queues", ceval.pending_mainthread);
#else
    INTERPRETER("queues", ceval.pending);
#endif
#if PY_MINOR_VERSION >= 13
    QUEUE("flag", npending);
    QUEUE("last", next);
    QUEUE("capacity", max);
    INTERPRETER("threads", threads.head);
    THREAD("breaker", eval_breaker);
    THREAD("next_thread", next);
    THREAD("thread_id", native_thread_id);
    SHOW("main_capacity", MAXPENDINGCALLS_MAIN);
    SHOW("breaker_bits", _PY_SIGNALS_PENDING_BIT | _PY_CALLS_TO_DO_BIT | _PY_ASYNC_EXCEPTION_BIT);
#else
    QUEUE("flag", calls_to_do);
    QUEUE("last", last);
    QUEUE("lock", lock);
    INTERPRETER("breaker", ceval.eval_breaker);
    INTERPRETER("recursion_limit", ceval.recursion_limit);
#endif
}
