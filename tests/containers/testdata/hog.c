// Takes all that it can of one resource, for ever, and says what first stopped it.
// It exits with the number of SIGTERM when it gets that.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void forks(void) {
	int *said = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	signal(SIGCHLD, SIG_IGN);
	for (int tries = 1;; tries++) {
		pid_t child = fork();
		if (child == 0)
			tries = 0;
		else if (child < 0 && !__atomic_exchange_n(said, 1, __ATOMIC_SEQ_CST))
			dprintf(1, "%s\n", strerrorname_np(errno));
		else if (child < 0 && tries > 100 && getpid() != 1)
			_exit(0); // so that the others go on forking
	}
}

static void memory(void) {
	for (int status;;) {
		if (fork() == 0)
			for (;;)
				memset(mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 1 << 20);
		if (wait(&status) > 0 && WIFSIGNALED(status))
			dprintf(1, "killed by signal %d\n", WTERMSIG(status));
	}
}

static void descriptors(void) {
	for (int last = 0, said = 0;;) {
		int fd = open(last % 2 ? "/hog" : "/tmp", last % 2 ? O_RDONLY : O_TMPFILE | O_RDWR, 0600);
		if (fd >= 0)
			last = fd;
		else if (!said++)
			dprintf(1, "%s after %d\n", strerrorname_np(errno), last);
	}
}

int main(int argc, char **argv) {
	signal(SIGTERM, _exit);
	if (!strcmp(argv[1], "forks"))
		forks();
	if (!strcmp(argv[1], "memory"))
		memory();
	descriptors();
}
