package guest

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// fileSyscalls are those that the Sentry and the gofer make for a host file. The
// polls and reads are of inotify's queue.
const fileSyscalls = "ppoll,read,pwrite64,fstat,close,sendmsg,recvmsg,openat,openat2,statx,readlinkat,unlinkat,fchownat"

// TestHostSyscallsOfFileOperations counts them for an absolute path on a bind mount.
func TestHostSyscallsOfFileOperations(t *testing.T) {
	const repeats = 200
	type counts = map[string]int
	strace, dir := harness.Tool(t, "strace"), compile(t, "testdata/churn.c")
	row := regexp.MustCompile(`(?m)^\d+ +(\w+)\((.*)`)
	count := func(t *testing.T, operation string, times int) counts {
		log := filepath.Join(t.TempDir(), "log")
		command := []string{strace, "-f", "-y", "-e", "trace=" + fileSyscalls, "-o", log}
		run(t, dir, append(command, inBundle(t, "systrap", dir, "./program", operation, strconv.Itoa(times))...)...)
		text, err := os.ReadFile(log)
		if err != nil {
			t.Fatal(err)
		}
		calls := counts{}
		for _, m := range row.FindAllStringSubmatch(string(text), -1) {
			if m[1] != "ppoll" || strings.Contains(m[2], "inotify") {
				calls[m[1]]++
			}
		}
		return calls
	}
	for operation, want := range map[string]counts{
		"stat":     {"ppoll": 1},
		"readlink": {"ppoll": 1},
		"create": {
			"ppoll": 1, "read": 2, "recvmsg": 1, "pwrite64": 1, "fstat": 1, "close": 2,
			"readlinkat": 2, "unlinkat": 1, "openat": 1, "statx": 1, "sendmsg": 1,
		},
	} {
		t.Run(operation, func(t *testing.T) {
			base, got := count(t, operation, 0), counts{}
			for name, calls := range count(t, operation, repeats) {
				if each := (calls - base[name] + repeats/2) / repeats; each != 0 {
					got[name] = each
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("host syscalls for each operation (-want +got):\n%s", diff)
			}
		})
	}
}
