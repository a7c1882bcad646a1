// Package detach keeps a sandbox alive after the command that asked for it has returned.
// It is not an API.
//
// The command runs itself again, in a session of its own. That copy, the keeper, starts the
// sandbox, lets go of all that it inherited, and lives as long as the sandbox does.
package detach

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sandbox"
)

// variable has, in a keeper, the descriptor of a socket to its launcher. The keeper sends
// ready or else the text of an error, and the launcher answers ready with the same.
const (
	variable = "REDOUBT_LAUNCHER"
	ready    = "\x00"
)

// Start returns once the sandbox waits for commands. In the keeper, which comes here with
// the same arguments, it never returns.
func Start(runtime *sandbox.Runtime, config sandbox.Config) error {
	if fd, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		unix.CloseOnExec(fd)
		launcher := os.NewFile(uintptr(fd), "launcher")
		if err := keep(runtime, config, launcher); err != nil {
			_, _ = launcher.WriteString(err.Error()) // Nobody else is there to be told.
			os.Exit(1)
		}
		os.Exit(0)
	}
	return launch()
}

func launch() error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("make a socket for the sandbox's keeper: %w", err)
	}
	keeper := os.NewFile(uintptr(pair[0]), "keeper")
	defer keeper.Close()
	// It keeps its number, since the flags may name other descriptors that were inherited.
	if _, err = unix.FcntlInt(uintptr(pair[1]), unix.F_SETFD, 0); err == nil {
		_, err = syscall.ForkExec("/proc/self/exe", os.Args, &syscall.ProcAttr{
			Env: append(os.Environ(), fmt.Sprint(variable, "=", pair[1])), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
	}
	if unix.Close(pair[1]); err != nil {
		return fmt.Errorf("start the sandbox's keeper: %w", err)
	}
	answer := make([]byte, 64<<10)
	n, _ := keeper.Read(answer)
	if n == 0 {
		return errors.New("the sandbox's keeper was killed as it started")
	} else if string(answer[:n]) != ready {
		return errors.New(string(answer[:n]))
	}
	_, err = keeper.WriteString(ready)
	return err
}

// keep ends the sandbox if the launcher has gone before it knew of it.
func keep(runtime *sandbox.Runtime, config sandbox.Config, launcher *os.File) error {
	ctx, cancel := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	defer cancel()
	go func() {
		if n, _ := launcher.Read(make([]byte, 1)); n == 0 {
			cancel()
		}
	}()
	box, err := runtime.Start(ctx, config)
	if err != nil {
		return err
	}
	defer box.Close()
	context.AfterFunc(ctx, func() { _ = box.Close() })
	if err := letGo(); err != nil {
		return fmt.Errorf("detach from the caller: %w", err)
	} else if _, err := launcher.WriteString(ready); err != nil {
		return err
	}
	return box.Wait()
}

// letGo closes what the launcher had inherited, since its caller may wait for the end of a pipe.
func letGo() error {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(null)
	for _, entry := range open {
		// All that this process has opened itself is close-on-exec.
		fd, _ := strconv.Atoi(entry.Name())
		if flags, closed := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); closed == nil && flags&unix.FD_CLOEXEC == 0 {
			err = errors.Join(err, unix.Dup3(null, fd, 0))
		}
	}
	return errors.Join(err, os.Chdir("/"))
}
