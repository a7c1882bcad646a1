package procfs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A terminal is a kernel.Terminal that can describe itself.
type terminal interface {
	Device() vfs.Device
	Foreground() *kernel.ID
}

func showStat(r reading) error {
	s, attributes, f := r.t.Snapshot(), r.t.Attributes(), footprintOf(r.t)
	used, children := r.t.CPUTime(), r.process.ChildrenCPUTime()
	if r.whole {
		used = r.process.CPUTime()
	}
	var device vfs.Device
	foreground := kernel.PID(-1)
	if tty, ok := r.process.Terminal().(terminal); ok {
		device, foreground = tty.Device(), tty.Foreground().In(r.pids)
	}
	priority := 20 + attributes.Nice
	if attributes.Priority > 0 {
		priority = -1 - attributes.Priority
	}
	p := f.program
	if r.mayInspect(r.caller) != nil {
		p, s.ExitStatus = mm.Program{Code: mm.Range{Start: 1, End: 1}}, 0
	}
	const oldSignals = 1<<31 - 1

	r.Printf("%d (%s) %c %d %d %d %d %d", s.TID.In(r.pids), s.Name, s.State,
		s.Parent.In(r.pids), s.Group.In(r.pids), s.Session.In(r.pids), device, foreground)
	r.Printf(" 0 0 0 0 0") // flags and page faults
	r.Printf(" %d %d %d %d", kernel.Ticks(used.User), kernel.Ticks(used.System), kernel.Ticks(children.User), kernel.Ticks(children.System))
	r.Printf(" %d %d %d 0 %d", priority, attributes.Nice, s.Threads, kernel.Ticks(s.Started.Sub(r.booted)))
	r.Printf(" %d %d %d", f.size, f.Resident()/platform.PageSize, r.process.Limit(unix.RLIMIT_RSS).Cur)
	r.Printf(" %d %d %d 0 0", p.Code.Start, p.Code.End, p.Stack)
	r.Printf(" %d %d %d %d 0 0 0", s.Pending&oldSignals, s.Blocked&oldSignals, s.Ignored&oldSignals, s.Caught&oldSignals)
	r.Printf(" %d 0 %d %d 0 0 0", s.ExitSignal, attributes.Priority, attributes.Policy)
	r.Printf(" %d %d %d %d %d %d %d %d\n", p.Data.Start, p.Data.End, p.Heap, p.Args.Start, p.Args.End, p.Env.Start, p.Env.End, s.ExitStatus)
	return nil
}

