package kernel

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A namespaceCounter counts a kernel's namespaces.
type namespaceCounter struct {
	quota  auth.Quota
	counts [NamespaceKinds]atomic.Int32
	made   atomic.Uint64

	mu        sync.Mutex
	users     []chargedUserNamespace
	collected time.Time
	files     vfs.Device
}

// device is st_dev of all namespaces' files.
func (n *namespaceCounter) device(v *vfs.VFS) vfs.Device {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.files == 0 {
		n.files = v.NewDevice()
	}
	return n.files
}

type chargedUserNamespace struct {
	ns     weak.Pointer[auth.UserNamespace]
	refund func()
}

// NamespaceLimit is /proc/sys/user/max_*_namespaces, as it is in a user namespace.
func (k *Kernel) NamespaceLimit(in *auth.UserNamespace, kind NamespaceKind) int32 {
	limit := k.namespaces.quota.Of(in).Limit(auth.Resource(kind))
	if in == nil {
		return min(limit, kind.facts().most)
	}
	return limit
}

// SetNamespaceLimit changes NamespaceLimit.
func (k *Kernel) SetNamespaceLimit(in *auth.UserNamespace, kind NamespaceKind, limit int32) {
	k.namespaces.quota.Of(in).SetLimit(auth.Resource(kind), limit)
}

// charge counts a namespace that c makes, and gives it a number.
func (n *namespaceCounter) charge(kind NamespaceKind, c *auth.Credentials) (number uint64, refund func(), err error) {
	const firstNumber = 4026532000
	count := &n.counts[kind]
	if count.Add(1) <= kind.facts().most {
		if undo, ok := n.quota.Charge(c.UserNamespace, c.EffectiveUID, auth.Resource(kind)); ok {
			return firstNumber + n.made.Add(1), func() {
				undo()
				count.Add(-1)
			}, nil
		}
	}
	count.Add(-1)
	return 0, nil, unix.ENOSPC
}

// NewUserNamespace returns one below that of maker. See auth.Credentials.Enter.
func (k *Kernel) NewUserNamespace(maker *auth.Credentials) (*auth.UserNamespace, error) {
	n := &k.namespaces
	n.mu.Lock()
	defer n.mu.Unlock()
	number, refund, err := n.charge(UserKind, maker)
	if err != nil && n.refundUnused() {
		number, refund, err = n.charge(UserKind, maker)
	}
	if err != nil {
		return nil, err
	}
	ns, err := maker.NewUserNamespace(number)
	if err != nil {
		refund()
		return nil, err
	}
	n.users = append(n.users, chargedUserNamespace{weak.Make(ns), refund})
	return ns, nil
}

// refundUnused stops counting the user namespaces that nothing leads to, and
// reports whether there were any. Only the garbage collector knows which those
// are, and a guest may not keep it running. The caller holds n.mu.
func (n *namespaceCounter) refundUnused() bool {
	const rest = 100 * time.Millisecond
	before := len(n.users)
	if before > 0 && time.Since(n.collected) > rest {
		runtime.GC()
		n.collected = time.Now()
	}
	n.users = slices.DeleteFunc(n.users, func(u chargedUserNamespace) bool {
		unused := u.ns.Value() == nil
		if unused {
			u.refund()
		}
		return unused
	})
	return len(n.users) < before
}
