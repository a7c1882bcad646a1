package oci

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// The annotations that name a container's pod. Podman writes CRI-O's.
const (
	containerdType    = bundle.PodTypeAnnotation
	containerdSandbox = "io.kubernetes.cri.sandbox-id"
	crioType          = "io.kubernetes.cri-o.ContainerType"
	crioSandbox       = "io.kubernetes.cri-o.SandboxID"

	memberType = "container"
)

// A pod is the sandbox that a container joins. The zero value is none.
type pod struct {
	// sandbox is the folder of its first container.
	sandbox string
	join    boot.Join
	// annotated says that the engine calls it a pod.
	annotated bool
}

// findPod finds the sandbox that a bundle names: by annotation, or by the path of
// a namespace that one of its containers has.
func findPod(folder state.Folder, spec *specs.Spec) (p pod, err error) {
	holders := map[specs.LinuxNamespaceType]*state.Container{}
	var first *state.Container
	for i, ns := range spec.Linux.Namespaces {
		if ns.Path == "" {
			continue
		}
		holder, err := findHolder(folder, ns)
		if err == nil && holder != nil && first != nil && sandboxOf(holder) != sandboxOf(first) {
			err = fmt.Errorf("containers %s and %s are in different sandboxes, and a container can join only one", first.ID, holder.ID)
		}
		if err != nil {
			return p, fmt.Errorf("linux.namespaces[%d].path: %w", i, err)
		}
		holders[ns.Type], first = holder, cmp.Or(first, holder)
	}

	id := annotatedSandbox(spec.Annotations)
	if id != "" && first == nil {
		_, sharesNetwork := holders[specs.NetworkNamespace]
		switch first, err = folder.Load(id); {
		case errors.Is(err, state.ErrMissing) && spec.Annotations[containerdType] == "" && !sharesNetwork:
			id = "" // This is a pod of Podman's that shares nothing.
		case errors.Is(err, state.ErrMissing) && spec.Annotations[containerdType] == "":
			return p, fmt.Errorf("its pod's sandbox %s: %w; set drop_infra_ctr = false in crio.conf", id, err)
		case err == nil:
			err = alive(first)
			fallthrough
		default:
			if err != nil {
				return p, fmt.Errorf("its pod's sandbox %s: %w", id, err)
			}
		}
	}
	if first != nil {
		p.sandbox, p.annotated = sandboxOf(first), id != ""
	}

	for i, ns := range spec.Linux.Namespaces {
		if err := p.check(ns, holders[ns.Type]); err != nil {
			return p, fmt.Errorf("linux.namespaces[%d]: %w", i, err)
		}
	}
	for t, with := range map[specs.LinuxNamespaceType]*string{
		specs.PIDNamespace: &p.join.PID, specs.IPCNamespace: &p.join.IPC, specs.UTSNamespace: &p.join.UTS, specs.UserNamespace: &p.join.User,
	} {
		fresh := slices.Contains(spec.Linux.Namespaces, specs.LinuxNamespace{Type: t})
		if holder := holders[t]; holder != nil {
			*with = holder.ID
		} else if p.annotated && !fresh && t != specs.UserNamespace {
			// The containers of a pod that asks for the host's namespace share one in its place.
			*with = first.ID
		}
	}
	return p, nil
}

func annotatedSandbox(annotations map[string]string) string {
	if annotations[containerdType] == memberType {
		return annotations[containerdSandbox]
	} else if annotations[crioType] == memberType {
		return annotations[crioSandbox]
	}
	return ""
}

// check refuses a namespace that the container could not really have.
func (p pod) check(ns specs.LinuxNamespace, holder *state.Container) error {
	switch foreign := ns.Path != "" && holder == nil && !isRuntimes(ns); {
	case ns.Type == specs.NetworkNamespace && p.sandbox != "" && (ns.Path == "" || foreign):
		return errors.New("a container that shares another's namespaces runs in its sandbox, and must share its network too")
	case ns.Type == specs.MountNamespace && ns.Path != "":
		return errors.New("a mount namespace cannot be joined")
	case foreign && (ns.Type == specs.PIDNamespace || ns.Type == specs.UserNamespace):
		return fmt.Errorf("the %s namespace %s is not that of a running container of Redoubt's, and a sandbox can join no other", ns.Type, ns.Path)
	}
	return nil
}

func sandboxOf(c *state.Container) string { return cmp.Or(c.Sandbox, c.Path) }

// findHolder returns the container that has the namespace at a path, or nil.
func findHolder(folder state.Folder, ns specs.LinuxNamespace) (*state.Container, error) {
	inode, err := namespace.Identify(ns.Path, ns.Type)
	if err != nil {
		return nil, err
	}
	containers, _, err := folder.List()
	if err != nil {
		return nil, err
	}
	// An engine may give each container a state folder of its own. A PID finds it there.
	var pid int
	if _, err := fmt.Sscanf(ns.Path, "/proc/%d/ns/", &pid); err == nil {
		if path := monitor.FolderOf(pid); path != "" {
			if c, err := state.At(path); err == nil {
				containers = append(containers, c)
			}
		}
	}
	containers = slices.DeleteFunc(containers, func(c *state.Container) bool {
		return (pid == 0 || c.PID != pid) && c.Namespaces[ns.Type] != inode || alive(c) != nil
	})
	if len(containers) == 0 {
		return nil, nil
	}
	return slices.MinFunc(containers, func(a, b *state.Container) int { return a.Created.Compare(b.Created) }), nil
}