func showStatus(r reading) error {
	s, c := r.t.Snapshot(), r.t.Credentials()
	states := map[kernel.TaskState]string{
		kernel.Running: "running", kernel.Sleeping: "sleeping", kernel.Stopped: "stopped", kernel.Zombie: "zombie",
		kernel.Traced: "tracing stop",
	}
	r.Printf("Name:\t%s\n", strings.NewReplacer("\n", `\n`, `\`, `\\`).Replace(s.Name))
	if ctx := r.t.CurrentFS(); ctx != nil {
		r.Printf("Umask:\t%04o\n", uint32(ctx.Umask()))
	}
	r.Printf("State:\t%c (%s)\nTgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n", s.State, states[s.State],
		s.PID.In(r.pids), s.TID.In(r.pids), s.Parent.In(r.pids), r.t.Tracer().In(r.pids))
	r.showUsers(c)
	r.showNumbers("NStgid", s.PID)
	r.showNumbers("NSpid", s.TID)
	r.showNumbers("NSpgid", s.Group)
	r.showNumbers("NSsid", s.Session)
	if f := footprintOf(r.t); f.size > 0 {
		f.show(r.Text)
	}
	r.Printf("Threads:\t%d\nSigQ:\t%d/%d\n", s.Threads, s.QueuedSignals, r.process.Limit(unix.RLIMIT_SIGPENDING).Cur)
	r.Printf("SigPnd:\t%016x\nShdPnd:\t%016x\nSigBlk:\t%016x\nSigIgn:\t%016x\nSigCgt:\t%016x\n",
		uint64(s.Pending), uint64(s.SharedPending), uint64(s.Blocked), uint64(s.Ignored), uint64(s.Caught))
	r.Printf("CapInh:\t%016x\nCapPrm:\t%016x\nCapEff:\t%016x\nCapBnd:\t%016x\nCapAmb:\t%016x\n",
		uint64(c.Inheritable), uint64(c.Permitted), uint64(c.Effective), uint64(c.Bounding), uint64(c.Ambient))
	noNewPrivs := 0
	if c.NoNewPrivs {
		noNewPrivs = 1
	}
	allowed := r.t.Affinity()
	mode, filters := r.t.SeccompMode()
	r.Printf("NoNewPrivs:\t%d\nSeccomp:\t%d\nSeccomp_filters:\t%d\n", noNewPrivs, mode, filters)
	r.Printf("Cpus_allowed:\t%s\nCpus_allowed_list:\t%s\n", allowed.Mask(), allowed)
	r.Printf("Mems_allowed:\t1\nMems_allowed_list:\t0\n")
	return nil
}

// showUsers has the lines of status from Uid to Groups.
func (r reading) showUsers(c *auth.Credentials) {
	viewer := r.caller.Credentials().UserNamespace
	user, group := viewer.ShownUID, viewer.ShownGID
	r.Printf("Uid:\t%d\t%d\t%d\t%d\n", user(c.RealUID), user(c.EffectiveUID), user(c.SavedUID), user(c.FSUID))
	r.Printf("Gid:\t%d\t%d\t%d\t%d\n", group(c.RealGID), group(c.EffectiveGID), group(c.SavedGID), group(c.FSGID))
	r.Printf("FDSize:\t%d\nGroups:\t%s \n", tableSize(r.t), strings.Trim(fmt.Sprintf("%d", viewer.ShownGIDs(c.Groups)), "[]"))
}

// showNumbers has a column for each PID namespace, from that of /proc to the subject's.
func (r reading) showNumbers(name string, id *kernel.ID) {
	var columns []kernel.PID
	for ns := r.process.PIDNamespace(); ns != r.pids.Parent(); ns = ns.Parent() {
		columns = append(columns, id.In(ns))
	}
	r.Printf("%s:", name)
	for _, number := range slices.Backward(columns) {
		r.Printf("\t%d", number)
	}
	r.Printf("\n")
}

// tableSize rounds up as Linux does when it grows a table.
func tableSize(t *kernel.Task) int {
	table := t.HoldFiles()
	if table == nil {
		return 0
	}
	defer table.Release()
	size := 64
	for size < table.Size() {
		size *= 2
	}
	return size
}

func (f footprint) show(out *textfs.Text) {
	line := func(name string, bytes uint64) { out.Printf("%s:\t%8d kB\n", name, bytes>>10) }
	line("VmPeak", f.peak)
	line("VmSize", f.size)
	line("VmLck", f.Locked)
	line("VmHWM", f.Peak)
	line("VmRSS", f.Resident())
	line("RssAnon", f.Anonymous)
	line("RssFile", f.File)
	line("RssShmem", f.Shared)
	line("VmData", f.Data)
	line("VmStk", f.Stack)
	line("VmExe", f.programCode())
	line("VmLib", f.Code-f.programCode())
}

func showLimits(r reading) error {
	rows := [kernel.ResourceCount]struct{ name, unit string }{
		{"cpu time", "seconds"}, {"file size", "bytes"}, {"data size", "bytes"}, {"stack size", "bytes"},
		{"core file size", "bytes"}, {"resident set", "bytes"}, {"processes", "processes"}, {"open files", "files"},
		{"locked memory", "bytes"}, {"address space", "bytes"}, {"file locks", "locks"}, {"pending signals", "signals"},
		{"msgqueue size", "bytes"}, {"nice priority", ""}, {"realtime priority", ""}, {"realtime timeout", "us"},
	}
	value := func(limit uint64) string {
		if limit == unix.RLIM_INFINITY {
			return "unlimited"
		}
		return strconv.FormatUint(limit, 10)
	}
	r.Printf("%-25s %-20s %-20s %-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units")
	for i, limit := range r.process.Limits() {
		r.Printf("Max %-21s %-20s %-20s ", rows[i].name, value(limit.Cur), value(limit.Max))
		if rows[i].unit != "" {
			r.Printf("%-10s", rows[i].unit)
		}
		r.Printf("\n")
	}
	return nil
}
