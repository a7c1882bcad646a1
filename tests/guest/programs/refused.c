#include "check.h"

// A host's Linux may have been built without the call.
#define REFUSED(...) ({ EQ(syscall(__VA_ARGS__), -1); if (errno != ENOSYS) EQ(errno, EPERM); })

TEST(an_ordinary_user_cannot_change_the_machine) {
  if (geteuid() == 0) OK(setuid(7));
  FAILS(syscall(SYS_reboot, 0, 0, 0, 0), EPERM);
  REFUSED(SYS_acct, "absent");
  REFUSED(SYS_swapon, "absent", 0);
  REFUSED(SYS_swapoff, "absent");
  REFUSED(SYS_iopl, 3);
  REFUSED(SYS_init_module, NULL, 0, "");
  REFUSED(SYS_kexec_load, 0, 0, NULL, -1);
}
