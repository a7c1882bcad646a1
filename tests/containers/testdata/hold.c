// hold threads|connections|files N: has that many at once, or walks that many beneath
// /tree. It prints the nanoseconds that took, and holds them until it is killed.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <ftw.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define MUST(ok) do { if (!(ok)) err(1, "%s", #ok); } while (0)

static sem_t answered;

static void *answer(void *asked) {
	for (;;) {
		sem_wait(asked);
		sem_post(&answered);
	}
	return 0;
}

static void threads(int n) {
	sem_t *asked = calloc(n, sizeof *asked);
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	sem_init(&answered, 0, 0);
	for (int i = 0; i < n; i++) {
		pthread_t thread;
		sem_init(&asked[i], 0, 0);
		int failure = pthread_create(&thread, &small, answer, &asked[i]);
		if (failure)
			errx(1, "thread %d: %s", i, strerror(failure));
	}
	for (int i = 0; i < n; i++)
		MUST(sem_post(&asked[i]) == 0 && sem_wait(&answered) == 0);
}

static void connections(int n) {
	struct sockaddr_in at = {AF_INET, htons(8080), {htonl(INADDR_LOOPBACK)}};
	int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0), *clients = calloc(n, sizeof *clients);
	MUST(bind(listener, (void *)&at, sizeof at) == 0 && listen(listener, 16) == 0);
	for (int i = 0; i < n; i++) {
		MUST(connect(clients[i] = socket(AF_INET, SOCK_STREAM, 0), (void *)&at, sizeof at) == 0);
		struct epoll_event event = {EPOLLIN, {.fd = accept(listener, 0, 0)}};
		MUST(epoll_ctl(poller, EPOLL_CTL_ADD, event.data.fd, &event) == 0);
	}
	for (int i = 0, got; i < n; i++) {
		struct epoll_event event;
		MUST(write(clients[i], &i, sizeof i) == sizeof i && epoll_wait(poller, &event, 1, -1) == 1);
		MUST(read(event.data.fd, &got, sizeof got) == sizeof got && got == i);
	}
}

static int walked;

static int count(const char *path, const struct stat *st, int type, struct FTW *where) {
	walked += type == FTW_F;
	return 0;
}

static void files(int n) {
	MUST(nftw("/tree", count, 16, FTW_PHYS) == 0);
	MUST(walked == n);
}

int main(int argc, char **argv) {
	struct timespec from, to;
	clock_gettime(CLOCK_MONOTONIC, &from);
	(argv[1][0] == 't' ? threads : argv[1][0] == 'c' ? connections : files)(atoi(argv[2]));
	clock_gettime(CLOCK_MONOTONIC, &to);
	dprintf(1, "%ld\n", (to.tv_sec - from.tv_sec) * 1000000000 + to.tv_nsec - from.tv_nsec);
	pause();
}
