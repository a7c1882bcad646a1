package ipc

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Key is the name under which programs agree to find a System V object.
type Key int32

// An ID is a System V object's index in its table, and above that a sequence
// number, which keeps an old ID from naming a new object.
type ID int32

const maxObjects = 1 << 15

// Flags is a set of unix.IPC_*, with permissions or a call's own flags beside them.
type Flags int32

func (f Flags) String() string {
	return guest.Names{
		{unix.IPC_CREAT, "IPC_CREAT"}, {unix.IPC_EXCL, "IPC_EXCL"}, {unix.IPC_NOWAIT, "IPC_NOWAIT"},
	}.Flags(uint64(uint32(f)))
}

// Permissions is struct ipc64_perm.
type Permissions struct {
	Key        Key
	UID        auth.UID
	GID        auth.GID
	CreatorUID auth.UID
	CreatorGID auth.GID
	Mode       vfs.Mode
	Sequence   uint16
	_          [22]byte
}

// An object is what the three System V kinds have in common.
type object struct {
	Permissions
	id      ID
	changed int64
}

func (o *object) base() *object { return o }

func now() int64 { return time.Now().Unix() }

// The accesses that an operation asks for, as in a mode.
const (
	mayRead    = 0o4
	mayWrite   = 0o2
	mayExecute = 0o1
)

func (ns *Namespace) checkAccess(t *kernel.Task, o *object, want vfs.Mode) error {
	c, granted := t.Credentials(), o.Mode
	if o.belongsTo(c) {
		granted >>= 6
	} else if c.InGroup(o.GID) || c.InGroup(o.CreatorGID) {
		granted >>= 3
	}
	if want&^granted&0o7 != 0 && !c.CanIn(ns.owner, unix.CAP_IPC_OWNER) {
		return unix.EACCES
	}
	return nil
}

func (o *object) belongsTo(c *auth.Credentials) bool {
	return c.EffectiveUID == o.UID || c.EffectiveUID == o.CreatorUID
}

// seenBy returns the permissions with the ids that t knows.
func (o *object) seenBy(t *kernel.Task) Permissions {
	p, users := o.Permissions, t.Credentials().UserNamespace
	p.UID, p.CreatorUID = users.ShownUID(p.UID), users.ShownUID(p.CreatorUID)
	p.GID, p.CreatorGID = users.ShownGID(p.GID), users.ShownGID(p.CreatorGID)
	return p
}

// set is the part of IPC_SET that all kinds share.
func (o *object) set(t *kernel.Task, p Permissions) error {
	users := t.Credentials().UserNamespace
	uid, knownUser := users.KernelUID(p.UID)
	gid, knownGroup := users.KernelGID(p.GID)
	if !knownUser || !knownGroup {
		return unix.EINVAL
	}
	o.UID, o.GID, o.Mode, o.changed = uid, gid, o.Mode&^0o777|p.Mode&0o777, now()
	return nil
}

type kind interface {
	comparable
	base() *object
}

// A table is the objects of one kind.
type table[T kind] struct {
	byIndex  map[int32]T
	byKey    map[Key]T
	next     int32 // where the search for an index starts
	sequence uint16
}

func (tb *table[T]) all() []T {
	return slices.SortedFunc(maps.Values(tb.byIndex), func(a, b T) int {
		return cmp.Compare(a.base().id%maxObjects, b.base().id%maxObjects)
	})
}

// lastIndex is what IPC_INFO returns.
func (tb *table[T]) lastIndex() (last int) {
	for index := range tb.byIndex {
		last = max(last, int(index))
	}
	return last
}

