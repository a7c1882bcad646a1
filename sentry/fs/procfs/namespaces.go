package procfs

import (
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// namespaceLinks describes /proc/PID/ns.
func (s subject) namespaceLinks() textfs.Node {
	return textfs.Dir("ns", func() []textfs.Node {
		links := []textfs.Node{s.namespaceLink("pid_for_children", childrensPIDNamespace)}
		for kind := range kernel.NamespaceKinds {
			links = append(links, s.namespaceLink(kind.String(), func(t *kernel.Task) kernel.Namespace { return t.HoldNamespace(kind) }))
		}
		return links
	}).WithPermissions(0o511)
}

// childrensPIDNamespace hides one that has had no init, so that nobody else can
// become that.
func childrensPIDNamespace(t *kernel.Task) kernel.Namespace {
	all := t.HoldNamespaces()
	if all == nil {
		return nil
	}
	defer all.Release()
	if all.PID != t.PIDNamespace() && all.PID.Init() == nil {
		return nil
	}
	all.PID.Hold()
	return all.PID
}

func (s subject) namespaceLink(name string, hold func(t *kernel.Task) kernel.Namespace) textfs.Node {
	find := func() (kernel.Namespace, error) {
		if t := s.task(); t != nil {
			if ns := hold(t); ns != nil {
				ns.Release() // whoever opens it takes a reference, if it is still there
				return ns, nil
			}
		}
		return nil, unix.ENOENT
	}
	n := textfs.Link(name, func(vfs.Caller) (string, error) {
		ns, err := find()
		if err != nil {
			return "", err
		}
		return kernel.NamespaceName(ns), nil
	})
	n.Jump = func(vfs.Caller) (vfs.Location, error) {
		ns, err := find()
		if err != nil {
			return vfs.Location{}, err
		}
		return s.k.NamespaceLocation(ns), nil
	}
	n.Guard = s.mayInspect
	return n
}

// A namespaceSetting is a number in /proc/sys that each namespace has for itself.
// Anyone may open it, since who may change it depends on the namespace.
type namespaceSetting struct {
	most int32
	get  func(t *kernel.Task) int32
	may  func(t *kernel.Task) bool
	set  func(t *kernel.Task, value int32)
}

func (s namespaceSetting) node(name string) textfs.Node {
	n := textfs.File(name, func(c vfs.Caller, out *textfs.Text) error {
		t, ok := c.(*kernel.Task)
		if !ok {
			return unix.EACCES
		}
		out.Printf("%d\n", s.get(t))
		return nil
	})
	n.Store = func(c vfs.Caller, text string) error {
		t, ok := c.(*kernel.Task)
		if !ok || !s.may(t) {
			return unix.EPERM
		}
		value, err := strconv.ParseInt(strings.TrimSpace(text), 0, 32)
		if err != nil || value < 0 || int32(value) > s.most {
			return unix.EINVAL
		}
		s.set(t, int32(value))
		return nil
	}
	return n.WithPermissions(0o666)
}

// namespaceLimits describes the files of /proc/sys/user that count namespaces.
func namespaceLimits(k *kernel.Kernel) (files []textfs.Node) {
	for kind := range kernel.NamespaceKinds {
		files = append(files, namespaceSetting{
			most: math.MaxInt32,
			get:  func(t *kernel.Task) int32 { return k.NamespaceLimit(t.UserNamespace(), kind) },
			may:  func(t *kernel.Task) bool { return t.Credentials().CanHere(unix.CAP_SYS_RESOURCE) },
			set:  func(t *kernel.Task, limit int32) { k.SetNamespaceLimit(t.UserNamespace(), kind, limit) },
		}.node("max_"+kind.String()+"_namespaces"))
	}
	return files
}

// lastPID describes /proc/sys/kernel/ns_last_pid.
func lastPID() textfs.Node {
	return namespaceSetting{
		most: int32(kernel.MaxPID),
		get:  func(t *kernel.Task) int32 { return int32(t.PIDNamespace().LastPID()) },
		may:  func(t *kernel.Task) bool { return t.Credentials().CanRestoreIn(t.PIDNamespace().Owner()) },
		set:  func(t *kernel.Task, last int32) { t.PIDNamespace().SetLastPID(kernel.PID(last)) },
	}.node("ns_last_pid")
}
