# packages: gdb gcc libc6-dev
# Breaks, steps and calls in a threaded program; attaches to one; reads a core dump.
cat >work.c <<'END'
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
int total;
int add(int n) { return total += n; }
void *worker(void *unused) { add(40); return unused; }
int main(int argc, char **argv) {
  if (argc == 2) pause();
  if (argc == 3) abort();
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  pthread_join(thread, NULL);
  return total;
}
END
gcc -g -pthread -o work work.c
gdb -batch -ex 'break add' -ex run -ex bt -ex finish -ex delete -ex 'print add(2)' -ex next -ex continue ./work | tee log
grep 'in worker' log
grep 'Value returned is .* = 40' log
grep 'exited with code 052' log
./work wait &
eventually grep -q 'work) S' /proc/$!/stat
gdb -batch -ex bt -p $! | grep 'in main'
ulimit -c unlimited
refused ./work crash now
# A host may send core dumps elsewhere.
[ "$(cat /proc/sys/kernel/core_pattern)" != core ] || gdb -batch -ex bt ./work core* | grep 'in main'
