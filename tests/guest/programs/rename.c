// Renames and hard links.
#include "files.h"

#include <pthread.h>

static int rename2(const char *from, const char *to, int flags) { return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags); }

TEST(replaces) {
  put_file("a", "new");
  put_file("b", "old");
  int old = OK(open("b", O_RDONLY));
  ino_t moved = lstat_of("a").st_ino;
  OK(rename("a", "b"));
  FAILS(access("a", F_OK), ENOENT);
  EQ(lstat_of("b").st_ino, moved);
  EQ(fstat_of(old).st_nlink, 0);
  STREQ(text_of(proc_fd(old)), "old");
}

TEST(refusals) {
  OK(mkdir("d", 0755));
  OK(mkdir("d/e", 0755));
  OK(mkdir("empty", 0755));
  put_file("f", "");
  put_file("d/e/g", "");
  FAILS(rename("none", "x"), ENOENT);
  FAILS(rename("f", "none/x"), ENOENT);
  FAILS(rename("f", "empty"), EISDIR);
  FAILS(rename("empty", "f"), ENOTDIR);
  FAILS(rename("empty", "d"), ENOTEMPTY);
  FAILS(rename("d", "d/x"), EINVAL);
  FAILS(rename("d", "d/e/x"), EINVAL);
  FAILS(rename("d/e/g", "d"), ENOTEMPTY);
  FAILS(rename("d/.", "x"), EBUSY);
  FAILS(rename("f", "d/.."), EBUSY);
  FAILS(rename("f/", "x"), ENOTDIR);
  FAILS(rename("f", "x/"), ENOTDIR);
  OK(rename("d/", "empty/"));
  OK(access("empty/e/g", F_OK));
}

TEST(same_file) {
  put_file("a", "");
  OK(link("a", "b"));
  OK(rename("a", "a"));
  OK(rename("a", "b"));
  EQ(lstat_of("a").st_nlink, 2);
  FAILS(rename2("a", "b", RENAME_NOREPLACE), EEXIST);
}

TEST(noreplace_and_exchange) {
  OK(mkdir("d", 0755));
  OK(mkdir("d/sub", 0755));
  put_file("d/sub/g", "g");
  put_file("f", "f");
  int sub = OK(open("d/sub", O_PATH));
  FAILS(rename2("f", "d", RENAME_NOREPLACE), EEXIST);
  FAILS(rename2("f", "none", RENAME_EXCHANGE), ENOENT);
  FAILS(rename2("f", "d", RENAME_EXCHANGE | RENAME_NOREPLACE), EINVAL);
  FAILS(rename2("f", "x", 1 << 8), EINVAL);
  FAILS(rename2("d", "d/sub", RENAME_EXCHANGE), EINVAL);
  FAILS(rename2("d/sub", "d", RENAME_EXCHANGE), EINVAL);
  FAILS(rename2("d", "f/", RENAME_EXCHANGE), ENOTDIR);
  OK(rename2("f", "d/sub/", RENAME_EXCHANGE));
  STREQ(text_of("f/g"), "g");
  STREQ(text_of("d/sub"), "f");
  EQ(fstat_of(OK(openat(sub, "..", O_PATH))).st_ino, lstat_of(".").st_ino);
  OK(rename2("f", "x", RENAME_NOREPLACE));
}

TEST(hard_links) {
  put_file("a", "one");
  OK(symlink("a", "s"));
  OK(mkdir("d", 0755));
  OK(link("a", "d/b"));
  put_file("d/b", "two");
  STREQ(text_of("a"), "two");
  FAILS(link("a", "s"), EEXIST);
  FAILS(link("d", "e"), EPERM);
  FAILS(link("a", "new/"), ENOENT);
  FAILS(linkat(AT_FDCWD, "a", AT_FDCWD, "x", AT_SYMLINK_NOFOLLOW), EINVAL);
  OK(link("s", "same"));
  STREQ(link_text("same"), "a");
  OK(linkat(AT_FDCWD, "s", AT_FDCWD, "followed", AT_SYMLINK_FOLLOW));
  EQ(lstat_of("a").st_nlink, 3);
  OK(unlink("a"));
  EQ(lstat_of("followed").st_nlink, 2);
}

static int name_file(int fd, const char *name) { return linkat(AT_FDCWD, proc_fd(fd), AT_FDCWD, name, AT_SYMLINK_FOLLOW); }

TEST(files_without_a_name) {
  FAILS(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
  int fd = OK(open(".", O_TMPFILE | O_RDWR, 0600));
  EQ(write(fd, "temp", 4), 4);
  EQ(fstat_of(fd).st_nlink, 0);
  CHECK(ends_with(link_text(proc_fd(fd)), " (deleted)"));
  OK(name_file(fd, "named"));
  STREQ(text_of("named"), "temp");
  EQ(MODE("named"), 0600);
  FAILS(open("named", O_TMPFILE | O_RDWR, 0600), ENOTDIR);
  OK(unlink("named"));
  FAILS(name_file(fd, "again"), ENOENT);
  FAILS(name_file(OK(open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600)), "never"), ENOENT);
}

enum { ROUNDS = 500 };

static void *keep_replacing(void *unused) {
  for (int i = 0; i < ROUNDS; i++) {
    put_file("next", "whole");
    OK(rename("next", "current"));
  }
  return NULL;
}

TEST(replacing_is_atomic) {
  pthread_t thread;
  put_file("current", "whole");
  EQ(pthread_create(&thread, NULL, keep_replacing, NULL), 0);
  while (pthread_tryjoin_np(thread, NULL)) STREQ(text_of("current"), "whole");
}

static void *move_a_into_b(void *unused) {
  for (int i = 0; i < ROUNDS; i++)
    if (rename("a", "b/a") == 0) OK(rename("b/a", "a"));
  return NULL;
}

TEST(racing_moves_make_no_loop) {
  pthread_t thread;
  OK(mkdir("a", 0755));
  OK(mkdir("b", 0755));
  EQ(pthread_create(&thread, NULL, move_a_into_b, NULL), 0);
  for (int i = 0; i < ROUNDS; i++)
    if (rename("b", "a/b") == 0) OK(rename("a/b", "b"));
  EQ(pthread_join(thread, NULL), 0);
  OK(rmdir("a"));
  OK(rmdir("b"));
}
