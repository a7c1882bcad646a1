package harness

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A StatField is a field of /proc/PID/stat, numbered as in proc(5).
type StatField int

// The fields that tests look at.
const (
	State        StatField = 3
	Parent       StatField = 4
	ProcessGroup StatField = 5
	Terminal     StatField = 7
)

// Stat returns a field of a host process, or "" if that is gone.
func Stat(pid int, field StatField) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if i := int(field - State); i < len(fields) {
		return fields[i]
	}
	return ""
}

// Running reports whether a host process has yet to end.
func Running(pid int) bool { return !slices.Contains([]string{"", "Z", "X"}, Stat(pid, State)) }

// CommandLine returns the arguments of a host process, with a space between each two.
func CommandLine(pid int) string {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.ReplaceAll(strings.TrimSuffix(string(args), "\x00"), "\x00", " ")
}

// Processes returns the host processes for which holds is true.
func Processes(holds func(pid int) bool) (found []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && holds(pid) {
			found = append(found, pid)
		}
	}
	return found
}

// Children returns the host processes whose parent is pid.
func Children(pid int) []int {
	return Processes(func(other int) bool { return Stat(other, Parent) == strconv.Itoa(pid) })
}

// Descendants finds only those whose parents still live.
func Descendants(pid int) (all []int) {
	for _, child := range Children(pid) {
		all = append(append(all, child), Descendants(child)...)
	}
	return all
}

// FindChild returns the child of pid that has name as its only argument, or 0.
func FindChild(pid int, name string) int {
	for _, child := range Children(pid) {
		if CommandLine(child) == name {
			return child
		}
	}
	return 0
}

// Child is FindChild for a child that must be there.
func Child(t testing.TB, pid int, name string) int {
	t.Helper()
	child := FindChild(pid, name)
	if child == 0 {
		t.Fatalf("process %d has no child %s", pid, name)
	}
	return child
}
