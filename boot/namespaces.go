package boot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// defaultHostname stands in for the host's, which Linux would copy into a new namespace.
const defaultHostname = "redoubt"

// makeNamespaces gives the container all of its namespaces but that of its mounts.
func (c *container) makeNamespaces(config *Container) (err error) {
	if err := c.makeUsers(config); err != nil {
		return err
	}
	k, own := c.kernel, &c.namespaces
	if c.first { // Its root may bind low ports and ping, whatever that is outside.
		k.GiveNetwork(c.users)
		c.network.Core().Owner = c.users
	}
	if own.PID, err = namespaceOf(c, config.Join.PID, kernel.PIDKind, func() (*kernel.PIDNamespace, error) {
		return k.NewPIDNamespace(c.admin, k.PIDNamespace())
	}); err != nil {
		return err
	}
	if own.IPC, err = namespaceOf(c, config.Join.IPC, kernel.IPCKind, func() (*kernel.SubsystemNamespace, error) {
		return k.NewIPCNamespace(c.admin)
	}); err != nil {
		return err
	}
	if own.Cgroup, err = namespaceOf(c, "", kernel.CgroupKind, func() (*kernel.CgroupNamespace, error) {
		return k.NewCgroupNamespace(c.admin)
	}); err != nil {
		return err
	}
	if own.UTS, err = namespaceOf(c, config.Join.UTS, kernel.UTSKind, func() (*kernel.UTSNamespace, error) {
		return k.NewUTSNamespace(c.admin, defaultHostname, "")
	}); err != nil {
		return err
	}
	own.UTS.SetHostname(cmp.Or(config.Hostname, own.UTS.Hostname()))
	own.UTS.SetDomainname(cmp.Or(config.Domainname, own.UTS.Domainname()))
	return nil
}

// namespaceOf holds for c the namespace of the container with an ID, or a new one if
// that is empty.
func namespaceOf[T kernel.Namespace](c *container, id string, kind kernel.NamespaceKind, create func() (T, error)) (ns T, err error) {
	if id == "" {
		if ns, err = create(); err != nil {
			return ns, fmt.Errorf("make a %s namespace: %w", kind, err)
		}
		c.held = append(c.held, ns)
		return ns, nil
	}
	other, err := c.find(id)
	if err != nil {
		return ns, fmt.Errorf("join a %s namespace: %w", kind, err)
	}
	other.life.Lock()
	defer other.life.Unlock()
	if other.stopped {
		return ns, fmt.Errorf("join a %s namespace: %w", kind, other.notRunning())
	}
	ns = other.namespaces.Of(kind).(T)
	ns.Hold()
	c.held = append(c.held, ns)
	return ns, nil
}

// adoptMounts makes a namespace of the tree that root starts.
func (c *container) adoptMounts(root vfs.Location) error {
	c.mounts = c.vfs.NewMountNamespace(c.users, root)
	var err error
	c.namespaces.Mount, err = namespaceOf(c, "", kernel.MountKind, func() (*kernel.MountNamespace, error) {
		return c.kernel.NewMountNamespace(c.admin, c.mounts)
	})
	return err
}

// makeUsers sets the user namespace, and its root.
func (c *container) makeUsers(config *Container) error {
	c.admin = auth.New(0, 0).Enter(nil)
	if config.Join.User != "" {
		other, err := c.find(config.Join.User)
		if err != nil {
			return fmt.Errorf("join a user namespace: %w", err)
		}
		c.users, c.admin = other.users, other.admin
		return nil
	}
	if len(config.UIDMappings) == 0 && len(config.GIDMappings) == 0 {
		return nil
	}
	users, err := c.kernel.NewUserNamespace(c.admin)
	if err != nil {
		return fmt.Errorf("make a user namespace: %w", err)
	}
	if users.SetMap(auth.UserMap, idMap(config.UIDMappings)) != nil {
		return errors.New("linux.uidMappings: " + badMap)
	}
	if users.SetMap(auth.GroupMap, idMap(config.GIDMappings)) != nil {
		return errors.New("linux.gidMappings: " + badMap)
	}
	// Where there is no root, what the runtime makes belongs to the first process.
	uid, gid := config.Owner()
	root, group := auth.UID(uid), auth.GID(gid)
	if mapped, ok := users.KernelUID(0); ok {
		root = mapped
	}
	if mapped, ok := users.KernelGID(0); ok {
		group = mapped
	}
	c.users, c.admin = users, auth.New(root, group).Enter(users)
	return nil
}

const badMap = "there must be from 1 to 340 ranges, none of which is empty or overlaps another"

func idMap(mappings []specs.LinuxIDMapping) (m auth.IDMap) {
	for _, each := range mappings {
		m = append(m, auth.Extent{Inside: each.ContainerID, Outside: each.HostID, Count: each.Size})
	}
	return m
}

// builder makes the container's files. They belong to its root, whom nothing stops.
func (c *container) builder() caller { return caller{c.admin.Enter(nil)} }

// owner translates the owner of a file that the runtime makes. NoUID and NoGID stay.
func (c *container) owner(user auth.UID, group auth.GID) (auth.UID, auth.GID, error) {
	uid, known := c.users.KernelUID(user)
	if user == 0 {
		uid = c.admin.RealUID
	} else if !known && user != auth.NoUID {
		return 0, 0, unmapped("user", uint32(user))
	}
	gid, known := c.users.KernelGID(group)
	if group == 0 {
		gid = c.admin.RealGID
	} else if !known && group != auth.NoGID {
		return 0, 0, unmapped("group", uint32(group))
	}
	return uid, gid, nil
}

func unmapped(what string, id uint32) error {
	return fmt.Errorf("%s %d is not mapped in the container's user namespace", what, id)
}

// credentials translates those of a process.
func (c *container) credentials(inside auth.Credentials) (*auth.Credentials, error) {
	creds := &inside
	creds.UserNamespace, creds.Groups = c.users, slices.Clone(creds.Groups)
	for _, uid := range []*auth.UID{&creds.RealUID, &creds.EffectiveUID, &creds.SavedUID, &creds.FSUID} {
		outside, ok := c.users.KernelUID(*uid)
		if !ok {
			return nil, unmapped("user", uint32(*uid))
		}
		*uid = outside
	}
	gids := []*auth.GID{&creds.RealGID, &creds.EffectiveGID, &creds.SavedGID, &creds.FSGID}
	for i := range creds.Groups {
		gids = append(gids, &creds.Groups[i])
	}
	for _, gid := range gids {
		outside, ok := c.users.KernelGID(*gid)
		if !ok {
			return nil, unmapped("group", uint32(*gid))
		}
		*gid = outside
	}
	slices.Sort(creds.Groups)
	return creds, nil
}
