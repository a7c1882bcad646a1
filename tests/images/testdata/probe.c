// Prints its effective user, group and capabilities, and its file's first user attribute.
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

int main(int argc, char **argv) {
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct sets[2];
	char name[256] = "", value[256] = "";
	if (argc < 1 || syscall(SYS_capget, &header, sets) != 0)
		return 1;
	printf("%d %d %x", geteuid(), getegid(), sets[0].effective);
	if (listxattr(argv[0], name, sizeof name - 1) > 0 && strncmp(name, "user.", 5) == 0 && getxattr(argv[0], name, value, sizeof value - 1) > 0)
		printf(" %s=%s", name, value);
	puts("");
	return 0;
}
