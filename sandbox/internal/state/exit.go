package state

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// exitFile is locked by the monitor, and is empty until the container has exited.
const exitFile = "exit"

// Killed is the exit status of a container whose monitor did not live to give one.
const Killed = 128 + int(unix.SIGKILL)

// An Exit is where a monitor leaves its container's exit status.
type Exit struct{ file *os.File }

// ExpectExit makes AwaitExit wait until the result is closed.
func (c *Container) ExpectExit() (*Exit, error) {
	file, err := os.OpenFile(filepath.Join(c.Path, exitFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		if err = flock(file, unix.LOCK_EX); err != nil {
			file.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("record container %s: %w", c.ID, err)
	}
	return &Exit{file}, nil
}

// Record gives the status.
func (e *Exit) Record(status int) error {
	_, err := e.file.WriteString(strconv.Itoa(status))
	return err
}

// Close lets those who wait go on.
func (e *Exit) Close() { e.file.Close() }

// AwaitExit returns the exit status, once the container has stopped.
func (c *Container) AwaitExit() (int, error) {
	file, err := os.Open(filepath.Join(c.Path, exitFile))
	if errors.Is(err, fs.ErrNotExist) {
		// It has been deleted, or was killed before it had a guest.
		if _, err = At(c.Path); err == nil {
			return Killed, nil
		}
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if err := flock(file, unix.LOCK_SH); err != nil {
		return 0, err
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return 0, err
	}
	c.Life.EndsWithin(killPatience)
	if len(text) == 0 {
		return Killed, nil
	}
	return strconv.Atoi(string(text))
}

// Exited reports whether the monitor has lived to give an exit status.
func (c *Container) Exited() bool {
	info, err := os.Stat(filepath.Join(c.Path, exitFile))
	return err == nil && info.Size() > 0
}

// AwaitMonitor returns once AwaitExit would, or after a time.
func (c *Container) AwaitMonitor(patience time.Duration) {
	exited := make(chan struct{})
	go func(c Container) {
		defer close(exited)
		_, _ = c.AwaitExit()
	}(*c)
	select {
	case <-exited:
	case <-time.After(patience):
	}
}
