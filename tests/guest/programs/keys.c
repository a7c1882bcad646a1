// Keys and keyrings.
#include "namespaces.h"

#include <linux/keyctl.h>
#include <pthread.h>

#define keyctl(...) syscall(SYS_keyctl, __VA_ARGS__, 0L, 0L, 0L)

enum { session = KEY_SPEC_SESSION_KEYRING };

static long add(const char *type, const char *name, const char *payload, long ring) {
  return syscall(SYS_add_key, type, name, payload, payload ? strlen(payload) : 0, ring);
}

static long request(const char *name) { return syscall(SYS_request_key, "user", name, NULL, 0); }

static const char *text_by(int command, long key) {
  static char text[128];
  text[OK(keyctl(command, key, text, sizeof text - 4))] = 0;
  return text;
}

// A container's filter may keep the keyrings of Linux from the test.
static void new_session(void) {
  long ring = keyctl(KEYCTL_JOIN_SESSION_KEYRING, NULL);
  if (ring == -1 && (errno == ENOSYS || errno == EPERM) && !strstr(text_of("/proc/version"), "redoubt")) _exit(0);
  OK(ring);
}

TEST(a_key_is_read_updated_and_revoked) {
  new_session();
  long key = OK(add("user", "name", "first", session));
  STREQ(text_by(KEYCTL_READ, key), "first");
  STREQ(text_by(KEYCTL_DESCRIBE, key), format("user;%d;%d;3f010000;name", geteuid(), getegid()));
  EQ(add("user", "name", "second", session), key);
  STREQ(text_by(KEYCTL_READ, key), "second");
  OK(keyctl(KEYCTL_UPDATE, key, "third", 5L));
  EQ(keyctl(KEYCTL_READ, key, NULL), 5);
  EQ(request("name"), key);
  FAILS(request("other"), ENOKEY);
  OK(keyctl(KEYCTL_REVOKE, key));
  FAILS(keyctl(KEYCTL_READ, key, NULL), EKEYREVOKED);
  FAILS(request("name"), EKEYREVOKED);
}

TEST(bad_keys_are_refused) {
  new_session();
  FAILS(add("user", "name", NULL, session), EINVAL);
  FAILS(add("keyring", "name", "payload", session), EINVAL);
  FAILS(add("keyring", ".name", NULL, session), EPERM);
  FAILS(add("nonsense", "name", "x", session), ENODEV);
  FAILS(add("logon", "unqualified", "x", session), EINVAL);
  long key = OK(add("logon", "service:name", "x", session));
  FAILS(keyctl(KEYCTL_READ, key, NULL), EOPNOTSUPP);
  FAILS(add("user", "name", "x", key), ENOTDIR);
}

TEST(keyrings_nest_without_cycles) {
  new_session();
  long outer = OK(add("keyring", "outer", NULL, session)), inner = OK(add("keyring", "inner", NULL, outer));
  long key = OK(add("user", "name", "x", inner));
  int32_t listed[2];
  FAILS(keyctl(KEYCTL_LINK, outer, inner), EDEADLK);
  EQ(keyctl(KEYCTL_SEARCH, outer, "user", "name"), key);
  OK(keyctl(KEYCTL_MOVE, key, inner, outer));
  FAILS(keyctl(KEYCTL_UNLINK, key, inner), ENOENT);
  EQ(keyctl(KEYCTL_READ, outer, listed, sizeof listed), 8);
  EQ(listed[0] ^ listed[1], inner ^ key);
  OK(keyctl(KEYCTL_CLEAR, outer));
  FAILS(request("name"), ENOKEY);
}

TEST(possession_gives_rights) {
  new_session();
  long key = OK(add("user", "name", "x", session));
  EQ(wait_for(IN_CHILD({
       EQ(request("name"), key);
       new_session();
       FAILS(request("name"), ENOKEY);
       FAILS(keyctl(KEYCTL_READ, key, NULL), EACCES);
       OK(keyctl(KEYCTL_DESCRIBE, key, NULL));
     })),
     0);
  FAILS(keyctl(KEYCTL_SETPERM, key, 0x40L), EINVAL);
  OK(keyctl(KEYCTL_SETPERM, key, 0x0b000000L));
  FAILS(keyctl(KEYCTL_UPDATE, key, "y", 1L), EACCES);
}

static void *look_from_a_thread(void *unused) {
  OK(request("process"));
  FAILS(request("thread"), ENOKEY);
  return unused;
}

TEST(threads_and_processes_keep_their_own) {
  new_session();
  pthread_t thread;
  FAILS(keyctl(KEYCTL_GET_KEYRING_ID, (long)KEY_SPEC_THREAD_KEYRING), ENOKEY);
  OK(add("user", "thread", "x", KEY_SPEC_THREAD_KEYRING));
  OK(add("user", "process", "x", KEY_SPEC_PROCESS_KEYRING));
  EQ(pthread_create(&thread, NULL, look_from_a_thread, NULL), 0);
  EQ(pthread_join(thread, NULL), 0);
  EQ(wait_for(IN_CHILD(FAILS(request("process"), ENOKEY))), 0);
}

TEST(a_user_has_a_quota) {
  unprivileged();
  new_session();
  static char big[30000];
  memset(big, 'x', sizeof big - 1);
  FAILS(add("user", "name", big, session), EDQUOT);
}
