#include "check.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

struct message {
  long type;
  char text[8192];
};

static int step(int set, int index, int change, int flags) { return semop(set, &(struct sembuf){index, change, flags}, 1); }

static void until_waiting(int set, int index, int command) {
  while (OK(semctl(set, index, command)) == 0) usleep(1000);
}

static void ignore(int signal) { (void)signal; }

TEST(a_key_names_one_object) {
  key_t key = ftok(".", 'r');
  FAILS(semget(key, 2, 0600), ENOENT);
  int set = OK(semget(key, 2, IPC_CREAT | 0640));
  EQ(semget(key, 0, 0), set);
  FAILS(semget(key, 3, 0), EINVAL);
  FAILS(semget(key, 2, IPC_CREAT | IPC_EXCL), EEXIST);
  struct semid_ds status;
  OK(semctl(set, 0, IPC_STAT, &status));
  EQ(status.sem_perm.__key, key);
  EQ(status.sem_perm.mode, 0640);
  EQ(status.sem_perm.cuid, geteuid());
  EQ(status.sem_nsems, 2);
  EQ(semctl(set % 32768, 0, SEM_STAT, &status), set);
  OK(semctl(set, 0, IPC_RMID));
  int next = OK(semget(key, 2, IPC_CREAT | IPC_EXCL | 0600));
  CHECK(next != set);
  FAILS(semctl(set, 0, GETVAL), EINVAL);
  OK(semctl(next, 0, IPC_RMID));
}

TEST(others_get_only_what_the_mode_gives) {
  if (geteuid() != 0) return;
  int set = OK(semget(IPC_PRIVATE, 1, 0604));
  EQ(wait_for(IN_CHILD(OK(setgid(7)); OK(setuid(7)); EQ(semctl(set, 0, GETVAL), 0); OK(step(set, 0, 0, 0));
                       FAILS(step(set, 0, 1, 0), EACCES); FAILS(semctl(set, 0, IPC_RMID), EPERM))),
     0);
  OK(semctl(set, 0, IPC_RMID));
}

TEST(steps_happen_together_or_not_at_all) {
  int set = OK(semget(IPC_PRIVATE, 2, 0600));
  unsigned short values[2] = {1, 0};
  OK(semctl(set, 0, SETALL, values));
  struct sembuf both[] = {{0, -1, 0}, {1, -1, IPC_NOWAIT}};
  FAILS(semop(set, both, 2), EAGAIN);
  EQ(semctl(set, 0, GETVAL), 1);
  FAILS(step(set, 0, 32767, 0), ERANGE);
  FAILS(step(set, 2, 1, 0), EFBIG);
  both[1].sem_flg = 0;
  FAILS(semtimedop(set, both, 2, &(struct timespec){0, 1000000}), EAGAIN);
  pid_t child = IN_CHILD(OK(semop(set, both, 2)));
  until_waiting(set, 1, GETNCNT);
  EQ(semctl(set, 0, GETNCNT), 0);
  OK(step(set, 1, 1, 0));
  OK(semctl(set, 0, GETALL, values));
  EQ(values[0] + values[1], 0);
  EQ(semctl(set, 1, GETPID), child);
  EQ(wait_for(child), 0);
  OK(semctl(set, 0, IPC_RMID));
}

TEST(a_passing_zero_is_seen) {
  int set = OK(semget(IPC_PRIVATE, 1, 0600));
  OK(semctl(set, 0, SETVAL, 1));
  pid_t child = IN_CHILD(OK(step(set, 0, 0, 0)));
  until_waiting(set, 0, GETZCNT);
  OK(step(set, 0, -1, 0));
  OK(step(set, 0, 1, 0));
  EQ(wait_for(child), 0);
  OK(semctl(set, 0, IPC_RMID));
}

TEST(removal_and_signals_end_a_wait) {
  int set = OK(semget(IPC_PRIVATE, 2, 0600));
  OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL));
  pid_t child = IN_CHILD(FAILS(step(set, 0, -1, 0), EINTR); FAILS(step(set, 1, -1, 0), EIDRM));
  until_waiting(set, 0, GETNCNT);
  OK(kill(child, SIGUSR1));
  until_waiting(set, 1, GETNCNT);
  OK(semctl(set, 0, IPC_RMID));
  EQ(wait_for(child), 0);
}

static void *raise_with_undo(void *set) {
  OK(step((long)set, 0, 3, SEM_UNDO));
  return NULL;
}

TEST(undo_waits_for_the_last_thread) {
  long set = OK(semget(IPC_PRIVATE, 2, 0600));
  pid_t child = IN_CHILD(pthread_t thread; pthread_create(&thread, NULL, raise_with_undo, (void *)set); pthread_join(thread, NULL);
                         EQ(wait_for(IN_CHILD()), 0); EQ(semctl(set, 0, GETVAL), 3);
                         // Setting a value forgets what was owed to it.
                         OK(step(set, 1, 2, SEM_UNDO)); OK(semctl(set, 1, SETVAL, 5)));
  EQ(wait_for(child), 0);
  EQ(semctl(set, 0, GETVAL), 0);
  EQ(semctl(set, 1, GETVAL), 5);
  OK(semctl(set, 0, IPC_RMID));
}

