// Package child starts this binary again, in new namespaces, as a process that
// ends with its parent. It is not an API.
package child

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/procs"
)

// Closed stands for a descriptor that the child does not get.
const Closed = -1

// tableSize is how many descriptors a child is given, most of them Closed. That
// grows its table while it has one thread. Growing it later waits out an RCU
// grace period, which takes longer than all the rest of start-up.
const tableSize = 512

// spareDescriptors is the room that fork and exec need above the table.
const spareDescriptors = 32

// A Spec describes a child.
type Spec struct {
	Name  string // its argv[0]
	Files []int  // its descriptors, from 0

	// Attr has its namespaces and identity.
	Attr syscall.SysProcAttr

	// EndsByItself lets it outlive its parent.
	EndsByItself bool

	// Around, if not nil, calls fork on the thread that becomes the child's parent,
	// so that it can lend the child a namespace.
	Around func(fork func() error) error
}

// A Process is a child that has been started.
type Process struct {
	PID int

	mu    sync.Mutex
	pidfd int // Closed once it is reaped

	ended  chan struct{}
	status unix.WaitStatus
}

// MinOpenFiles is the lowest limit on open files under which a child can start.
const MinOpenFiles = tableSize + spareDescriptors

// Start returns once the child has called execve. The child has no controlling
// terminal, and nothing of this process's environment.
func Start(spec Spec) (*Process, error) {
	p := &Process{ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal comes when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		if spec.Around == nil {
			err = p.start(spec)
		} else {
			err = spec.Around(func() error { return p.start(spec) })
		}
		started <- err
		if err == nil {
			p.reap()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Process) start(spec Spec) error {
	files := spec.Files
	// This link needs no access to the binary's folder, which under `go run` only
	// the user has.
	binary := "/proc/self/exe"
	var stat unix.Stat_t
	if err := unix.Stat(binary, &stat); err != nil {
		return fmt.Errorf("find this program: %s: %w; mount /proc", binary, err)
	}
	if spec.Attr.Credential != nil && stat.Mode&0o005 != 0o005 {
		public, err := publicCopy(binary)
		if err != nil {
			return fmt.Errorf("copy this program, which only its owner can run: %w; make it readable and executable by all", err)
		}
		defer public.Close()
		binary = fmt.Sprintf("/proc/self/fd/%d", len(files))
		files = append(files[:len(files):len(files)], int(public.Fd()))
	}

	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur < MinOpenFiles {
		return fmt.Errorf("the limit on open files is %d; raise it to %d or more with `ulimit -n`", limit.Max, 2*tableSize)
	}
	table := make([]uintptr, tableSize)
	for i := range table {
		table[i] = ^uintptr(0)
		if i < len(files) {
			table[i] = uintptr(files[i])
		}
	}

	attr := spec.Attr
	attr.Setsid, attr.PidFD = true, &p.pidfd
	if !spec.EndsByItself {
		attr.Pdeathsig = unix.SIGKILL
	}
	var err error
	p.PID, err = syscall.ForkExec(binary, []string{spec.Name}, &syscall.ProcAttr{Dir: "/", Env: environment(), Files: table, Sys: &attr})
	return explain(err)
}

// CloseStrays closes, in a child, the descriptors that its parent had inherited
// and that lay beyond those that Start replaced.
func CloseStrays() error {
	return unix.CloseRange(tableSize, math.MaxUint32, 0)
}

func environment() []string {
	return append(procs.Environment(),
		"MALLOC_ARENA_MAX=1", // or else libc reads /sys to choose a number
		"GODEBUG=containermaxprocs=0,updatemaxprocs=0,decoratemappings=0",
	)
}

// publicCopy returns a file in memory that any user can execute.
func publicCopy(path string) (*os.File, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	fd, err := unix.MemfdCreate("redoubt", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	public := os.NewFile(uintptr(fd), "redoubt")
	if _, err = public.ReadFrom(source); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	}
	if err != nil {
		public.Close()
		return nil, err
	}
	return public, nil
}

// explain adds the likely remedy to a failure to start in new namespaces.
func explain(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EUSERS):
		return fmt.Errorf("create namespaces: %w; raise user.max_user_namespaces and the other user.max_*_namespaces with sysctl", err)
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return fmt.Errorf("create namespaces: %w; %s", err, Remedy())
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("create namespaces: %w; use Linux 5.15 or later, built with user, PID, network, IPC and UTS namespaces", err)
	}
	return err
}

// ProfileRemedy is for a host whose AppArmor restricts user namespaces. It is the
// one remedy that leaves other programs restricted.
const ProfileRemedy = "load Redoubt's AppArmor profile, as the .deb does, and run redoubt from /usr/bin or /usr/local/bin (see docs/install.md)"

// Remedy says what to do about a host that denies user namespaces, or the
// capabilities in them.
func Remedy() string {
	for _, s := range []struct{ name, denies, allows, first string }{
		{"unprivileged_userns_clone", "0", "1", ""},
		{"apparmor_restrict_unprivileged_userns", "1", "0", ProfileRemedy + "; or "},
	} {
		if value, _ := os.ReadFile("/proc/sys/kernel/" + s.name); strings.TrimSpace(string(value)) == s.denies {
			return fmt.Sprintf("%srun as root, or allow user namespaces with `sysctl kernel.%s=%s`", s.first, s.name, s.allows)
		}
	}
	return "run outside any chroot, and outside any container whose seccomp or AppArmor profile forbids user namespaces"
}

func (p *Process) reap() {
	for {
		if _, err := unix.Wait4(p.PID, &p.status, 0, nil); err != unix.EINTR {
			break
		}
	}
	p.mu.Lock()
	unix.Close(p.pidfd)
	p.pidfd = Closed
	p.mu.Unlock()
	close(p.ended)
}

// Kill does not wait: the host takes longer to free namespaces than a short
// program takes to run.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pidfd != Closed {
		_ = unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, 0) // It fails only if the child has ended.
	}
}

// Ended is closed when Wait would return.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Wait returns how the child ended.
func (p *Process) Wait() unix.WaitStatus {
	<-p.ended
	return p.status
}
