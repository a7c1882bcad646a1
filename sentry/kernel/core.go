package kernel

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/coredump"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// coreSignals dump core by default.
const coreSignals = faultSignals | 1<<(unix.SIGQUIT-1) | 1<<(unix.SIGABRT-1) | 1<<(unix.SIGXCPU-1) | 1<<(unix.SIGXFSZ-1)

const statusDumped unix.WaitStatus = 0x80

// A coreDump holds a dying process's threads until one has written them out.
// Process.mu guards it.
type coreDump struct {
	writer  *Task
	info    SignalInfo
	missing int // the threads that have yet to describe themselves
	threads []coredump.Thread
	done    bool
}

// CorePattern is kernel.core_pattern.
func (k *Kernel) CorePattern() string {
	if pattern := k.corePattern.Load(); pattern != nil {
		return *pattern
	}
	return "core"
}

// SetCorePattern changes CorePattern. No program or socket can be sent a dump.
func (k *Kernel) SetCorePattern(pattern string) error {
	if strings.HasPrefix(pattern, "|") || strings.HasPrefix(pattern, "@") {
		return unix.EINVAL
	}
	k.corePattern.Store(&pattern)
	return nil
}

// dieOf ends the process for a signal that t has taken. The caller holds Process.mu.
func (t *Task) dieOf(info SignalInfo) {
	p := t.process
	if t.exiting = true; t.killed.Load() {
		return
	}
	if coreSignals.Has(info.Signal()) && p.Dumpable() && p.Limit(unix.RLIMIT_CORE).Cur >= platform.PageSize {
		p.core = &coreDump{writer: t, info: info}
		for _, other := range p.tasks {
			if !other.ending {
				p.core.missing++
			}
		}
	}
	p.die(killedBy(info.Signal()))
}

// crash is dieOf for a caller without the lock.
func (t *Task) crash(info SignalInfo) {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	t.dieOf(info)
}

// hurry ends what a dying process waits for: a core dump, or a tracer. The caller holds p.mu.
func (p *Process) hurry() {
	p.hurried = true
	for _, t := range p.tasks {
		t.runner.Wake()
	}
}

// beginExit is all that needs an exiting task whole.
func (t *Task) beginExit() {
	t.process.mu.Lock()
	core := t.process.core
	t.ending = true
	t.process.mu.Unlock()
	if core != nil {
		t.joinDump(core)
	}
	t.reportExit()
}

func (t *Task) joinDump(core *coreDump) {
	p := t.process
	t.showRegisters()
	own := coredump.Thread{TID: int32(t.TID()), Pending: uint64(t.pending.signals()), Blocked: uint64(t.mask), CPU: t.CPUTime(), Registers: *t.Registers()}
	own.XSAVEArea, _ = t.xsaveArea()

	p.mu.Lock()
	defer p.mu.Unlock()
	await := func(ready func() bool) {
		for !ready() && !p.hurried {
			p.mu.Unlock()
			t.sleep()
			p.mu.Lock()
		}
	}
	if core.missing--; t != core.writer {
		core.threads = append(core.threads, own)
		core.writer.runner.Wake()
		await(func() bool { return core.done })
		return
	}
	if await(func() bool { return core.missing == 0 }); !p.hurried {
		threads := slices.Insert(core.threads, 0, own)
		p.mu.Unlock()
		dumped := t.writeCore(core.info, threads)
		if p.mu.Lock(); dumped && !p.hurried {
			p.status |= statusDumped
		}
	}
	core.done, core.threads = true, nil
	for _, other := range p.tasks {
		other.runner.Wake()
	}
}

// writeCore reports whether it made a file. As on Linux, one that was cut short counts.
func (t *Task) writeCore(info SignalInfo, threads []coredump.Thread) bool {
	p, c, s := t.process, t.Credentials(), t.Snapshot()
	d := coredump.Dump{
		Threads: threads, Caller: t, Thread: t.thread, Memory: t.memory, FS: t.fs, Limit: p.Limit(unix.RLIMIT_CORE).Cur,
		Process: coredump.Process{
			IDs: coredump.IDs{Own: int32(p.PID()), Parent: int32(t.PIDOf(s.Parent)), Group: int32(t.PIDOf(s.Group)), Session: int32(t.PIDOf(s.Session))},
			UID: uint32(c.UserNamespace.ShownUID(c.RealUID)), GID: uint32(c.UserNamespace.ShownGID(c.RealGID)),
			Name: s.Name, Nice: int8(t.Attributes().Nice), ChildrenCPU: p.ChildrenCPUTime(),
			Signal: info.Signal(), SignalInfo: guest.Bytes(&FullSignalInfo{SignalInfo: info}),
		},
		Abandoned: func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.hurried
		},
	}
	name := vfs.Path{Name: t.coreName(&d), NoFollow: true}
	_ = t.fs.Unlink(t, name) // if it is still there, it cannot be created
	file, err := t.fs.Open(t, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return false
	}
	defer file.Release()
	_ = d.Write(file) // there is nobody to tell
	return true
}

// coreName expands kernel.core_pattern.
func (t *Task) coreName(d *coredump.Dump) string {
	// What the process chooses cannot lead to another folder.
	plain := func(text string) string {
		if text == "" || text == "." || text == ".." {
			return "!" + strings.TrimPrefix(text, ".")
		}
		return strings.ReplaceAll(text, "/", "!")
	}
	program := t.fs.PathOf(t.memory.Program().Executable.Location())
	values := map[byte]string{
		'%': "%", 'd': "1", 'p': fmt.Sprint(d.Own), 'P': fmt.Sprint(d.Own), 'i': fmt.Sprint(t.TID()), 'I': fmt.Sprint(t.TID()),
		'u': fmt.Sprint(d.UID), 'g': fmt.Sprint(d.GID), 's': fmt.Sprint(int(d.Signal)), 't': fmt.Sprint(time.Now().Unix()), 'c': fmt.Sprint(d.Limit),
		'h': plain(t.Namespaces().UTS.Hostname()), 'e': plain(d.Name), 'E': plain(program), 'f': plain(path.Base(program)),
	}
	var name strings.Builder
	for rest := t.kernel.CorePattern(); ; rest = rest[1:] {
		var text string
		text, rest, _ = strings.Cut(rest, "%")
		if name.WriteString(text); rest == "" {
			return name.String()
		}
		name.WriteString(values[rest[0]])
	}
}
