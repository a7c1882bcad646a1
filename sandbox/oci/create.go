package oci

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/cgroup"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hooks"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/logs"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// CreateOptions are the flags of `create` and `run`.
type CreateOptions struct {
	Attachments
	Bundle string
	// Keep leaves the container that Run has run, for Delete.
	Keep bool
}

// A creation is a container on its way to being created.
type creation struct {
	*Runtime
	CreateOptions
	bundle     *bundle.Bundle
	namespaces namespaces
	container  *state.Container

	// policy is nil without --policy.
	policy *policy.Policy
}

// begin checks all that it can without touching the host, and then takes the ID.
func (r *Runtime) begin(id string, options CreateOptions) (*creation, error) {
	c := &creation{Runtime: r, CreateOptions: options}
	files, err := r.FileOptions()
	if err != nil {
		return nil, err
	}
	if c.bundle, err = bundle.Load(options.Bundle, files); err != nil {
		return nil, err
	}
	spec := c.bundle.Spec
	if err := options.checkTerminal(spec.Process.Terminal); err != nil {
		return nil, err
	}
	rules, err := c.adoptPolicy()
	if err != nil {
		return nil, err
	}
	folder, err := state.Open(r.StateDir)
	if err != nil {
		return nil, err
	}
	pod, err := findPod(folder, spec)
	if err != nil {
		return nil, fmt.Errorf("bundle %s: config.json: %w", c.bundle.Dir, err)
	}
	if err := r.checkPod(pod.sandbox); err != nil {
		return nil, err
	}
	c.bundle.Config.ID, c.bundle.Config.Join = id, pod.join
	c.namespaces = r.planNamespaces(spec, pod, options.Detach)
	if err := c.fence(rules, pod.sandbox); err != nil {
		return nil, err
	}
	record := state.Record{
		ID: id, Bundle: c.bundle.Dir, Annotations: spec.Annotations, Created: time.Now().UTC(), Reached: specs.StateCreating,
		Sandbox: pod.sandbox, Network: c.namespaces.borrowedNetwork(), Process: spec.Process, Hooks: spec.Hooks, IgnoreCgroups: r.IgnoreCgroups,
		Policy: rules, AuditLog: r.AuditPath(),
		LateStreams: options.Detach && r.Command == "create" && pod.annotated && !spec.Process.Terminal && outputIsCaptured(),
	}
	if record.Life, err = state.Identify(os.Getpid()); err != nil {
		return nil, fmt.Errorf("find this process: %w; mount /proc", err)
	}
	if c.container, err = folder.Create(record); err != nil {
		return nil, err
	}
	return c, nil
}

// describe returns what the monitor is to make. Its namespaces are those of pid, or for 0 its own.
func (c *creation) describe(pid int) *monitor.Container {
	container := &monitor.Container{Guest: c.bundle.Config, Files: c.bundle.Files, Network: c.namespaces.networkOf(pid)}
	if c.policy != nil {
		container.Timeout = c.policy.Limits.Timeout
	}
	return container
}

// place records the first of the container's host processes as its life, and puts
// them all under its limits.
func (c *creation) place(pids []int) error {
	spec, record := c.bundle.Spec, c.container
	life, err := state.Identify(pids[0])
	if err != nil {
		return fmt.Errorf("the sandbox died as it started: %w", err)
	}
	if adjustment := spec.Process.OOMScoreAdj; adjustment != nil {
		for _, pid := range pids {
			// Lowering it takes a capability that the runtime may lack. The container works all the same.
			if err := os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(*adjustment)), 0); err != nil {
				c.Record("warning", fmt.Sprintf("process.oomScoreAdj is not applied on the host: %v", err))
				break
			}
		}
	}
	// The group is recorded before it is made, in case this process is killed.
	note := func(group *cgroup.Group) error {
		return record.Change(func() error {
			record.Life, record.Cgroup = life, group
			return nil
		})
	}
	var group *cgroup.Group
	if !c.IgnoreCgroups {
		config := cgroup.Config{ID: record.ID, Path: spec.Linux.CgroupsPath, Resources: spec.Linux.Resources, Systemd: c.SystemdCgroup, Announce: note}
		if group, err = cgroup.Create(config, pids[0]); err != nil {
			return errors.Join(err, note(nil))
		}
	}
	if err := note(group); err != nil {
		return err
	}
	for _, pid := range pids[1:] {
		if err := group.Add(pid); err != nil {
			return err
		}
	}
	return nil
}

