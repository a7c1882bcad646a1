package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/redoubt-sandbox/redoubt/boot"
)

// files are paths and their texts. An empty text removes the file.
type files map[string]string

func limits(name, soft string) files {
	return files{"proc/self/limits": fmt.Sprintf("Limit  Soft Limit  Hard Limit  Units\nMax %-21s %-20s unlimited  x\n", name, soft)}
}

const delegated = "sys/fs/cgroup/user.slice/user-1000.slice/user@1000.service/cgroup.controllers"

// fake is a host with nothing wrong but for changes.
func fake(uid int, changes files, trials map[boot.Platform]error) Host {
	all := files{
		"proc/sys/kernel/osrelease": "6.12.9-amd64\n", "proc/sys/kernel/yama/ptrace_scope": "1\n", "proc/self/status": "Name:\tx\nSeccomp:\t0\n",
		"proc/sys/kernel/seccomp/actions_avail": "kill_process trap errno user_notif allow\n",
		"proc/sys/vm/overcommit_memory":         "0\n", "proc/sys/vm/max_map_count": "65530\n",
		"proc/sys/fs/inotify/max_user_instances": "128\n", "proc/sys/fs/inotify/max_user_watches": "65536\n",
		"sys/fs/cgroup/cgroup.controllers": "cpuset cpu memory pids\n", delegated: "cpu memory pids\n",
	}
	for _, kind := range []string{"user", "pid", "mnt", "net", "ipc", "uts"} {
		all["proc/sys/user/max_"+kind+"_namespaces"] = "1000\n"
	}
	maps.Copy(all, limits("open files", "524287"))
	maps.Copy(all, changes)
	root := fstest.MapFS{}
	for path, text := range all {
		if text != "" {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	return Host{Root: root, UID: uid, Landlock: 6, Trials: trials}
}

func nothingRuns() map[boot.Platform]error {
	err := errors.New("create namespaces: operation not permitted")
	return map[boot.Platform]error{boot.Systrap: err, boot.Ptrace: err, boot.KVM: err}
}

func TestEachSettingHasItsFindingAndRemedy(t *testing.T) {
	v1 := files{"sys/fs/cgroup/cgroup.controllers": "", "sys/fs/cgroup/memory/memory.limit_in_bytes": "1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "1"}
	sysctl := func(name, value string) files { return files{"proc/sys/" + name: value} }
	labelled := func(label string) files {
		return files{"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1", "proc/self/attr/apparmor/current": label + "\n"}
	}
	for _, c := range []struct {
		uid     int
		changes files
		check   string // the only one that is not OK
		status  Status
		remedy  string
	}{
		{1000, nil, "", OK, ""},
		{1000, sysctl("kernel/osrelease", "5.14.0-427.el9"), "kernel", Problem, "5.15"},
		{1000, sysctl("kernel/osrelease", "5.15.0"), "kernel", Warning, "6.6"},
		{1000, sysctl("kernel/osrelease", "7.0"), "", OK, ""},
		{1000, sysctl("kernel/osrelease", ""), "kernel", Problem, "mount /proc"},
		{0, sysctl("user/max_net_namespaces", "0"), "namespaces", Problem, "user.max_net_namespaces="},
		{0, sysctl("user/max_user_namespaces", ""), "namespaces", Problem, "a kernel that has"},
		{1000, sysctl("kernel/unprivileged_userns_clone", "0"), "namespaces", Problem, "unprivileged_userns_clone=1"},
		{0, sysctl("kernel/unprivileged_userns_clone", "0"), "", OK, ""},
		{1000, sysctl("kernel/apparmor_restrict_unprivileged_userns", "1"), "apparmor", Problem, "unprivileged_userns=0"},
		{1000, labelled("unconfined"), "apparmor", Problem, "/usr/local/bin (see docs/install.md); run as root"},
		{1000, labelled("redoubt (unconfined)"), "", OK, ""},
		{0, sysctl("kernel/apparmor_restrict_unprivileged_userns", "1"), "", OK, ""},
		{0, sysctl("kernel/yama/ptrace_scope", ""), "", OK, ""},
		{0, sysctl("kernel/yama/ptrace_scope", "2"), "yama", Problem, "ptrace_scope=1"},
		{0, sysctl("kernel/yama/ptrace_scope", "3"), "yama", Problem, "reboot"},
		{0, sysctl("kernel/seccomp/actions_avail", ""), "seccomp", Problem, "CONFIG_SECCOMP_FILTER"},
		{0, sysctl("kernel/seccomp/actions_avail", "trap allow"), "seccomp", Problem, "5.15"},
		{0, files{"proc/self/status": "Name:\tx\nSeccomp:\t2\n"}, "seccomp", Warning, "outside the container"},
		{0, v1, "", OK, ""},
		{1000, v1, "cgroups", Warning, "unified_cgroup_hierarchy"},
		{0, files{"sys/fs/cgroup/cgroup.controllers": "cpuset memory"}, "cgroups", Warning, "mount cgroup2"},
		{1000, files{delegated: "memory pids"}, "cgroups", Warning, "Delegate="},
		{0, limits("open files", "256"), "open-files", Problem, "ulimit -n"},
		{0, limits("open files", "1024"), "open-files", Warning, "ulimit -n"},
		{0, limits("processes", "512"), "tasks", Warning, "ulimit -u"},
		{0, limits("file size", "4096"), "file-size", Warning, "ulimit -f"},
		{0, limits("core file size", "0"), "", OK, ""},
		{0, limits("address space", "1000000000"), "memory", Warning, "ulimit -v"},
		{0, sysctl("vm/overcommit_memory", "2"), "memory", Warning, "overcommit_memory=0"},
		{0, sysctl("vm/max_map_count", "1000"), "memory", Warning, "max_map_count=65530"},
		{0, sysctl("fs/inotify/max_user_watches", "100"), "inotify", Warning, "max_user_watches="},
	} {
		findings := fake(c.uid, c.changes, nothingRuns()).Examine().Findings
		for _, f := range findings[:len(findings)-len(boot.Platforms())] {
			if f.Check != c.check && (f.Status != OK || f.Remedy != "") || f.Check == c.check && (f.Status != c.status || !strings.Contains(f.Remedy, c.remedy)) {
				t.Errorf("user %d with %q: %+v", c.uid, c.changes, f)
			}
		}
	}
}

func TestALackOfLandlockIsAWarning(t *testing.T) {
	host := fake(0, nil, nil)
	host.Landlock = 0
	warns := func(f Finding) bool {
		return f.Check == "landlock" && f.Status == Warning && strings.Contains(f.Remedy, "lsm=")
	}
	if report := host.Examine(); !report.Usable || !slices.ContainsFunc(report.Findings, warns) {
		t.Errorf("%+v", report)
	}
}

func TestTheTrialsHaveTheLastWord(t *testing.T) {
	restricted := files{"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1"}
	for _, works := range boot.Platforms() {
		trials := nothingRuns()
		delete(trials, works)
		report, problems := fake(1000, restricted, trials).Examine(), 0
		for _, f := range report.Findings {
			if f.Status == Problem {
				problems++
			}
		}
		if want := works != boot.KVM; report.Usable != want || (problems == 0) != want {
			t.Errorf("only %s works: %+v", works, report)
		}
	}
}

func TestAReportOfVersion1KeepsItsMeaning(t *testing.T) {
	text, err := os.ReadFile("testdata/version1.json")
	if err != nil {
		t.Fatal(err)
	}
	var sample Report
	if err := json.Unmarshal(text, &sample); err != nil {
		t.Fatal(err)
	}
	report := fake(1000, files{"proc/sys/kernel/unprivileged_userns_clone": "0"}, nothingRuns()).Examine()
	report.Findings = report.Findings[:len(sample.Findings)]
	if diff := cmp.Diff(sample, report); diff != "" {
		t.Errorf("-sample +report:\n%s", diff)
	}
}
