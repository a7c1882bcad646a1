package bundle

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// load adds fields to a minimal configuration. JSON merges objects that come twice.
func load(t *testing.T, fields string) (*Bundle, error) {
	dir := t.TempDir()
	config := `{"ociVersion": "1.2.0", "root": {"path": "."}, "process": {"args": ["true"], "cwd": "/"}, ` + fields + "}"
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	return Load(dir, FileOptions{})
}

func TestErrorsNameTheField(t *testing.T) {
	mount := func(fields string) string { return `"mounts": [{"destination": "/m", ` + fields + `}]` }
	for fields, want := range map[string]string{
		`"ociVersion": "2.0"`:                               `ociVersion is "2.0"`,
		`"mounts": [` + strings.Repeat("{},", 9000) + `{}]`: "mounts has 9001 entries",
		`"process": null`:                                   "process is missing",
		`"root": null`:                                      "root.path is missing",
		`"root": {"path": "config.json"}`:                   "config.json: not a directory",
		`"hostname": "` + strings.Repeat("x", 65) + `"`:     "hostname is longer",
		`"domainname": "a\u0000b"`:                          "domainname holds a zero byte",
		`"process": {"user": {"additionalGids": [` + strings.Repeat("1,", auth.MaxGroups) + `1]}}`:                 "more than 65536 groups",
		mount(`"type": "tmpfs", "source": "a\u0000"`):                                                              "holds a zero byte",
		`"process": {"cwd": "tmp"}`:                                                                                `process.cwd is "tmp"`,
		`"process": {"args": ["a\u0000"]}`:                                                                         "process.args holds a zero byte",
		`"process": {"env": ["A=1", "B"]}`:                                                                         "process.env[1]",
		`"process": {"user": {"uid": 4294967295}}`:                                                                 "process.user",
		`"process": {"user": {"uid": -1}}`:                                                                         "process.user.uid",
		`"process": {"rlimits": [{"type": "RLIMIT_X"}]}`:                                                           `unknown type "RLIMIT_X"`,
		`"process": {"rlimits": [{"type": "RLIMIT_AS", "soft": 2, "hard": 1}]}`:                                    "soft limit of RLIMIT_AS",
		`"process": {"rlimits": [{"type": "RLIMIT_AS"}, {"type": "RLIMIT_AS"}]}`:                                   "given twice",
		`"process": {"capabilities": {"bounding": ["CAP_X"]}}`:                                                     `bounding: unknown capability "CAP_X"`,
		`"process": {"capabilities": {"effective": ["CAP_KILL"]}}`:                                                 "not permitted",
		`"process": {"apparmorProfile": "strict"}`:                                                                 "process.apparmorProfile",
		`"hooks": {"poststop": [{"path": "true"}]}`:                                                                "hooks.poststop[0].path",
		`"hooks": {"prestart": [{"path": "/bin/true", "timeout": 0}]}`:                                             "hooks.prestart[0].timeout",
		`"process": {"oomScoreAdj": 1001}`:                                                                         "process.oomScoreAdj",
		`"process": {"selinuxLabel": "container_t"}`:                                                               "label=disable",
		`"linux": {"maskedPaths": ["proc"]}`:                                                                       "linux.maskedPaths[0]",
		`"linux": {"devices": [{"path": "/dev/a", "type": "x"}]}`:                                                  `linux.devices[0] (/dev/a): type is "x"`,
		`"linux": {"rootfsPropagation": "ro"}`:                                                                     "linux.rootfsPropagation",
		`"linux": {"intelRdt": {}}`:                                                                                "linux.intelRdt",
		`"linux": {"resources": {"unified": {"pids.max": "many"}}}`:                                                "not a value of pids.max",
		`"linux": {"namespaces": [{"type": "network", "path": "a"}]}`:                                              "linux.namespaces[0].path",
		`"linux": {"namespaces": [{"type": "pid"}, {"type": "pid"}]}`:                                              "pid is given twice",
		`"linux": {"namespaces": [{"type": "net"}]}`:                                                               `type "net" is not supported`,
		`"linux": {"namespaces": [{"type": "user"}], "uidMappings": [{"containerID": 1, "hostID": 9, "size": 9}]}`: "does not map process.user.uid",
		`"linux": {"uidMappings": [{"hostID": 100000, "size": 65536}]}`:                                            "linux.uidMappings",
		`"mounts": [{"type": "tmpfs", "destination": "/a/.."}]`:                                                    "cannot replace the root",
		`"mounts": [{"type": "tmpfs"}]`:                                                                            "destination is missing",
		mount(`"type": "nfs"`):                                                                                     `mounts[0] (/m): type "nfs" is not supported`,
		mount(`"type": "bind"`):                                                                                    "source: it is missing",
		mount(`"type": "bind", "source": "absent"`):                                                                "absent: no such file",
		mount(`"type": "bind", "source": "/proc"`):                                                                 "cannot be shared",
		mount(`"type": "proc", "options": ["hidepid=2"]`):                                                          `option "hidepid=2": it is not supported`,
		mount(`"type": "bind", "source": ".", "options": ["sync"]`):                                                `option "sync"`,
		mount(`"type": "tmpfs", "options": ["mode=9"]`):                                                            "not a valid mode",
		mount(`"type": "tmpfs", "options": ["size=1kk"]`):                                                          "not a valid size",
		mount(`"type": "tmpfs", "options": ["size=99999999999t"]`):                                                 "not a valid size",
	} {
		if _, err := load(t, fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestSettingsThatAskForNothingAreAccepted(t *testing.T) {
	for _, fields := range []string{
		`"hooks": {"prestart": []}`,
		`"process": {"apparmorProfile": "unconfined"}`,
		`"linux": {"resources": {"devices": [{"allow": false, "access": "rwm"}], "memory": {}, "cpu": {"shares": 0}}}`,
		`"process": {"apparmorProfile": "containers-default-0.50.1"}`,
		`"linux": {"namespaces": [{"type": "time"}]}`,
		`"mounts": [{"type": "bind", "source": "/dev/null", "destination": "/dev/zero"}]`,
		`"mounts": [{"type": "none", "source": "/sys", "destination": "/sys", "options": ["rbind", "ro"]}]`,
	} {
		if b, err := load(t, fields); err != nil || len(b.Files.Exports) != 1 {
			t.Errorf("%s: %v, %+v", fields, err, b)
		}
	}
}

func TestNamesHaveLinuxsNumbers(t *testing.T) {
	b, err := load(t, `"process": {
		"capabilities": {"bounding": ["CAP_SYS_ADMIN", "CAP_MKNOD", "CAP_CHECKPOINT_RESTORE"]},
		"rlimits": [{"type": "RLIMIT_RTTIME", "soft": 1, "hard": 2}]}`)
	if err != nil {
		t.Fatal(err)
	}
	p := b.Config.Process
	if want := auth.CapSet(1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_MKNOD | 1<<unix.CAP_CHECKPOINT_RESTORE); p.Credentials.Bounding != want {
		t.Errorf("bounding set %#x, want %#x", p.Credentials.Bounding, want)
	}
	if p.Limits[unix.RLIMIT_RTTIME] != (unix.Rlimit{Cur: 1, Max: 2}) {
		t.Errorf("limits %v", p.Limits)
	}
}

func TestOpenFileLimitIsOneThatHolds(t *testing.T) {
	b, err := load(t, `"process": {"rlimits": [{"type": "RLIMIT_NOFILE", "soft": 1024, "hard": 1073741816}]}`)
	if err != nil {
		t.Fatal(err)
	}
	if got := b.Config.Process.Limits[unix.RLIMIT_NOFILE]; got != (unix.Rlimit{Cur: 1024, Max: 1 << 20}) {
		t.Errorf("limit %v", got)
	}
}

func TestLaterOptionsWin(t *testing.T) {
	got := boot.Mount{Kind: boot.Tmpfs}
	err := setOptions(&got, strings.Fields("rro noexec rw rnosuid noatime strictatime rslave size=2k nr_inodes=3k tmpcopyup"))
	want := boot.Mount{Kind: boot.Tmpfs, NoExec: true, NoSUID: true, StrictAtime: true, Propagation: boot.Slave, Size: 2048, Inodes: 3072, CopyUp: true}
	if err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if err := setOptions(&got, MountOptions()); err != nil {
		t.Errorf("an option that is listed is refused: %v", err)
	}
}

func TestZeroKeepsALimitAndMinusOneLiftsIt(t *testing.T) {
	got, err := Limit(boot.Resources{Tasks: 5, Memory: 6, CPUs: "0"}, &specs.LinuxResources{
		Pids:    &specs.LinuxPids{},
		Memory:  &specs.LinuxMemory{Limit: new(int64(-1))},
		Unified: map[string]string{"cpu.max": "5000"},
	})
	if want := (boot.Resources{Tasks: 5, CPUs: "0", CPUQuota: 5000, CPUPeriod: 100_000}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestSysctlsHaveTwoSpellings(t *testing.T) {
	for _, name := range []string{"net.ipv4.conf.eth0/1.forwarding", "net/ipv4/conf/eth0.1/forwarding"} {
		if got := dotted(name); got != "net.ipv4.conf.eth0/1.forwarding" {
			t.Errorf("%s became %s", name, got)
		}
	}
}
