// Package cgroup puts a container's host processes in the control group that
// its bundle names, on cgroup v1 or v2, directly or through systemd. It is not
// an API.
//
// The host enforces memory, processor and I/O limits. The Sentry counts tasks
// itself, since the host would count its threads too, and it pauses a container
// itself, since a pod shares one group. Device rules are not set: a guest opens
// no host device.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// Config says which group a container is to have.
type Config struct {
	// ID names the group when Path is empty.
	ID string
	// Path is linux.cgroupsPath: a path, or with Systemd, "slice:prefix:name".
	Path      string
	Resources *specs.LinuxResources
	Systemd   bool

	// Announce, if not nil, is given the group before it is made, so that it can be
	// destroyed even if this process is killed.
	Announce func(*Group) error
}

// A Group is a control group, in a form that can be kept as JSON. A nil Group
// is that of a container which has none, and every method accepts it.
type Group struct {
	// Folders has one entry per v1 controller, and "" for the v2 hierarchy.
	Folders map[string]string `json:"folders"`
	// Borrowed lists the keys of the folders that existed before, and so outlive the container.
	Borrowed []string `json:"borrowed,omitempty"`
	Unit     *Unit    `json:"unit,omitempty"`
	Rootless bool     `json:"rootless,omitempty"`

	// origin is where this process was, if Create moved it.
	origin map[string]string
}

// A Unit is the systemd scope that holds a group.
type Unit struct {
	Slice  string `json:"slice"`
	Prefix string `json:"prefix"`
	Name   string `json:"name"`
}

// Create makes the group, or finds it, moves a process into it, and sets its
// limits. Later children of that process follow it. A move waits some 10 ms in
// the host kernel, so the result is nil if the bundle names no group and sets no
// limit. It is nil too for a user who may not make the group and sets no limit.
func Create(c Config, pid int) (*Group, error) {
	limits := hostLimits(c.Resources)
	if c.Path == "" && !limitsAnything(c.Resources) {
		return nil, nil
	}
	g := &Group{Rootless: os.Geteuid() != 0 || userns.RunningInUserNS()}
	if c.Systemd {
		var err error
		if g.Unit, err = parseUnit(c); err != nil {
			return nil, err
		}
	}
	config := g.config(limits)
	if !c.Systemd {
		config.Path = c.Path
		if c.Path == "" {
			config.Name = c.ID
		}
	}
	name := config.Path + config.Name
	m, err := manager.New(config)
	if err != nil {
		return nil, fmt.Errorf("cgroup %s: %w", name, err)
	}
	g.Folders = maps.Clone(m.GetPaths())
	g.Borrowed = existing(g.Folders)
	if c.Announce != nil {
		if err := c.Announce(g); err != nil {
			return nil, err
		}
	}
	if pid == os.Getpid() {
		g.origin = ownFolders(g.Folders)
	}
	if err = m.Apply(pid); err == nil {
		err = set(m, limits, c.Resources)
	}
	if err == nil {
		return g, nil
	}
	if pid != os.Getpid() {
		g.moveTo(ownFolders(g.Folders), pid)
	}
	if err := g.Destroy(); err != nil {
		logrus.Warn(err)
	}
	if !g.Rootless || !forbidden(err) {
		return nil, fmt.Errorf("cgroup %s: %w", name, err)
	}
	if limitsAnything(c.Resources) {
		return nil, fmt.Errorf("cgroup %s: %w; an ordinary user can set limits only in a delegated cgroup v2 tree: use --systemd-cgroup, or drop the limits with --ignore-cgroups", name, err)
	}
	logrus.Infof("running without cgroup %s, which sets no limit: %v", name, err)
	return nil, nil
}

// existing returns the controllers whose folders are there already.
func existing(folders map[string]string) (controllers []string) {
	for controller, folder := range folders {
		if cgroups.PathExists(folder) {
			controllers = append(controllers, controller)
		}
	}
	slices.Sort(controllers)
	return controllers
}

func forbidden(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) || errors.Is(err, cgroups.ErrRootless)
}

func parseUnit(c Config) (*Unit, error) {
	if c.Path == "" {
		return &Unit{Prefix: "redoubt", Name: c.ID}, nil
	}
	parts := strings.Split(c.Path, ":")
	if len(parts) != 3 || parts[2] == "" {
		return nil, fmt.Errorf("linux.cgroupsPath is %q, but --systemd-cgroup needs the form slice:prefix:name", c.Path)
	}
	return &Unit{Slice: parts[0], Prefix: parts[1], Name: parts[2]}, nil
}

