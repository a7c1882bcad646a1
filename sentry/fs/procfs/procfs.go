// Package procfs is /proc. Every value comes from the Sentry's own state, or is
// one that the guest could have of the host by a syscall or by cpuid. A counter
// that the Sentry does not keep reads as zero. It is not an API.
package procfs

import (
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const fsType = "proc"

// New returns a /proc that shows a PID namespace.
func New(pids *kernel.PIDNamespace) vfs.Filesystem {
	k := pids.Kernel()
	sys := &system{k: k, pids: pids, booted: time.Now().Add(-uptime())}
	root := textfs.Dir("", func() []textfs.Node {
		return append(sys.files(),
			settings(k),
			textfs.Link("mounts", func(vfs.Caller) (string, error) { return "self/mounts", nil }),
			textfs.Link("net", func(vfs.Caller) (string, error) { return "self/net", nil }),
			sys.ownLink("self", func(pid, _ kernel.PID) string { return nameOf(pid) }),
			sys.ownLink("thread-self", func(pid, tid kernel.PID) string { return fmt.Sprintf("%d/task/%d", pid, tid) }),
		)
	})
	root.Live = processes{sys}
	return textfs.New(k.VFS(), fsType, unix.PROC_SUPER_MAGIC, root)
}

// ownLink describes a link whose target depends on the task that reads it.
func (s *system) ownLink(name string, target func(pid, tid kernel.PID) string) textfs.Node {
	return textfs.Link(name, func(c vfs.Caller) (string, error) {
		if t, ok := c.(*kernel.Task); ok && s.pids.Contains(t.PIDNamespace()) {
			return target(t.Process().ID().In(s.pids), t.ID().In(s.pids)), nil
		}
		return "", unix.ENOENT
	})
}

// ownFile describes a file about the task that reads it, or about its namespaces.
func ownFile(name string, show func(t *kernel.Task, out *textfs.Text)) textfs.Node {
	return textfs.File(name, func(c vfs.Caller, out *textfs.Text) error {
		t, ok := c.(*kernel.Task)
		if !ok {
			return unix.ESRCH
		}
		show(t, out)
		return nil
	})
}

func nameOf[T ~int32](number T) string { return strconv.Itoa(int(number)) }

// numberOf is the inverse of nameOf, or else negative.
func numberOf[T ~int32](name string) T {
	number, err := strconv.ParseInt(name, 10, 32)
	if err != nil || nameOf(T(number)) != name {
		return -1
	}
	return T(number)
}

// processes is the numbered entries of /proc.
type processes struct{ *system }

// Find, as in Linux, also finds the threads that All does not list.
func (l processes) Find(name string) (textfs.Node, bool) {
	t := l.pids.Task(numberOf[kernel.PID](name))
	if t == nil {
		return textfs.Node{}, false
	}
	return subject{l.system, t.Process(), t.ID(), true}.directory(), true
}

func (l processes) All() []textfs.Node {
	var all []textfs.Node
	for _, p := range l.pids.Processes() {
		all = append(all, subject{l.system, p, p.ID(), true}.directory())
	}
	return all
}

// threads is the entries of /proc/PID/task.
type threads struct{ subject }

func (l threads) Find(name string) (textfs.Node, bool) {
	t := l.pids.Task(numberOf[kernel.PID](name))
	if t == nil || t.Process() != l.process {
		return textfs.Node{}, false
	}
	return subject{l.system, l.process, t.ID(), false}.directory(), true
}

func (l threads) All() []textfs.Node {
	var all []textfs.Node
	for _, t := range l.process.Tasks() {
		all = append(all, subject{l.system, l.process, t.ID(), false}.directory())
	}
	return all
}
