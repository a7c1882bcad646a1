// Package kernel is tasks, processes and signals. It is not an API.
package kernel

// SyscallNumber is an x86-64 syscall's number.
type SyscallNumber uint64

// SyscallArgs is the six argument registers.
type SyscallArgs [6]uint64

// A Dispatcher runs syscalls. Its errors are all unix.Errno.
type Dispatcher interface {
	Dispatch(t *Task, number SyscallNumber, args SyscallArgs) (uint64, error)
}

// A Task is a guest thread.
type Task struct{}