func (g *Group) config(limits *cgroups.Resources) *cgroups.Cgroup {
	config := &cgroups.Cgroup{Resources: limits, Rootless: g.Rootless}
	if u := g.Unit; u != nil {
		config.Systemd, config.Parent, config.ScopePrefix, config.Name = true, u.Slice, u.Prefix, u.Name
	}
	return config
}

func (g *Group) manager() (cgroups.Manager, error) {
	return manager.NewWithPaths(g.config(hostLimits(nil)), maps.Clone(g.Folders))
}

// ownFolders finds this process in the hierarchies that hold the given folders.
func ownFolders(like map[string]string) map[string]string {
	own := map[string]string{}
	listed, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return own
	}
	for controller := range like {
		switch {
		case controller != "":
			if folder, err := cgroups.GetOwnCgroupPath(controller); err == nil {
				own[controller] = folder
			}
		case cgroups.IsCgroup2UnifiedMode():
			own[""] = filepath.Join("/sys/fs/cgroup", listed[""])
		default:
			own[""] = filepath.Join("/sys/fs/cgroup/unified", listed[""])
		}
	}
	return own
}

// moveTo takes a process out of the group, and reports whether it has left.
func (g *Group) moveTo(folders map[string]string, pid int) (left bool) {
	left = true
	for controller, folder := range folders {
		if cgroups.PathExists(g.Folders[controller]) && cgroups.WriteCgroupProc(folder, pid) != nil {
			left = false
		}
	}
	return left
}

// Add moves a process into the group.
func (g *Group) Add(pid int) error {
	if g == nil {
		return nil
	}
	m, err := g.manager()
	if err == nil {
		err = m.AddPid("", pid)
	}
	if err != nil {
		return fmt.Errorf("join the container's cgroup: %w", err)
	}
	return nil
}

// Update changes the limits that r gives, and keeps the others.
func (g *Group) Update(r *specs.LinuxResources) error {
	limits := hostLimits(r)
	if !limitsAnything(r) {
		return nil
	}
	if g == nil {
		return errors.New("the container has no cgroup to hold the limits; create it with linux.cgroupsPath, and without --ignore-cgroups")
	}
	m, err := g.manager()
	if err == nil {
		completePairs(limits, m)
		err = set(m, limits, r)
	}
	if err != nil {
		return fmt.Errorf("update the container's cgroup: %w", err)
	}
	return nil
}

// Stats is what the host has counted. Its task count is of host threads, not guest tasks.
type Stats = cgroups.Stats

// Stats reads the group's counters. They are nil if there is no group.
func (g *Group) Stats() (stats *Stats, err error) {
	if g == nil {
		return nil, nil
	}
	m, err := g.manager()
	if err == nil {
		stats, err = m.GetStats()
	}
	if err != nil {
		return nil, fmt.Errorf("read the container's cgroup: %w", err)
	}
	return stats, nil
}

// OOMKills counts the processes that the host has killed for the group's memory limit.
func (g *Group) OOMKills() (uint64, error) {
	if g == nil {
		return 0, nil
	}
	m, err := g.manager()
	if err != nil {
		return 0, err
	}
	return m.OOMKillCount()
}

// Destroy removes what Create made, once its processes have been killed. It
// waits a moment for them to go, and accepts a group that is gone. If Create
// moved this very process, Destroy first moves it back.
func (g *Group) Destroy() error {
	if g == nil {
		return nil
	}
	if !g.moveTo(g.origin, os.Getpid()) && g.Unit != nil {
		// Stopping the scope would kill this process. systemd collects it once it is empty.
		return nil
	}
	made := maps.Clone(g.Folders)
	maps.DeleteFunc(made, func(controller, _ string) bool { return slices.Contains(g.Borrowed, controller) })
	var err error
	if g.Unit != nil && len(g.Borrowed) == 0 {
		var m cgroups.Manager
		if m, err = g.manager(); err == nil {
			err = m.Destroy()
		}
	} else {
		maps.DeleteFunc(made, func(_, folder string) bool { return !cgroups.PathExists(folder) })
		err = cgroups.RemovePaths(made)
	}
	if err != nil {
		return fmt.Errorf("remove the container's cgroup: %w", err)
	}
	return nil
}