// runHooks runs those that come before the container's files are used. pid stands for
// the container, and thread, which may be nil, is in its namespaces.
func (c *creation) runHooks(pid int, thread *namespace.Thread) (err error) {
	h := c.bundle.Spec.Hooks
	if c.container.PID = pid; h == nil {
		return nil
	}
	if err := c.reach(specs.StateCreating, pid); err != nil {
		return err
	}
	// In the specification's lifecycle, "creating" ends before these hooks.
	status := c.container.Describe(specs.StateCreated)
	if err := hooks.Run("prestart", shielded(c.container, prestart(h)), status); err != nil {
		return err
	}
	if err := hooks.Run("createRuntime", shielded(c.container, h.CreateRuntime), status); err != nil {
		return err
	}
	inside := func() { err = hooks.Run("createContainer", shielded(c.container, h.CreateContainer), status) }
	if thread != nil {
		thread.Do(inside)
	} else {
		inside()
	}
	return err
}

func prestart(h *specs.Hooks) []specs.Hook {
	return h.Prestart //nolint:staticcheck // It is deprecated, and Docker's network depends on it.
}

// reach records a status, and who stands for the container.
func (c *creation) reach(status specs.ContainerState, pid int) error {
	return c.container.Change(func() error {
		c.container.Reached, c.container.PID, c.container.Namespaces = status, pid, c.namespaces.identify(pid)
		return nil
	})
}

// undo removes a container whose monitor has ended.
func (c *creation) undo() {
	if err := c.destroy(c.container); err != nil && !errors.Is(err, state.ErrMissing) {
		c.Warn(fmt.Sprintf("container %s has ended, but its record remains: %v", c.container.ID, err))
	}
}

// Create makes a container, and leaves it to a monitor that waits for Start.
func (r *Runtime) Create(id string, options CreateOptions) error {
	if err := state.CheckID(id); err != nil {
		return err
	}
	log, err := r.OpenLog(id)
	if err != nil {
		return err
	}
	defer log.Close()
	options.Detach = true
	c, err := r.begin(id, options)
	if err != nil {
		return err
	}
	if err := c.launch(log); err != nil {
		c.undo()
		return fmt.Errorf("create container %s: %w", id, forEngines(err))
	}
	return nil
}

func (c *creation) launch(log *logs.Log) error {
	process := c.bundle.Spec.Process
	handover, err := c.handOver(process)
	if err != nil {
		return err
	}
	defer handover.close()
	auditLog, err := c.OpenAuditLog(handover.streams)
	if err != nil {
		return err
	}
	defer auditLog.Close()
	trace, err := c.OpenTrace(c.container.ID, c.bundle.Files, handover.streams)
	if err != nil {
		return err
	}
	defer trace.Close()
	if c.container.LateStreams {
		null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer null.Close()
		handover.streams.Standard = [3]int{int(null.Fd()), int(null.Fd()), int(null.Fd())}
	}
	job := monitor.Job{Options: c.Monitor(), Record: c.container.Path, Container: c.describe(0), Terminal: process.Terminal}
	job.OwnPIDs = c.namespaces.has(specs.PIDNamespace)
	if c.namespaces.has(specs.MountNamespace) {
		job.Root = c.bundle.HostView()
	}
	thread, err := namespace.Enter(c.namespaces.entered)
	if err != nil {
		return err
	}
	defer thread.Close()
	var d *monitor.Detached
	if thread.Do(func() { d, err = monitor.Launch(job, process.Args, handover.streams, log, auditLog, trace) }); err != nil {
		return err
	}
	defer d.Close()
	if err := c.place([]int{d.PID}); err != nil {
		return err
	}
	if err := c.runHooks(d.PID, thread); err != nil {
		return err
	}
	if _, err := d.Assign(); err != nil {
		return err
	}
	if err := c.awaitNetwork(d.PID); err != nil {
		return err
	}
	if err := c.reach(specs.StateCreated, d.PID); err != nil {
		return err
	}
	return handover.complete(d, c.PIDFile)
}
