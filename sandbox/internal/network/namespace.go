package network

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const ownNamespace = "/proc/thread-self/ns/net"

// inside calls do with this thread in a network namespace. nil is the one it is in.
func inside(namespace *os.File, do func() error) error {
	runtime.LockOSThread()
	leave, err := enter(namespace)
	if err == nil {
		err = do()
	}
	if failure := leave(); failure != nil {
		// The thread stays locked, so that nothing else runs on it.
		return fmt.Errorf("leave the network namespace: %w", failure)
	}
	runtime.UnlockOSThread()
	return err
}

func enter(namespace *os.File) (leave func() error, err error) {
	stay := func() error { return nil }
	if namespace == nil {
		return stay, nil
	}
	home, err := os.Open(ownNamespace)
	if err != nil {
		return stay, err
	}
	if sameFile(home, namespace) {
		return stay, home.Close()
	}
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
		home.Close()
		return stay, fmt.Errorf("enter the network namespace %s: %w; that takes CAP_SYS_ADMIN over it", namespace.Name(), err)
	}
	return func() error {
		defer home.Close()
		return unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)
	}, nil
}

func sameFile(a, b *os.File) bool {
	statA, errA := a.Stat()
	statB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(statA, statB)
}

// isInitial reports whether this thread is in the host's own network namespace,
// which alone has the settings of the whole machine.
func isInitial() bool { return unix.Access("/proc/sys/net/core/netdev_max_backlog", unix.F_OK) == nil }

// hasRootsPowers reports whether this process is root in the initial user namespace.
func hasRootsPowers() bool {
	ids, _ := os.ReadFile("/proc/self/uid_map")
	return os.Geteuid() == 0 && strings.Join(strings.Fields(string(ids)), " ") == "0 0 4294967295"
}

// InUse reports whether some process is in the network namespace at path. It is
// called where /proc shows the host's processes, before the container has any.
func InUse(path string) bool {
	var wanted, stat unix.Stat_t
	if unix.Stat(path, &wanted) != nil {
		return false
	}
	processes, err := os.ReadDir("/proc")
	return err != nil || slices.ContainsFunc(processes, func(p os.DirEntry) bool {
		return p.Name()[0] <= '9' && unix.Stat("/proc/"+p.Name()+"/ns/net", &stat) == nil && stat.Ino == wanted.Ino && stat.Dev == wanted.Dev
	})
}
