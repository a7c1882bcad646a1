package network

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/policy"
)

const resolvConf = "/etc/resolv.conf"

// Prepare readies a sandbox's first container for rules. It is called by the command
// that the user ran, whose environment has the secrets, once the guest's is complete.
func Prepare(rules policy.Network, guest *boot.Container, files *gofer.Config) (*Fence, error) {
	f := &Fence{Broker: broker.Fence{Rules: rules}, ResolvConf: settleResolver(guest, files)}
	if len(rules.Hosts()) == 0 {
		return f, nil
	}
	var err error
	if f.Broker.Own, err = ownAddresses(); err != nil || len(rules.Secrets) == 0 {
		return f, err
	}
	if f.Broker.Secrets, err = readSecrets(rules.Secrets); err != nil {
		return nil, err
	} else if f.Broker.Roots, err = hostRoots(); err != nil {
		return nil, err
	} else if err = f.certify(); err != nil {
		return nil, fmt.Errorf("make a certificate authority: %w", err)
	}
	addTrust(guest, f.Authority, f.Broker.Roots)
	return f, SetVariables(rules, &guest.Process)
}

// PrepareMember is Prepare for a container that joins a sandbox, whose Fence had an authority.
func PrepareMember(rules policy.Network, authority string, guest *boot.Container, files *gofer.Config) error {
	if settleResolver(guest, files); len(rules.Secrets) == 0 {
		return nil
	}
	roots, err := hostRoots()
	if err != nil {
		return err
	}
	addTrust(guest, authority, roots)
	return SetVariables(rules, &guest.Process)
}

func ownAddresses() (own policy.Own, err error) {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list the host's addresses: %w", err)
	}
	for _, a := range addresses {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, nil
}

// mountAt returns the mount that has a path, or nil for the root.
func mountAt(guest *boot.Container, path string) *boot.Mount {
	for i, m := range slices.Backward(guest.Mounts) {
		if policy.Within(path, m.Path) {
			return &guest.Mounts[i]
		}
	}
	return nil
}

// isHostsCopy reports whether a path is in a copy of the host's /etc, as under `do`,
// whose files can be replaced with no effect outside.
func isHostsCopy(guest *boot.Container, path string) bool {
	m := mountAt(guest, path)
	return m != nil && m.Path == "/etc" && m.ThrowAway && m.Installed
}

// settleResolver returns the host's path of a resolv.conf that an engine has mounted.
// Any would do for the guest, as the broker answers at every address.
func settleResolver(guest *boot.Container, files *gofer.Config) string {
	if isHostsCopy(guest, resolvConf) {
		// The host's search list would have the guest ask for each denied name again.
		guest.Nodes = append(guest.Nodes, boot.Node{Path: resolvConf, Mode: unix.S_IFREG | 0o644, Data: "nameserver " + gateway4().String() + "\n"})
	} else if m := mountAt(guest, resolvConf); m != nil && m.Kind == boot.Bind && m.Path == resolvConf {
		// The guest must not choose the broker's server for its next start.
		export := &files.Exports[m.Export]
		export.ReadOnly, m.ReadOnly = true, m.ReadOnly || !m.ThrowAway
		return export.HostPath
	}
	return ""
}
