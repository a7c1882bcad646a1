// Makes calls that are the same on every run. Its argument says which.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int ends[2];

// mark bounds the part that a test compares.
static void mark(void) { syscall(SYS_sched_yield); }

static void fill(int sig) { (void)!write(ends[1], "x", 1); }

static void arguments(void) {
	char text[64];
	mark();
	int dir = open("/usr/lib", O_RDONLY | O_DIRECTORY);
	syscall(SYS_faccessat2, dir, "../a\n\xff\"b", R_OK, 0);
	(void)!chdir("/usr");
	access("nothing", F_OK);
	syscall(SYS_access, 1, F_OK);
	(void)!pipe2(ends, O_CLOEXEC);
	(void)!write(ends[1], "0123456789012345678901234567890123456789", 40);
	(void)!read(ends[0], text, 3);
	fcntl(ends[0], F_SETFD, 0L);
	ioctl(ends[0], TCGETS, NULL);
	ioctl(ends[0], 0x1234, NULL);
	syscall(SYS_prctl, PR_SET_DUMPABLE, 1, 0, 0, 0);
	int s = socket(AF_INET, SOCK_STREAM, 0), on = 1;
	setsockopt(s, SOL_TCP, TCP_NODELAY, &on, sizeof on);
	struct sockaddr_in in = {AF_INET, htons(8080), {htonl(INADDR_LOOPBACK)}};
	bind(s, (void *)&in, sizeof in);
	socklen_t size = sizeof in;
	getsockname(s, (void *)&in, &size);
	struct sockaddr_un un = {AF_UNIX, "\0name"};
	connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&un, 7);
	syscall(SYS_nanosleep, &(struct timespec){0, 5}, NULL);
	syscall(1000, 1, 2, 3, 4, 5, 6);
}

static void structures(void) {
	char text[64];
	struct iovec given[] = {{"ab", 2}, {"cde", 3}}, room[] = {{text, 1}, {text + 1, 9}};
	int word = 0, set = epoll_create1(0);
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	(void)!chdir("/tmp");
	int file = open("file", O_CREAT | O_RDWR, 0600);
	struct rlimit limit = {3, 5};
	setrlimit(RLIMIT_NPROC, &limit);
	mark();
	(void)!writev(file, given, 2);
	(void)!preadv(file, room, 2, 1);
	syscall(SYS_writev, file, 1, 2);
	syscall(SYS_fstat, file, &(struct stat){0});
	syscall(SYS_fstat, -1, &(struct stat){0});
	statx(file, "", AT_EMPTY_PATH, 0, &(struct statx){0});
	syscall(SYS_getcwd, text, sizeof text);
	sendmsg(ends[0], &(struct msghdr){.msg_iov = given, .msg_iovlen = 2}, 0);
	struct pollfd many[9] = {{ends[1], POLLIN | POLLPRI}};
	for (int i = 1; i < 9; i++) many[i].fd = -1;
	poll(many, 9, 0);
	syscall(SYS_select, 6, &(long){1 << ends[0] | 1 << ends[1]}, NULL, NULL, &(struct timeval){1, 2});
	struct epoll_event event = {EPOLLIN | EPOLLET, {.u64 = 0xab}};
	epoll_ctl(set, EPOLL_CTL_ADD, ends[1], &event);
	epoll_wait(set, &event, 1, 0);
	recvmsg(ends[1], &(struct msghdr){.msg_iov = room, .msg_iovlen = 2}, 0);
	connect(ends[0], (void *)&(struct sockaddr_un){AF_UNIX, "../dev/none"}, sizeof(struct sockaddr_un));
	long signals = ~(1L << (SIGINT - 1));
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &signals, &signals, 8);
	long action[] = {1, SA_RESTART, 0, 1L << (SIGHUP - 1) | 1L << 33};
	syscall(SYS_rt_sigaction, SIGUSR1, action, action, 8);
	limit.rlim_cur = 4;
	prlimit(0, RLIMIT_NPROC, &limit, &limit);
	setitimer(ITIMER_REAL, &(struct itimerval){{1, 2}, {300, 4}}, &(struct itimerval){0});
	syscall(SYS_clock_getres, CLOCK_PROCESS_CPUTIME_ID, &(struct timespec){0});
	syscall(SYS_futex, &word, FUTEX_WAIT, 0, &(struct timespec){0, 7}, NULL, 0);
	syscall(SYS_futex, &word, FUTEX_WAKE, 1, text, NULL, 0);
	mark();
}

static void filtered(void) {
#define RULE(number, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		RULE(SYS_getuid, SECCOMP_RET_ERRNO | EXDEV),
		RULE(SYS_getgid, SECCOMP_RET_ERRNO),
		RULE(SYS_geteuid, SECCOMP_RET_TRAP),
		RULE(SYS_getegid, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	signal(SIGSYS, fill);
	ends[1] = -1;
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof rules / sizeof *rules, rules});
	mark();
	syscall(SYS_getuid);
	syscall(SYS_getgid);
	syscall(SYS_geteuid);
	syscall(SYS_getegid);
}

// awaitSleep returns once a process waits in a syscall.
static void awaitSleep(pid_t pid) {
	char path[32], text[256] = "";
	sprintf(path, "/proc/%d/stat", pid);
	while (!strstr(text, ") S ")) {
		int fd = open(path, O_RDONLY);
		text[read(fd, text, sizeof text - 1)] = 0;
		close(fd);
	}
}

// The first process is interrupted in a read, and leaves the second in pause.
static void restart(void) {
	char byte;
	(void)!pipe(ends);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = fill, .sa_flags = SA_RESTART}, NULL);
	pid_t child = fork();
	if (child == 0) {
		awaitSleep(getppid());
		kill(getppid(), SIGUSR1);
		pause();
	}
	mark();
	(void)!read(ends[0], &byte, 1);
	mark();
	awaitSleep(child);
}

static void family(char *self) {
	(void)!pipe(ends);
	signal(SIGUSR1, fill);
	for (int i = 0; i < 5; i++) {
		raise(SIGUSR1);
		if (fork() == 0) {
			execl("/no/such/program", "none", NULL);
			execl(self, self, "nothing", NULL);
		}
		wait(NULL);
	}
}

int main(int argc, char **argv) {
	if (!strcmp(argv[1], "arguments")) {
		arguments();
	} else if (!strcmp(argv[1], "structures")) {
		structures();
	} else if (!strcmp(argv[1], "filtered")) {
		filtered();
	} else if (!strcmp(argv[1], "restart")) {
		restart();
	} else if (!strcmp(argv[1], "fault")) {
		prctl(PR_SET_DUMPABLE, 0);
		mark();
		*(volatile int *)(long)(argc * 8) = 0;
	} else if (!strcmp(argv[1], "family")) {
		// Under strace even an ignored signal would interrupt a wait.
		sigset_t set;
		sigemptyset(&set);
		sigaddset(&set, SIGCHLD);
		sigprocmask(SIG_BLOCK, &set, NULL);
		family(argv[0]);
	} else if (!strcmp(argv[1], "experiment")) {
		mark();
		for (int i = 0; i < 3; i++) printf("%ld ", syscall(SYS_getppid));
		printf("%d ", mkdir("/tmp/faked", 0700));
		printf("%d ", access("/tmp/faked", F_OK));
		printf("%d ", fcntl(0, F_GETFD, 0L));
		printf("%d %m\n", fcntl(0, F_GETFL, 0L));
	}
	return 0;
}
