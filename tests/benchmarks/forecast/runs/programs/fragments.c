#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) { puts("ready"); fflush(stdout); static char *slot[4000];
  for (long i = 0;; i++) { int s = rand() % 4000; size_t n = 64 + rand() % (2000 + i / 12); free(slot[s]); slot[s] = malloc(n); memset(slot[s], 1, n); } }
