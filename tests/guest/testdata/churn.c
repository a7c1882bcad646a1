// churn OPERATION COUNT repeats an operation on files in a folder below the current one.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : exit(__LINE__))

int main(int argc, char **argv) {
  char path[4096], text[16];
  struct stat s;
  MUST(argc == 3 && getcwd(path, sizeof path - 32));
  MUST(mkdtemp(strcat(path, "/XXXXXX")));
  MUST(close(creat(strcat(path, "/file"), 0644)) == 0);
  for (int i = atoi(argv[2]); i > 0; i--) {
    if (!strcmp(argv[1], "create")) {
      MUST(unlink(path) == 0);
      int fd = open(path, O_CREAT | O_EXCL | O_WRONLY, 0644);
      MUST(write(fd, "data", 4) == 4 && close(fd) == 0);
    } else if (!strcmp(argv[1], "stat")) {
      MUST(stat(path, &s) == 0);
    } else {
      MUST(!strcmp(argv[1], "readlink") && readlink(path, text, sizeof text) == -1);
    }
  }
}