// add gives a new object its owner and its ID. Like Linux it cycles through a
// few more indices than are in use, since ipcs tries each up to the last.
func (tb *table[T]) add(t *kernel.Task, v T, key Key, flags Flags) ID {
	if tb.byIndex == nil {
		tb.byIndex, tb.byKey = map[int32]T{}, map[Key]T{}
	}
	var none T
	cycle := int32(min(max(len(tb.byIndex)*3/2, 64), maxObjects))
	for ; tb.next >= cycle || tb.byIndex[tb.next] != none; tb.next++ {
		if tb.next >= cycle {
			tb.next, tb.sequence = -1, tb.sequence+1
		}
	}
	c, o := t.Credentials(), v.base()
	o.id, o.changed = ID(tb.sequence)*maxObjects+ID(tb.next), now()
	o.Permissions = Permissions{
		Key: key, UID: c.EffectiveUID, GID: c.EffectiveGID, CreatorUID: c.EffectiveUID, CreatorGID: c.EffectiveGID,
		Mode: vfs.Mode(flags) & 0o777, Sequence: tb.sequence,
	}
	tb.byIndex[tb.next] = v
	tb.next++
	if key != unix.IPC_PRIVATE {
		tb.byKey[key] = v
	}
	return o.id
}

func (tb *table[T]) forgetKey(v T) {
	delete(tb.byKey, v.base().Key)
	v.base().Key = unix.IPC_PRIVATE
}

func (tb *table[T]) remove(v T) {
	tb.forgetKey(v)
	delete(tb.byIndex, int32(v.base().id%maxObjects))
}

func (tb *table[T]) find(id ID) (T, error) {
	v, ok := tb.byIndex[int32(id%maxObjects)]
	if !ok || v.base().id != id {
		return v, unix.EINVAL
	}
	return v, nil
}

// get is what semget, msgget and shmget share. fits judges an object that is there.
func (tb *table[T]) get(ns *Namespace, t *kernel.Task, key Key, flags Flags, fits func(T) bool, create func() (T, error)) (ID, error) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	v, found := tb.byKey[key]
	switch mode := vfs.Mode(flags); {
	case found && flags&(unix.IPC_CREAT|unix.IPC_EXCL) == unix.IPC_CREAT|unix.IPC_EXCL:
		return 0, unix.EEXIST
	case found && !fits(v):
		return 0, unix.EINVAL
	case found:
		return v.base().id, ns.checkAccess(t, v.base(), mode>>6|mode>>3|mode)
	case key != unix.IPC_PRIVATE && flags&unix.IPC_CREAT == 0:
		return 0, unix.ENOENT
	}
	v, err := create()
	if err != nil {
		return 0, err
	}
	return tb.add(t, v, key, flags), nil
}

// use runs an operation that takes some access to an object.
func (tb *table[T]) use(ns *Namespace, t *kernel.Task, id ID, want vfs.Mode, operation func(T) error) error {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	v, err := tb.find(id)
	if err == nil {
		err = ns.checkAccess(t, v.base(), want)
	}
	if err != nil {
		return err
	}
	return operation(v)
}

// control runs an operation that is for an object's owner.
func (tb *table[T]) control(ns *Namespace, t *kernel.Task, id ID, operation func(T) error) error {
	return tb.use(ns, t, id, 0, func(v T) error {
		if c := t.Credentials(); !v.base().belongsTo(c) && !c.CanIn(ns.owner, unix.CAP_SYS_ADMIN) {
			return unix.EPERM
		}
		return operation(v)
	})
}

// A Lookup says how a request for an object's status names it.
type Lookup int

// The ways of IPC_STAT, of SEM_STAT and its like, and of SEM_STAT_ANY.
const (
	ByID Lookup = iota
	ByIndex
	ByIndexUnchecked
)

// An Entry is an object's status and its ID.
type Entry[S any] struct {
	ID     ID
	Status S
}

type reporter[S any] interface {
	kind
	status(t *kernel.Task) S
}

func stat[S any, T reporter[S]](ns *Namespace, t *kernel.Task, tb *table[T], id ID, how Lookup) (Entry[S], error) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	v, ok := tb.byIndex[int32(id%maxObjects)]
	if !ok || how == ByID && v.base().id != id {
		return Entry[S]{}, unix.EINVAL
	}
	if how != ByIndexUnchecked {
		if err := ns.checkAccess(t, v.base(), mayRead); err != nil {
			return Entry[S]{}, err
		}
	}
	return Entry[S]{v.base().id, v.status(t)}, nil
}

func list[S any, T reporter[S]](ns *Namespace, t *kernel.Task, tb *table[T]) (all []Entry[S]) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	for _, v := range tb.all() {
		all = append(all, Entry[S]{v.base().id, v.status(t)})
	}
	return all
}
