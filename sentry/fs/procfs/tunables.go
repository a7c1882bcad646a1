package procfs

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A tunableFolder is /proc/sys/net or a folder in it. It lists the names of the
// sandbox's first network, and each file acts on the network of whoever uses it.
type tunableFolder struct {
	first socket.Tables
	path  string // empty, or ending in a slash
}

// networkSettings describes /proc/sys/net.
func networkSettings(k *kernel.Kernel) textfs.Node {
	dir := textfs.Dir("net", nil)
	if first, ok := k.Namespaces().Network.State().(socket.Tables); ok {
		dir.Live = tunableFolder{first: first}
	}
	return dir
}

// tunablesAt returns at least those whose paths start with path. Only the folders
// of interfaces start the network stack.
func tunablesAt(network socket.Tables, path string) []socket.Tunable {
	all := network.Tunables()
	if _, rest, found := strings.Cut(path, "/conf/"); found && !strings.HasPrefix(rest, "all") && !strings.HasPrefix(rest, "default") {
		for _, i := range network.Interfaces() {
			all = append(all, network.InterfaceTunables(i.Name)...)
		}
	}
	return slices.DeleteFunc(all, func(t socket.Tunable) bool { return !strings.HasPrefix(t.Path, path) })
}

func (f tunableFolder) Find(name string) (textfs.Node, bool) {
	for _, n := range f.entries(name) {
		if n.Name == name {
			return n, true
		}
	}
	return textfs.Node{}, false
}

func (f tunableFolder) All() []textfs.Node { return f.entries("") }

func (f tunableFolder) entries(prefix string) []textfs.Node {
	var nodes []textfs.Node
	for _, t := range tunablesAt(f.first, f.path+prefix) {
		name, _, deeper := strings.Cut(t.Path[len(f.path):], "/")
		switch {
		case !deeper:
			nodes = append(nodes, f.file(name, t.Set != nil))
		case !slices.ContainsFunc(nodes, func(n textfs.Node) bool { return n.Name == name }):
			dir := textfs.Dir(name, nil)
			dir.Live = tunableFolder{f.first, f.path + name + "/"}
			nodes = append(nodes, dir)
		}
	}
	return nodes
}

func (f tunableFolder) networkFor(c vfs.Caller) socket.Tables {
	if t, ok := c.(*kernel.Task); ok {
		if network := networkOf(t); network != nil {
			return network
		}
	}
	return f.first
}

func (f tunableFolder) file(name string, writable bool) textfs.Node {
	use := func(c vfs.Caller, action func(socket.Tunable) error) error {
		for _, t := range tunablesAt(f.networkFor(c), f.path+name) {
			if t.Path == f.path+name {
				return action(t)
			}
		}
		return unix.ENOENT
	}
	n := textfs.File(name, func(c vfs.Caller, out *textfs.Text) error {
		return use(c, func(t socket.Tunable) error {
			out.Printf("%s\n", t.Get())
			return nil
		})
	})
	if !writable {
		return n
	}
	n.MayWrite = func(c vfs.Caller) bool {
		return c.Credentials().EffectiveUID == 0 || f.networkFor(c).Core().Allows(c, unix.CAP_NET_ADMIN)
	}
	n.Store = func(c vfs.Caller, text string) error {
		if !n.MayWrite(c) {
			return unix.EPERM
		}
		text, _, _ = strings.Cut(text, "\x00")
		return use(c, func(t socket.Tunable) error { return t.Set(text) })
	}
	return n.WithPermissions(0o644)
}
