// Each syscall here has another fate under minimize. There is no libc, so there are no others.
#include <sys/syscall.h>

static long call(long number, long a, long b, long c) {
	long result;
	__asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
	return result;
}

static void require(int condition) {
	if (!condition) __builtin_trap();
}

void _start(void) {
	char input[8] = {0};
	// Needed: without them the output is missing.
	call(SYS_write, 1, (long)input, call(SYS_read, 0, (long)input, sizeof input));
	// Nobody looks at the result.
	call(SYS_umask, 0, 0, 0);
	// It must seem to work.
	require(call(SYS_sched_yield, 0, 0, 0) == 0);
	// Either will do, but not neither.
	long pid = call(SYS_getpid, 0, 0, 0), tid = call(SYS_gettid, 0, 0, 0);
	require(pid == 1 || tid == 1);
	// A fake makes it wait for ever.
	while (call(SYS_dup, 1, 0, 0) == 0) call(SYS_pause, 0, 0, 0);
	call(SYS_exit_group, 0, 0, 0);
	call(SYS_exit, 0, 0, 0);
	__builtin_trap();
}
