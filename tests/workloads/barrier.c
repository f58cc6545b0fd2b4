/* Forks that meet at a barrier: `barrier [late]`. It says "ready", and dies when its input closes,
   or leaves on purpose if a party is late. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char **arguments) {
    pthread_barrier_t *barrier = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    char cue;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier, &shared, 3);
    for (int left = 2; left; left--) {
        if (!fork()) {
            usleep(2100000);
            for (;;) pthread_barrier_wait(barrier);
        }
    }
    if (count > 1 && !fork()) { /* the third party is still on its way */
        for (;;) usleep(200000);
    }
    if (write(1, "ready\n", 6) < 0) return 1;
    if (count > 1) return 0;
    if (read(0, &cue, 1) < 0) return 1;
    return raise(SIGKILL);
}
