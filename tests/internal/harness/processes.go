package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Children returns the host processes whose parent is pid.
func Children(pid int) []int {
	var children []int
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		text, _ := os.ReadFile(path)
		fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
		if len(fields) > 1 && fields[1] == strconv.Itoa(pid) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			children = append(children, child)
		}
	}
	return children
}

// Child returns the child of pid that has name as its only argument.
func Child(t testing.TB, pid int, name string) int {
	t.Helper()
	for _, child := range Children(pid) {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child)); string(args) == name+"\x00" {
			return child
		}
	}
	t.Fatalf("process %d has no child %s", pid, name)
	return 0
}