TEST(messages_are_chosen_by_type) {
  int queue = OK(msgget(IPC_PRIVATE, 0600));
  static struct message m;
  for (long *type = (long[]){5, 3, 9, 2, 2, 0}; *type; type++) OK(msgsnd(queue, &(struct message){*type, "hello"}, *type, 0));
  FAILS(msgsnd(queue, &m, 1, 0), EINVAL);
  EQ(msgrcv(queue, &m, 100, -4, 0), 2);
  EQ(msgrcv(queue, &m, 100, 5, MSG_EXCEPT), 3);
  FAILS(msgrcv(queue, &m, 4, 9, 0), E2BIG);
  EQ(msgrcv(queue, &m, 4, 9, MSG_NOERROR), 4);
  STREQ(m.text, "hell");
  FAILS(msgrcv(queue, &m, 100, 9, IPC_NOWAIT), ENOMSG);
  struct msqid_ds status;
  OK(msgctl(queue, IPC_STAT, &status));
  EQ(status.msg_qnum, 2);
  EQ(status.__msg_cbytes, 7);
  EQ(status.msg_lrpid, getpid());
  OK(msgctl(queue, IPC_RMID, NULL));
}

TEST(a_full_queue_makes_the_sender_wait) {
  int queue = OK(msgget(IPC_PRIVATE, 0600));
  struct msqid_ds status;
  OK(msgctl(queue, IPC_STAT, &status));
  status.msg_qbytes = 10;
  OK(msgctl(queue, IPC_SET, &status));
  static struct message m = {1};
  OK(msgsnd(queue, &m, 8, 0));
  FAILS(msgsnd(queue, &m, 8, IPC_NOWAIT), EAGAIN);
  pid_t child = IN_CHILD(for (m.type = 2; m.type < 100; m.type++) OK(msgsnd(queue, &m, 8, 0)));
  for (int type = 1; type < 100; type++) {
    EQ(msgrcv(queue, &m, 8, 0, 0), 8);
    EQ(m.type, type);
  }
  EQ(wait_for(child), 0);
  OK(msgctl(queue, IPC_RMID, NULL));
}

static struct shmid_ds status_of(int segment) {
  struct shmid_ds status;
  OK(shmctl(segment, IPC_STAT, &status));
  return status;
}

TEST(a_removed_segment_lasts_while_attached) {
  int segment = OK(shmget(IPC_PRIVATE, 5000, 0600));
  char *memory = OK(shmat(segment, NULL, 0));
  OK(shmctl(segment, IPC_RMID, NULL));
  EQ(status_of(segment).shm_perm.mode, SHM_DEST | 0600);
  EQ(status_of(segment).shm_segsz, 5000);
  EQ(wait_for(IN_CHILD(EQ(status_of(segment).shm_nattch, 2); strcpy(memory + 4090, "from the child"))), 0);
  EQ(status_of(segment).shm_nattch, 1);
  char *again = OK(shmat(segment, NULL, SHM_RDONLY));
  STREQ(again + 4090, "from the child");
  FAILS(mprotect(again, 4096, PROT_WRITE), EACCES);
  FAILS(shmat(segment, again, 0), EINVAL);
  EQ(shmat(segment, again + 1, SHM_RND | SHM_REMAP), again);
  EQ(status_of(segment).shm_nattch, 2);
  FAILS(shmdt(again + 4096), EINVAL);
  OK(shmdt(again));
  OK(munmap(memory, 4096));
  OK(shmdt(memory));
  FAILS(shmctl(segment, IPC_RMID, NULL), EINVAL);
}

TEST(proc_lists_a_segment) {
  int segment = OK(shmget(IPC_PRIVATE, 12345, 0600));
  FILE *table = fopen("/proc/sysvipc/shm", "r");
  CHECK(table);
  int found = 0, id, mode, size, creator;
  for (char line[512]; fgets(line, sizeof line, table);)
    if (sscanf(line, "%*d %d %o %d %d", &id, &mode, &size, &creator) == 4 && id == segment)
      found = mode == 0600 && size == 12345 && creator == getpid();
  OK(shmctl(segment, IPC_RMID, NULL));
  CHECK(found);
}

TEST(madvise_frees_the_pages_of_a_segment) {
  int id = OK(shmget(IPC_PRIVATE, 8192, 0600));
  char *writable = OK(shmat(id, NULL, 0)), *readable = OK(shmat(id, NULL, SHM_RDONLY));
  OK(shmctl(id, IPC_RMID, NULL));
  writable[0] = writable[4096] = 1;
  FAILS(madvise(readable, 4096, MADV_REMOVE), EACCES);
  OK(madvise(writable, 4096, MADV_REMOVE));
  EQ(readable[0], 0);
  EQ(readable[4096], 1);
}
