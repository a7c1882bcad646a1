package oci

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
)

// namespaces are the host's side of linux.namespaces.
type namespaces struct {
	// entered are those of the process or thread that stands for the container.
	entered []specs.LinuxNamespace
	// network lacks its Namespace if that is a new one.
	network monitor.Network
}

// planNamespaces picks the namespaces that something on the host may look for.
func (r *Runtime) planNamespaces(spec *specs.Spec, pod pod, detach bool) namespaces {
	permitted := namespace.Permitted()
	hooked := spec.Hooks != nil && len(prestart(spec.Hooks))+len(spec.Hooks.CreateRuntime)+len(spec.Hooks.CreateContainer) > 0
	n := namespaces{network: monitor.Network{Mode: r.NetworkMode(), Rootless: r.Rootless || !permitted}}
	if pod.sandbox != "" {
		n.network.Mode = network.None
	}
	for _, ns := range spec.Linux.Namespaces {
		if ns.Path != "" && isRuntimes(ns) {
			continue
		}
		// `run` is spared the cost of namespaces that nothing will use.
		enter := permitted && (detach || hooked || ns.Path != "")
		switch ns.Type {
		case specs.NetworkNamespace:
			n.network.Namespace, n.network.Fresh = ns.Path, ns.Path == ""
			// The caller's network is no stand-in for one that is named, which may be meant to reach less.
			n.network.Rootless = n.network.Rootless && n.network.Fresh
			n.network.Shared = !n.network.Fresh && n.network.Mode == network.Sandbox && network.InUse(ns.Path)
			dialsOut := n.network.Mode == network.Host || n.network.Mode == network.Sandbox && len(r.Policies) > 0
			if n.network.Fresh && dialsOut && !detach && !hooked {
				n.network.Rootless = true // No engine is there to fill it, or to mean it to stay empty.
			}
			if n.network.Fresh && n.network.Rootless && n.network.Mode != network.None && !hooked {
				enter = false // The broker dials out from the runtime's.
			} else if n.network.Fresh && enter {
				n.network.Rootless = false
			} else if n.network.Fresh && !n.network.Rootless {
				n.network.Mode = network.None // It would hold nothing but loopback.
			}
		case specs.PIDNamespace:
			enter = enter && detach
		case specs.IPCNamespace, specs.UTSNamespace, specs.CgroupNamespace:
		default:
			enter = false
		}
		if enter {
			n.entered = append(n.entered, ns)
		}
	}
	if permitted && detach {
		n.entered = append(n.entered, specs.LinuxNamespace{Type: specs.MountNamespace})
	}
	return n
}

// isRuntimes reports whether a path names a namespace that this process is in.
func isRuntimes(ns specs.LinuxNamespace) bool {
	theirs, _ := namespace.Identify(ns.Path, ns.Type)
	ours, err := namespace.Identify(namespace.Path(0, ns.Type), ns.Type)
	return err == nil && ours == theirs
}

func (n namespaces) has(t specs.LinuxNamespaceType) bool {
	return slices.ContainsFunc(n.entered, func(ns specs.LinuxNamespace) bool { return ns.Type == t })
}

// networkOf returns the network of a monitor, given who is in its namespaces.
func (n namespaces) networkOf(pid int) monitor.Network {
	if n.has(specs.NetworkNamespace) {
		n.network.Namespace = namespace.Path(pid, specs.NetworkNamespace)
	}
	return n.network
}

// borrowedNetwork is the path of a namespace that the sandbox may change, and that outlives it.
func (n namespaces) borrowedNetwork() string {
	if n.network.Mode != network.Sandbox {
		return ""
	}
	return n.network.Namespace
}

// identify returns the inode numbers by which later containers know these namespaces.
func (n namespaces) identify(pid int) map[specs.LinuxNamespaceType]uint64 {
	inodes := map[specs.LinuxNamespaceType]uint64{}
	for _, ns := range n.entered {
		if inode, err := namespace.Identify(namespace.Path(pid, ns.Type), ns.Type); err == nil {
			inodes[ns.Type] = inode
		}
	}
	return inodes
}
