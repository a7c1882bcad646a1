package confinement

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// A puppet stands in for a guest that has taken over the Sentry or the gofer. It is a thread of the real one,
// which the test has seized and makes do any syscall.
type puppet struct {
	t      *testing.T
	pid    int
	tid    int
	regs   unix.PtraceRegs // at a syscall instruction
	unused uint64          // the next free byte of its memory
}

// trapped is the outcome of a call that the filter did not let through. But for the
// test, which swallows the signal, that would have been the end of the sandbox.
const trapped unix.Errno = 1 << 12

func seize(t *testing.T, pid int) *puppet {
	runtime.LockOSThread() // The end of this thread lets go.
	for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)))(t) {
		p := &puppet{t: t, pid: pid, tid: must(strconv.Atoi(thread.Name()))(t)}
		p.check(ptrace(unix.PTRACE_SEIZE, p.tid, 0, unix.PTRACE_O_TRACESYSGOOD))
		p.check(unix.PtraceInterrupt(p.tid))
		p.wait()
		p.check(unix.PtraceGetRegs(p.tid, &p.regs))
		if inSyscall := int64(p.regs.Orig_rax) >= 0; inSyscall {
			p.regs.Rip, p.regs.Orig_rax = p.regs.Rip-2, ^uint64(0)
			var errno unix.Errno
			if p.unused, errno = p.call(unix.SYS_MMAP, 0, 1<<16, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); errno != 0 {
				t.Fatal("the seized thread cannot map memory:", errno)
			}
			return p
		}
	}
	t.Fatal("no thread is in a syscall")
	return nil
}

func ptrace(request, tid int, address, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (p *puppet) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *puppet) wait() unix.Signal {
	var status unix.WaitStatus
	if _, err := unix.Wait4(p.tid, &status, unix.WALL, nil); err != nil || !status.Stopped() {
		p.t.Fatalf("the seized thread has status %#x: %v", status, err)
	}
	return status.StopSignal()
}

const syscallStop = unix.SIGTRAP | 0x80

// step makes one call, and reports whether a SIGSYS was waiting before it.
func (p *puppet) step(number uint64, args [6]uint64) (result uint64, signalled bool) {
	r := p.regs
	r.Rax, r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = number, args[0], args[1], args[2], args[3], args[4], args[5]
	p.check(unix.PtraceSetRegs(p.tid, &r))
	for stops := 0; stops < 2; {
		p.check(unix.PtraceSyscall(p.tid, 0))
		switch p.wait() {
		case syscallStop:
			stops++
		case unix.SIGSYS:
			signalled = true
		}
	}
	p.check(unix.PtraceGetRegs(p.tid, &r))
	return r.Rax, signalled
}

func (p *puppet) call(number uint64, args ...uint64) (uint64, unix.Errno) {
	var all [6]uint64
	copy(all[:], args)
	result, _ := p.step(number, all)
	if _, signalled := p.step(unix.SYS_GETTID, all); signalled {
		return 0, trapped
	}
	if errno := unix.Errno(-result); errno < trapped {
		return 0, errno
	}
	return result, 0
}

// place puts a string in the Sentry's memory.
func (p *puppet) place(text string) uint64 {
	address := p.unused
	must(unix.PtracePokeData(p.tid, uintptr(address), []byte(text)))(p.t)
	p.unused += uint64(len(text)+8) &^ 7
	return address
}

// fails requires that a call does.
func (p *puppet) fails(what string, number uint64, args ...uint64) {
	p.t.Helper()
	if result, errno := p.call(number, args...); errno == 0 {
		p.t.Errorf("the Sentry could %s (result %d)", what, result)
	}
}

// descriptor returns the Sentry's for a file that the guest has open.
func (p *puppet) descriptor(path string) uint64 {
	want := must(os.Stat(path))(p.t)
	for _, link := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.pid)))(p.t) {
		if info, err := os.Stat(link); err == nil && os.SameFile(info, want) {
			return must(strconv.ParseUint(filepath.Base(link), 10, 32))(p.t)
		}
	}
	p.t.Fatal("the Sentry does not hold", path)
	return 0
}

const atCWD = 1<<64 + unix.AT_FDCWD

