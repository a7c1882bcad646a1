package oci

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hostview"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/limits"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
)

// DoOptions are the flags and arguments of `do`.
type DoOptions struct {
	Args []string

	// Rules come on top of those of the Runtime's Policies.
	Rules []Rule

	// Workspace, unless it is empty, names where the changes to the current folder are kept.
	Workspace string

	// report, unless it is empty, is the path of a file that the program must not get at.
	report string

	// meanwhile, if not nil, runs once the program has started.
	meanwhile func(*monitor.Monitor, boot.Process)
}

// Do runs an installed program, and returns its status. With an error that is 127
// or 126 if the program was to blame, and otherwise 0.
func (r *Runtime) Do(options DoOptions) (status int, err error) {
	args := options.Args
	if len(args) == 0 {
		return 0, errors.New("no program to run")
	} else if r.network() == network.Host {
		return 0, errors.New("--network=host is not supported: `do` reaches only what --allow-host names; for no way out at all, use --network=none")
	}
	log, err := r.openLog("")
	if err != nil {
		return 0, err
	}
	defer log.Close()
	m, err := monitor.New(r.options(), log)
	if err != nil {
		return 0, err
	}
	defer m.Close()
	m.Anticipate()
	dir, _ := unix.Getwd() // The view explains a failure.
	p, err := r.loadPolicy(dir, options.Rules)
	if err != nil {
		return 0, err
	}
	view, container, err := r.describeDo(options, p)
	if err != nil {
		return 0, err
	}
	if options.report != "" {
		if err := checkLinks(options.report, container.Files); err != nil {
			return 0, fmt.Errorf("report %s: %w", options.report, err)
		}
	}
	auditLog, err := r.openAuditLog(m.Streams)
	if err != nil {
		return 0, err
	}
	m.KeepLog(auditLog)
	if err := r.keepTrace(m, "do", container.Files); err != nil {
		return 0, err
	}
	if options.Workspace != "" {
		w, err := enterWorkspace(options.Workspace, view.Dir, container)
		if err != nil {
			return 0, err
		}
		defer w.Close()
	}
	if host := limits.New(p.Limits, r.IgnoreCgroups); host != nil {
		m.Limit(host)
		container.Prepare, container.Adopt = host.Place, host.Adopt
	}
	for _, notice := range view.Notices {
		m.Tell(notice)
	}
	if _, err := m.UseTerminal(false); err != nil {
		return 0, err
	}
	err = m.Create(container, nil)
	if err == nil {
		err = m.Start()
	}
	if err != nil {
		if status = programStatus(err); status == boot.StatusNotFound {
			err = explainAbsence(err, view, args[0])
		}
		return status, err
	}
	if options.meanwhile != nil {
		go options.meanwhile(m, container.Guest.Process)
	}
	exit, err := m.Wait()
	if exit.Wrote {
		m.Tell(fateOfChanges(view.Dir, options.Workspace))
	}
	return int(exit.Status), err
}

// describeDo works out what a program of `do` gets.
func (r *Runtime) describeDo(options DoOptions, p *policy.Policy) (*hostview.View, *monitor.Container, error) {
	p.Files.Reserved = append(p.Files.Reserved, r.reservedOutputs(options)...)
	dir, err := unix.Getwd()
	if err != nil {
		return nil, nil, fmt.Errorf("find the current folder: %w; change to one that exists", err)
	}
	view, err := hostview.New(options.Args, dir, p.Files)
	if err != nil {
		return nil, nil, err
	}
	c := &monitor.Container{Guest: view.Config, Files: view.Files}
	writable := writablePaths(c.Files)
	if options.Workspace != "" {
		writable = append(writable, view.Dir) // by way of apply
	}
	if err := r.guardOwnFiles(p, writable); err != nil {
		return nil, nil, err
	}
	c.Guest.Process.Env = withVariables(c.Guest.Process.Env, p.Environment(os.LookupEnv))
	c.Guest.Resources, c.Timeout = limits.Resources(p.Limits), p.Limits.Timeout
	return view, c, r.fenceDo(c, p.Network)
}

// explainAbsence says so if the host has a program that the guest does not.
func explainAbsence(err error, view *hostview.View, program string) error {
	path, missing := exec.LookPath(program)
	if missing != nil {
		return err
	}
	path, _ = filepath.Abs(path)
	if target, _ := filepath.EvalSymlinks(path); !view.Shows(path) || !view.Shows(target) {
		return fmt.Errorf("%w; the host has it at %s, but the sandbox sees only the system's folders and the current one; add others with --read", err, cmp.Or(target, path))
	}
	return err
}
