package procfs

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const maxOOMAdjustment = 1000

// attributeFiles describes the files of one value each.
func (s subject) attributeFiles() []textfs.Node {
	return []textfs.Node{
		s.number("oom_score_adj", func(a kernel.Attributes) int64 { return int64(a.OOMAdjustment) }, s.storeOOMAdjustment),
		s.number("timerslack_ns", func(a kernel.Attributes) int64 { return int64(a.TimerSlack) }, s.storeTimerSlack).WithPermissions(0o666),
		s.file("oom_score", showOOMScore),
		s.file("schedstat", func(r reading) error {
			r.Printf("%d 0 0\n", r.t.CPUTime().Total().Nanoseconds())
			return nil
		}),
		textfs.Constant("cpuset", "/"),
	}
}

// number describes a file that shows one of a task's attributes, and takes a new value.
func (s subject) number(name string, get func(kernel.Attributes) int64, store func(c vfs.Caller, t *kernel.Task, value int64) error) textfs.Node {
	n := s.file(name, func(r reading) error {
		r.Printf("%d\n", get(r.t.Attributes()))
		return nil
	})
	n.Store = func(c vfs.Caller, text string) error {
		text, _, _ = strings.Cut(text, "\x00")
		value, err := strconv.ParseInt(strings.TrimSpace(text), 0, 64)
		t := s.task()
		switch {
		case err != nil:
			return unix.EINVAL
		case t == nil:
			return unix.ESRCH
		}
		return store(c, t, value)
	}
	return n.WithPermissions(0o644)
}

func (s subject) storeOOMAdjustment(c vfs.Caller, t *kernel.Task, value int64) error {
	privileged := c.Credentials().Can(unix.CAP_SYS_RESOURCE)
	switch {
	case value < -maxOOMAdjustment || value > maxOOMAdjustment:
		return unix.EINVAL
	case value < int64(t.Attributes().LeastOOMAdjustment) && !privileged:
		return unix.EACCES
	}
	for _, thread := range s.process.Tasks() {
		thread.UpdateAttributes(func(a *kernel.Attributes) {
			if a.OOMAdjustment = int16(value); privileged {
				a.LeastOOMAdjustment = a.OOMAdjustment
			}
		})
	}
	return nil
}

func (s subject) storeTimerSlack(c vfs.Caller, t *kernel.Task, value int64) error {
	switch {
	case value < 0:
		return unix.EINVAL
	case c != t && !c.Credentials().CanIn(t.UserNamespace(), unix.CAP_SYS_NICE):
		return unix.EPERM
	}
	t.SetTimerSlack(time.Duration(value))
	return nil
}

// showOOMScore uses Linux's scale, on which a process that has nothing is at 666.
func showOOMScore(r reading) error {
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return err
	}
	score, adjustment := int64(0), int64(r.t.Attributes().OOMAdjustment)
	if adjustment > -maxOOMAdjustment {
		share := int64(footprintOf(r.t).Resident() * maxOOMAdjustment / (host.Totalram * uint64(host.Unit)))
		score = (maxOOMAdjustment + share + adjustment) * 2 / 3
	}
	r.Printf("%d\n", score)
	return nil
}
