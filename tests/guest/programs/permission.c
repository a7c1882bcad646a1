// Who may do what to a file. What takes two users is checked only as root.
#include "files.h"

#include <utime.h>

enum { ALICE = 1001, BOB = 1002 };

static void put_owned(const char *path, uid_t id, mode_t mode) {
  put_file(path, "text");
  OK(chown(path, id, id));
  OK(chmod(path, mode));
}

TEST(owner_bits) {
  unprivileged();
  int fd = OK(open("f", O_RDWR | O_CREAT, 0));
  EQ(write(fd, "x", 1), 1);
  OK(ftruncate(fd, 5));
  OK(chmod("f", 0077));
  FAILS(open("f", O_RDONLY), EACCES);
  OK(open("f", O_PATH));
  OK(chmod("f", 0400));
  OK(access("f", R_OK));
  FAILS(access("f", R_OK | W_OK), EACCES);
  FAILS(access("f", 8), EINVAL);
  FAILS(open("f", O_RDONLY | O_TRUNC), EACCES);
  FAILS(open("f", O_WRONLY | O_CREAT, 0644), EACCES);
  FAILS(truncate("f", 0), EACCES);
  OK(unlink("f"));
}

TEST(directories) {
  unprivileged();
  OK(mkdir("d", 0700));
  OK(mkdir("d/sub", 0500));
  put_file("d/f", "text");
  FAILS(rename("d/sub", "sub"), EACCES);
  OK(rename("d/sub", "d/same"));
  OK(chmod("d", 0100));
  STREQ(text_of("d/f"), "text");
  OK(open("d/f", O_RDWR | O_CREAT, 0644));
  FAILS(open("d", O_RDONLY), EACCES);
  FAILS(creat("d/new", 0644), EACCES);
  FAILS(mkdir("d/f", 0755), EEXIST);
  FAILS(unlink("d/f"), EACCES);
  FAILS(unlink("d/none"), ENOENT);
  FAILS(rename("d/f", "f"), EACCES);
  OK(chmod("d", 0600));
  OK(open("d/", O_RDONLY));
  FAILS(access("d/f", F_OK), EACCES);
  FAILS(access("d/.", F_OK), EACCES);
  FAILS(chdir("d"), EACCES);
  OK(chmod("d", 0700));
}

TEST(umask_applies) {
  umask(07027);
  EQ(umask(027), 027);
  OK(creat("f", 0777));
  OK(mkdir("d", 07777));
  OK(mkfifo("p", 0666));
  EQ(MODE("f"), 0750);
  EQ(MODE("d"), 01750);
  EQ(MODE("p"), 0640);
}

TEST(ordinary_users) {
  unprivileged();
  put_file("f", "");
  OK(chown("f", geteuid(), getegid()));
  FAILS(chown("f", geteuid() + 1, -1), EPERM);
  FAILS(chown("f", -1, 65431), EPERM);
  FAILS(mknod("null", S_IFCHR | 0666, 0x103), EPERM);
  FAILS(chroot("."), EPERM);
}

TEST(changes_clear_set_id_bits) {
  unprivileged();
  int fd = OK(creat("f", 0644));
  OK(fchmod(fd, 06755));
  EQ(write(fd, "x", 1), 1);
  EQ(MODE("f"), 0755);
  OK(fchmod(fd, 06745));
  OK(ftruncate(fd, 0));
  EQ(MODE("f"), 02745);
  OK(fchmod(fd, 06755));
  OK(fchown(fd, -1, -1));
  EQ(MODE("f"), 0755);
}

TEST(root_overrides) {
  if (geteuid() != 0) return;
  put_owned("f", ALICE, 0);
  int fd = OK(open("f", O_RDWR));
  FAILS(access("f", X_OK), EACCES);
  OK(chmod("f", 04001));
  OK(access("f", X_OK));
  EQ(write(fd, "x", 1), 1);
  EQ(MODE("f"), 04001);
  OK(chown("f", BOB, -1));
  EQ(MODE("f"), 01);
  EQ(lstat_of("f").st_gid, ALICE);
}

TEST(other_users) {
  if (geteuid() != 0) return;
  put_owned("private", ALICE, 0644);
  put_owned("public", ALICE, 0666);
  put_owned("group", ALICE, 0604);
  AS(BOB, {
    FAILS(chmod("public", 0777), EPERM);
    FAILS(chown("public", -1, BOB), EPERM);
    FAILS(open("public", O_RDONLY | O_NOATIME), EPERM);
    FAILS(utime("public", &(struct utimbuf){1, 1}), EPERM);
    FAILS(utime("private", NULL), EACCES);
    OK(utime("public", NULL));
    OK(access("group", R_OK));
  });
  OK(setgroups(1, &(gid_t){ALICE}));
  OK(setuid(BOB));
  FAILS(access("group", R_OK), EACCES);
}

TEST(access_goes_by_the_real_user) {
  if (geteuid() != 0) return;
  put_owned("f", BOB, 0600);
  OK(setresuid(ALICE, 0, 0));
  FAILS(access("f", R_OK), EACCES);
  OK(syscall(SYS_faccessat2, AT_FDCWD, "f", R_OK, AT_EACCESS));
  OK(setresuid(0, ALICE, 0));
  OK(access("f", R_OK));
  FAILS(open("f", O_RDONLY), EACCES);
}

TEST(sticky_directory) {
  if (geteuid() != 0) return;
  OK(chmod(".", 01777));
  put_owned("alices", ALICE, 0666);
  put_owned("bobs", BOB, 0666);
  AS(BOB, {
    FAILS(unlink("alices"), EPERM);
    FAILS(rename("alices", "x"), EPERM);
    FAILS(rename("bobs", "alices"), EPERM);
    OK(unlink("bobs"));
  });
  OK(chown(".", BOB, BOB));
  AS(BOB, OK(unlink("alices")));
}

TEST(set_group_id_directory) {
  if (geteuid() != 0) return;
  OK(chown(".", 0, ALICE));
  OK(chmod(".", 02777));
  umask(0);
  AS(BOB, {
    OK(mkdir("d", 0755));
    OK(creat("f", 02755));
    EQ(MODE("f"), 0755);
    OK(chmod("f", 02755));
  });
  EQ(MODE("d"), 02755);
  EQ(MODE("f"), 0755);
  EQ(lstat_of("d").st_gid, ALICE);
  EQ(lstat_of("f").st_gid, ALICE);
  EQ(lstat_of("f").st_uid, BOB);
}

TEST(running_programs_are_busy) {
  int ends[2], started[2];
  char byte;
  EQ(system("cp /bin/cat cat"), 0);
  int writer = OK(open("cat", O_WRONLY));
  FAILS(execl("./cat", "cat", NULL), ETXTBSY);
  OK(close(writer));
  OK(pipe2(ends, O_CLOEXEC));
  OK(pipe2(started, O_CLOEXEC));
  pid_t cat = IN_CHILD(OK(dup2(ends[0], 0)); OK(dup2(started[1], 1)); OK(execl("./cat", "cat", NULL)));
  EQ(write(ends[1], "x", 1), 1);
  EQ(read(started[0], &byte, 1), 1);
  FAILS(open("cat", O_WRONLY), ETXTBSY);
  FAILS(truncate("cat", 0), ETXTBSY);
  OK(close(ends[1]));
  EQ(wait_for(cat), 0);
  OK(open("cat", O_WRONLY));
}
