// Package namespace gives a container's monitor the host namespaces that its
// bundle names. It is not an API.
//
// The guest is in none of them. They exist because engines and hooks take
// /proc/PID/ns/* for the container's: they fill its network namespace, put other
// containers in them, and copy files through its mount namespace.
package namespace

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/confine"
)

// kind returns a type's flag for clone, and its name in /proc/PID/ns.
func kind(t specs.LinuxNamespaceType) (flag int, name string) {
	switch t {
	case specs.NetworkNamespace:
		return unix.CLONE_NEWNET, "net"
	case specs.IPCNamespace:
		return unix.CLONE_NEWIPC, "ipc"
	case specs.UTSNamespace:
		return unix.CLONE_NEWUTS, "uts"
	case specs.PIDNamespace:
		return unix.CLONE_NEWPID, "pid"
	case specs.MountNamespace:
		return unix.CLONE_NEWNS, "mnt"
	case specs.CgroupNamespace:
		return unix.CLONE_NEWCGROUP, "cgroup"
	case specs.UserNamespace:
		return unix.CLONE_NEWUSER, "user"
	}
	return 0, ""
}

// Known reports whether a sandbox has namespaces of a type.
func Known(t specs.LinuxNamespaceType) bool {
	flag, _ := kind(t)
	return flag != 0
}

// Path names a process's namespace. With a pid of 0 it is this process's.
func Path(pid int, t specs.LinuxNamespaceType) string {
	_, name := kind(t)
	if pid == 0 {
		return "/proc/self/ns/" + name
	}
	return fmt.Sprintf("/proc/%d/ns/%s", pid, name)
}

// Identify returns the inode number of the namespace at a path, and checks its type.
func Identify(path string, t specs.LinuxNamespaceType) (uint64, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	var fs unix.Statfs_t
	if err := errors.Join(unix.Fstat(fd, &stat), unix.Fstatfs(fd, &fs)); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	if flag, _ := kind(t); fs.Type == unix.NSFS_MAGIC {
		if found, err := unix.IoctlRetInt(fd, unix.NS_GET_NSTYPE); err == nil && found == flag {
			return stat.Ino, nil
		}
	}
	return 0, fmt.Errorf("%s is not a namespace of type %s", path, t)
}

// Permitted reports whether this process may make and enter namespaces.
func Permitted() bool { return confine.HasCapabilities(unix.CAP_SYS_ADMIN) }

// A Thread is a thread of this process that is in other namespaces. Its children are too.
type Thread struct {
	ID   int
	work chan func()
}

// Enter starts a thread in namespaces, each new unless it has a path. In a new
// PID namespace, its first child is the init.
func Enter(namespaces []specs.LinuxNamespace) (*Thread, error) {
	t := &Thread{work: make(chan func())}
	go t.serve(make(chan struct{}))
	var err error
	t.Do(func() { t.ID, err = unix.Gettid(), enter(namespaces) })
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// serve closes placed once it has a thread, which ends when it returns.
func (t *Thread) serve(placed chan struct{}) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// The first thread is what /proc/self shows, and never ends.
		go t.serve(placed)
		<-placed
		runtime.UnlockOSThread()
		return
	}
	close(placed)
	for do := range t.work {
		do()
	}
}

// Do runs a function on the thread.
func (t *Thread) Do(do func()) {
	done := make(chan struct{})
	t.work <- func() {
		defer close(done)
		do()
	}
	<-done
}

// Close ends the thread.
func (t *Thread) Close() { close(t.work) }

func enter(namespaces []specs.LinuxNamespace) error {
	for _, ns := range namespaces {
		flag, _ := kind(ns.Type)
		if ns.Path != "" {
			if err := join(ns.Path, flag); err != nil {
				return fmt.Errorf("join the %s namespace %s: %w", ns.Type, ns.Path, err)
			}
			continue
		}
		err := unix.Unshare(flag)
		if err == nil && flag == unix.CLONE_NEWNS {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
		}
		if err != nil {
			return fmt.Errorf("make a %s namespace: %w", ns.Type, err)
		}
	}
	return nil
}

func join(path string, flag int) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Setns(fd, flag)
}