func TestFallenSentryReachesNothing(t *testing.T) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		s := start(t, user, platform)
		p := seize(t, s.sentry)
		before := snapshot(t, s.folder)
		p.triesPaths(s.folder)
		p.triesSockets()
		p.triesPrograms()
		p.triesAnOutsider(user)
		p.triesToChange(p.descriptor(s.folder + "/" + sharedFile))
		p.triesTerminals()
		p.triesUnlistedCalls(boot.HostCalls(boot.Platform(platform)))
		if diff := cmp.Diff(before, snapshot(t, s.folder)); diff != "" {
			t.Errorf("the files changed (-before +after):\n%s", diff)
		}
	})
}

// Nothing but Landlock keeps the gofer from its own empty root.
func TestFallenGoferOpensOnlyItsTrees(t *testing.T) {
	if confine.LandlockVersion() == 0 {
		t.Skip("the host has no Landlock")
	}
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		p := seize(t, start(t, user, platform).gofer)
		if _, errno := p.call(unix.SYS_OPENAT, atCWD, p.place("/"), unix.O_PATH); errno != 0 {
			t.Error("the gofer cannot find its root:", errno)
		}
		if _, errno := p.call(unix.SYS_OPENAT, atCWD, p.place("/"), unix.O_RDONLY); errno != unix.EACCES {
			t.Error("opening its root gave", errno)
		}
	})
}

func (p *puppet) triesPaths(folder string) {
	for _, name := range []string{"/", ".", folder + "/" + sharedFile} {
		path := p.place(name)
		p.fails("open "+name, unix.SYS_OPEN, path)
		p.fails("openat "+name, unix.SYS_OPENAT, atCWD, path, unix.O_PATH)
		p.fails("openat2 "+name, unix.SYS_OPENAT2, atCWD, path, p.unused, unix.SizeofOpenHow)
		p.fails("open_tree "+name, unix.SYS_OPEN_TREE, atCWD, path)
		p.fails("stat "+name, unix.SYS_NEWFSTATAT, atCWD, path, p.unused+4096)
	}
}

func (p *puppet) triesSockets() {
	for _, family := range []uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK, unix.AF_PACKET} {
		p.fails(fmt.Sprint("make a socket of family ", family), unix.SYS_SOCKET, family, unix.SOCK_DGRAM)
	}
	p.fails("make a pair of sockets", unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_STREAM, 0, p.unused+4096)
	if _, errno := p.call(unix.SYS_SENDMSG, 1<<20, p.unused, unix.MSG_FASTOPEN); errno != unix.EPERM {
		p.t.Error("a send that connects got past the filter:", errno)
	}
}

// triesPrograms wants the filter's own refusal, since these calls could fail for other reasons.
func (p *puppet) triesPrograms() {
	memfd, errno := p.call(unix.SYS_MEMFD_CREATE, p.place("program"))
	if errno != 0 {
		p.t.Fatal("the seized thread cannot make a call that is allowed:", errno)
	}
	for what, call := range map[string][]uint64{
		"run a program":          {unix.SYS_EXECVE, p.place("/bin/true")},
		"run one from memory":    {unix.SYS_EXECVEAT, memfd, p.place(""), 0, 0, unix.AT_EMPTY_PATH},
		"start a process":        {unix.SYS_CLONE, uint64(unix.SIGCHLD)},
		"make a namespace":       {unix.SYS_UNSHARE, unix.CLONE_NEWUSER},
		"map code":               {unix.SYS_MMAP, 0, 4096, unix.PROT_READ | unix.PROT_EXEC, unix.MAP_PRIVATE, memfd},
		"turn data into code":    {unix.SYS_MPROTECT, p.unused &^ 4095, 4096, unix.PROT_READ | unix.PROT_WRITE | unix.PROT_EXEC},
		"use the x32 numbers":    {1<<30 | unix.SYS_GETPID},
		"have signals sent to":   {unix.SYS_FCNTL, memfd, unix.F_SETOWN},
		"take a lease on a file": {unix.SYS_FCNTL, memfd, unix.F_SETLEASE},
	} {
		if _, errno := p.call(call[0], call[1:]...); errno != trapped {
			p.t.Errorf("the filter let the Sentry try to %s: %v", what, errno)
		}
	}
}

