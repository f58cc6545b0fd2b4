/* Workers that outlive their parent: `worker WHAT`. It says "ready", and dies when its input closes. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void work(const char *what) {
    if (strstr(what, "spins")) {
        if (nice(19) < 0) exit(1);
        for (;;) {}
    }
    for (;;) sleep(1000000);
}

int main(int count, char **arguments) {
    const char *what = arguments[count - 1];
    int ends[2];
    char cue;
    if (strstr(what, "daemon")) { /* it keeps the pipe on which it would say that it has started */
        if (pipe(ends)) return 1;
        if (!fork()) {
            close(ends[0]);
            setsid();
            if (!fork()) work(what);
            return 0;
        }
        wait(NULL);
    } else {
        for (int left = 2; left; left--) {
            if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 1;
            if (!fork()) {
                close(ends[0]);
                work(what);
            }
            close(ends[1]);
        }
    }
    if (write(1, "ready\n", 6) < 0 || read(0, &cue, 1) < 0) return 1;
    return raise(SIGKILL);
}
