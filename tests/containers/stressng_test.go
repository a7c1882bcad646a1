package containers

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// stressors are those of stress-ng that run in a plain container, by family. The
// short form of the test runs the first of each.
var stressors = map[string]string{
	"file": `rename access chdir chmod chown copy-file dentry dir dirdeep dirmany dup fallocate fcntl file-ioctl filename flock fpunch
		fsize fstat getdent hdd inotify iomix lease link locka lockf lockofd mknod open procfs readahead seal seek symlink sync-file touch utime xattr aio`,
	"memory": `mmap brk env madvise malloc memfd membarrier mincore mlock mmapaddr mmapfixed mmapfork mmapmany mprotect mremap msync msyncmany
		munmap pagemove remap rmap stackmmap tlb-shootdown tmpfs vm vm-addr vm-rw vm-segv vm-splice fault`,
	"signal": `sigq sigabrt sigchld sigfd sigfpe sigio signal signest sigpending sigpipe sigrt sigsegv sigsuspend sigtrap kill alarm itimer
		timer timerfd bad-altstack pidfd`,
	"ipc":    `pipe eventfd fifo futex mq msg pipeherd poll ring-pipe sem sem-sysv shm shm-sysv sendfile splice tee`,
	"socket": `sock epoll netdev sockabuse sockdiag sockfd sockmany sockpair udp`,
	"scheduler": `fork affinity clone close daemon exit-group mutex nanosleep nice pthread race-sched resched schedpolicy session
		sleep switch vfork wait yield zombie`,
}

func TestStressNGVerifies(t *testing.T) {
	harness.SystemTool(t, "stress-ng")
	everywhere(t, func(r runtime) {
		for family, list := range stressors {
			names := strings.Fields(list)
			for _, name := range names[:size(1, len(names))] {
				r.Run(family+"/"+name, func(t *testing.T) {
					r := runtime{t, r.command}
					c := r.describe().bind(r.folder(), "/work").mount("tmpfs", "shm", "/dev/shm").mount("sysfs", "sysfs", "/sys", "ro")
					r.must(os.Mkdir(c.root()+"/etc", 0o755))
					r.must(os.Symlink("/proc/self/mounts", c.root()+"/etc/mtab"))
					c.spec.Process.Cwd = "/work"
					c.spec.Process.Args = []string{"stress-ng", "--verify", "--timeout=1", "--" + name, strconv.Itoa(size(1, 2))}
					c.write()
					output := c.do("run", "--bundle", c.bundle, c.id)
					// It exits with 0 after skipping a stressor, too.
					if !strings.Contains(output, " successful run") || strings.Contains(output, "skipping stressor") || strings.Contains(output, "skipped") || strings.Contains(output, "redoubt ") {
						r.Error(output)
					}
				})
			}
		}
	})
}
