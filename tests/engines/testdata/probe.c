// What the engine tests need of a guest and BusyBox cannot do.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

// watch prints what happens to the files in a folder.
static int watch(const char *folder) {
	char buffer[4096] __attribute__((aligned(8)));
	int fd = inotify_init();
	if (fd < 0 || inotify_add_watch(fd, folder, IN_CREATE | IN_MODIFY | IN_DELETE) < 0) return perror("inotify"), 1;
	puts("watching");
	for (ssize_t n; (n = read(fd, buffer, sizeof buffer)) > 0;)
		for (char *p = buffer; p < buffer + n;) {
			struct inotify_event *e = (struct inotify_event *)p;
			printf("%s %s\n", e->mask & IN_CREATE ? "created" : e->mask & IN_DELETE ? "deleted" : "modified", e->name);
			p += sizeof *e + e->len;
		}
	return 1;
}

// hog fills some mebibytes of memory.
static int hog(int mebibytes) {
	for (int i = 0; i < mebibytes; i++) {
		volatile char *p = malloc(1 << 20);
		if (!p) return perror("malloc"), 1;
		for (int j = 0; j < 1 << 20; j += 4096) p[j] = 1;
	}
	puts("filled");
	return 0;
}

// forks says how many children can live at once, up to 200, and why no more can.
static int forks(void) {
	pid_t children[200];
	int n = 0;
	for (errno = 0; n < 200 && (children[n] = fork()) >= 0; n++)
		if (children[n] == 0) _exit(pause());
	printf("%d %s\n", n, errno == EAGAIN ? "EAGAIN" : strerror(errno));
	while (n-- > 0) kill(children[n], SIGKILL), wait(NULL);
	return 0;
}

static void leave(int signal) { _exit(0); }

int main(int argc, char **argv) {
	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGTERM, leave);
	if (argc == 3 && !strcmp(argv[1], "watch")) return watch(argv[2]);
	if (argc == 3 && !strcmp(argv[1], "hog")) return hog(atoi(argv[2]));
	if (argc == 3 && !strcmp(argv[1], "hold")) return hog(atoi(argv[2])) || pause();
	if (argc == 2 && !strcmp(argv[1], "forks")) return forks();
	if (argc == 2 && !strcmp(argv[1], "idle")) return pause();
	fputs("usage: probe watch FOLDER | hog MIB | hold MIB | forks | idle\n", stderr);
	return 2;
}
