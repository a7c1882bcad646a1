// The options of prctl that are about memory and the processor.
#include "files.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

TEST(settings_are_inherited) {
  int counter;
  OK(prctl(PR_GET_TSC, &counter));
  EQ(counter, PR_TSC_ENABLE);
  OK(prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L));
  EQ(prctl(PR_MCE_KILL_GET, 0L, 0L, 0L, 0L), PR_MCE_KILL_DEFAULT);
  OK(prctl(PR_MCE_KILL, (long)PR_MCE_KILL_SET, (long)PR_MCE_KILL_LATE, 0L, 0L));
  FAILS(prctl(PR_MCE_KILL, (long)PR_MCE_KILL_SET, 3L, 0L, 0L), EINVAL);
  EQ(wait_for(IN_CHILD(EQ(prctl(PR_GET_THP_DISABLE, 0L, 0L, 0L, 0L), 1); EQ(prctl(PR_MCE_KILL_GET, 0L, 0L, 0L, 0L), PR_MCE_KILL_LATE))), 0);
}

TEST(the_auxiliary_vector_can_be_fetched) {
  enum { get_auxv = 0x41555856 };
  Elf64_auxv_t vector[64], *entry = vector;
  if (prctl(get_auxv, vector, sizeof vector, 0L, 0L) == -1 && !strstr(text_of("/proc/version"), "redoubt")) return; // before 6.4
  while (entry->a_type != AT_ENTRY) CHECK(++entry < vector + 64);
  EQ(entry->a_un.a_val, getauxval(AT_ENTRY));
}
