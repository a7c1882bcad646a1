// Package doctor says what on a host stops or hampers a sandbox, and how to mend
// it. It only reads. It is not an API.
package doctor

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/redoubt-sandbox/redoubt/boot"
)

// Version is that of the report's JSON. Adding a field or a check does not change it.
const Version = 1

// A Host is all that is looked at.
type Host struct {
	Root fs.FS // for /proc and /sys
	UID  int   // the effective one

	// Landlock is the version that a sandbox would use, or 0.
	Landlock int

	// Trials has the outcome of running a program on each platform.
	Trials map[boot.Platform]error
}

// A Status is how much a finding matters.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Warning Status = "warning" // something is slower, weaker or missing
	Problem Status = "problem" // a likely reason why no sandbox starts
)

// A Finding is the outcome of one check. All but those that are OK have a remedy.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// A Report is all the findings.
type Report struct {
	Version int `json:"version"`
	// Usable says that a sandbox starts with no --platform.
	Usable   bool      `json:"usable"`
	Findings []Finding `json:"findings"`
}

// Examine runs every check.
func (h Host) Examine() Report {
	r := Report{Version: Version, Usable: h.Trials[boot.Systrap] == nil || h.Trials[boot.Ptrace] == nil}
	for _, c := range []struct {
		name string
		run  func() Finding
	}{
		{"kernel", h.kernel}, {"namespaces", h.namespaces}, {"apparmor", h.appArmor}, {"yama", h.yama}, {"seccomp", h.seccomp},
		{"landlock", h.landlock}, {"cgroups", h.cgroups}, {"open-files", h.openFiles}, {"tasks", h.tasks}, {"file-size", h.fileSize},
		{"memory", h.memory}, {"inotify", h.inotify},
	} {
		f := c.run()
		f.Check = c.name
		r.Findings = append(r.Findings, f)
	}
	for _, p := range boot.Platforms() {
		f := h.platform(p)
		f.Check = string(p)
		r.Findings = append(r.Findings, f)
	}
	// A setting can have exceptions that do not show. The trials have the last word.
	for i := range r.Findings {
		if r.Usable && r.Findings[i].Status == Problem {
			r.Findings[i].Status = Warning
		}
	}
	return r
}

func (h Host) platform(p boot.Platform) Finding {
	err := h.Trials[p]
	switch {
	case err == nil:
		return fine("a program ran on it")
	case p == boot.KVM:
		return warning(err.Error(), "only --platform=kvm needs it")
	case p == boot.Systrap && h.Trials[boot.Ptrace] == nil:
		return warning(err.Error(), "sandboxes run on ptrace, which is several times slower, until that is mended")
	}
	return problem(err.Error(), "mend what this error and the findings above name")
}

func fine(format string, args ...any) Finding {
	return Finding{Status: OK, Detail: fmt.Sprintf(format, args...)}
}

func warning(detail, remedy string) Finding {
	return Finding{Status: Warning, Detail: detail, Remedy: remedy}
}

func problem(detail, remedy string) Finding {
	return Finding{Status: Problem, Detail: detail, Remedy: remedy}
}

// read returns "" for a file that the host lacks or hides.
func (h Host) read(path string) string {
	text, _ := fs.ReadFile(h.Root, strings.TrimPrefix(path, "/"))
	return strings.TrimSpace(string(text))
}

func (h Host) lists(path, word string) bool {
	return slices.Contains(strings.Fields(h.read(path)), word)
}

// sysctl reads a setting that is a number.
func (h Host) sysctl(name string) (value int, found bool) {
	value, err := strconv.Atoi(h.read("/proc/sys/" + strings.ReplaceAll(name, ".", "/")))
	return value, err == nil
}

func bySysctl(name string, value int) string { return fmt.Sprintf("set `sysctl %s=%d`", name, value) }
