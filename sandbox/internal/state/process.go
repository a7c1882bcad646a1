package state

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// killPatience is how long a killed process may take to end. The host needs many seconds
// to take apart a sandbox of 10,000 threads.
const killPatience = 2 * time.Minute

// A Process is a host process. Its start time tells it from a later one that
// has the same PID.
type Process struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"` // in clock ticks since the host booted
}

// Identify returns the process that has a PID now.
func Identify(pid int) (Process, error) {
	path := fmt.Sprintf("/proc/%d/stat", pid)
	text, err := os.ReadFile(path)
	if err != nil {
		return Process{}, err
	}
	// The name may hold anything. Field 3 follows it, and the start time is field 22.
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) <= 22-3 {
		return Process{}, fmt.Errorf("%s has no start time", path)
	}
	started, err := strconv.ParseUint(string(fields[22-3]), 10, 64)
	return Process{pid, started}, err
}

// open returns a pidfd, unless the process is gone.
func (p Process) open() (int, bool) {
	fd, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return -1, false
	}
	if now, err := Identify(p.PID); err != nil || now != p {
		unix.Close(fd)
		return -1, false
	}
	return fd, true
}

// endsWithin reports whether the process behind a pidfd has ended in time.
func endsWithin(pidfd int, wait time.Duration) bool {
	timeout := unix.NsecToTimespec(wait.Nanoseconds())
	for {
		n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, &timeout, nil)
		if err != unix.EINTR {
			return n > 0
		}
	}
}

// Running is false for a zombie.
func (p Process) Running() bool { return !p.EndsWithin(0) }

// EndsWithin reports whether the process has ended, or does so in time.
func (p Process) EndsWithin(wait time.Duration) bool {
	fd, ok := p.open()
	if !ok {
		return true
	}
	defer unix.Close(fd)
	return endsWithin(fd, wait)
}

// Kill returns once the process has ended.
func (p Process) Kill() error {
	fd, ok := p.open()
	if !ok {
		return nil
	}
	defer unix.Close(fd)
	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && err != unix.ESRCH {
		return fmt.Errorf("kill process %d: %w", p.PID, err)
	}
	if !endsWithin(fd, killPatience) {
		return fmt.Errorf("process %d still runs %v after SIGKILL", p.PID, killPatience)
	}
	return nil
}