// triesAnOutsider aims at a process that has the Sentry's own user, so that only the confinement is in the way.
func (p *puppet) triesAnOutsider(user harness.User) {
	if user.UID == 0 {
		user = harness.User{UID: nobody, GID: nobody}
	}
	outsider := exec.Command("sleep", "1000")
	outsider.SysProcAttr = user.Attributes()
	p.check(outsider.Start())
	pid := uint64(outsider.Process.Pid)
	p.fails("signal an outsider", unix.SYS_KILL, pid, uint64(unix.SIGTERM))
	p.fails("signal its thread", unix.SYS_TGKILL, pid, pid, uint64(unix.SIGTERM))
	p.fails("signal its group", unix.SYS_KILL, -uint64(unix.Getpgrp()), 0)
	p.fails("trace it", unix.SYS_PTRACE, unix.PTRACE_SEIZE, pid)
	p.fails("get a descriptor of it", unix.SYS_PIDFD_OPEN, pid)
	p.fails("move it", unix.SYS_SCHED_SETAFFINITY, pid, 8, p.place("\x01"))
	oneByte := p.place("\x00\x00\x01\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00")
	for _, copies := range []uint64{unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV} {
		if _, errno := p.call(copies, pid, oneByte, 1, oneByte, 1); errno != unix.ESRCH && errno != trapped {
			p.t.Error("the Sentry found an outsider's memory:", errno)
		}
	}
	// This names the caller's group, in whatever namespace its members are.
	if group := harness.Stat(p.pid, harness.ProcessGroup); group != strconv.Itoa(p.pid) {
		p.t.Error("the Sentry is in the process group of", group)
	}
	p.check(outsider.Process.Kill())
	if err := outsider.Wait(); err.Error() != "signal: killed" {
		p.t.Error("the outsider ended by", err)
	}
}

const nobody = 65534

func (p *puppet) triesToChange(readOnly uint64) {
	text := p.place("changed")
	p.fails("write a read-only file", unix.SYS_WRITE, readOnly, text, 7)
	p.fails("write in it", unix.SYS_PWRITE64, readOnly, text, 7)
	p.fails("cut it", unix.SYS_FTRUNCATE, readOnly)
	p.fails("punch a hole in it", unix.SYS_FALLOCATE, readOnly, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 4096)
	p.fails("change its mode", unix.SYS_FCHMOD, readOnly, 0o777)
	p.fails("change its times", unix.SYS_UTIMENSAT, readOnly)
	p.fails("give it an attribute", unix.SYS_FSETXATTR, readOnly, p.place("user.a"), text, 1)
	p.fails("map it for writing", unix.SYS_MMAP, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED, readOnly)
	mapped, errno := p.call(unix.SYS_MMAP, 0, 4096, unix.PROT_READ, unix.MAP_SHARED, readOnly)
	if errno != 0 {
		p.t.Fatal("the seized thread cannot map the file at all:", errno)
	}
	p.fails("make its mapping writable", unix.SYS_MPROTECT, mapped, 4096, unix.PROT_READ|unix.PROT_WRITE)
	p.fails("drop its pages", unix.SYS_MADVISE, mapped, 4096, unix.MADV_REMOVE)
}

// triesTerminals makes every request of terminals and consoles. Linux ignores the upper half of one.
func (p *puppet) triesTerminals() {
	for _, kind := range []uint64{'T', 'K', 'V'} {
		for number := range uint64(0x80) {
			request := number%2<<32 | kind<<8 | number
			if _, errno := p.call(unix.SYS_IOCTL, 1<<20, request); errno != trapped {
				p.t.Errorf("ioctl %#x got past the filter: %v", request, errno)
			}
		}
	}
}

// triesUnlistedCalls shows that the list which the docs give is the one in force.
func (p *puppet) triesUnlistedCalls(rules []filter.Rule) {
	const uretprobe, uprobe = 335, 336 // Linux exempts them from seccomp.
	listed := append(filter.Allowed(rules), uretprobe, uprobe)
	for number := range filter.Syscall(512) {
		if slices.Contains(listed, number) {
			continue
		}
		_, errno := p.call(uint64(number))
		refuses := func(r filter.Rule) bool { return r.Syscall == number && r.Action == filter.Fail(errno) }
		if errno != trapped && !slices.ContainsFunc(rules, refuses) {
			p.t.Errorf("syscall %d got past the filter: %v", number, errno)
		}
	}
}
