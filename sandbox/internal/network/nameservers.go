package network

import (
	"net/netip"
	"os"
	"strings"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// maxServers is how many libc uses.
const maxServers = 3

// resolver reads how names are found where the broker is: in the runtime's network
// namespace, or in the container's. An engine may write its file in a hook.
func (f *Fence) resolver(atRuntime bool) (r broker.Resolver) {
	path := resolvConf
	if !atRuntime && f.ResolvConf != "" {
		path = f.ResolvConf
	} else {
		hosts, _ := os.ReadFile("/etc/hosts") // libc does without either file.
		r.Hosts = parseHosts(string(hosts), &f.Broker.Rules)
	}
	settings, _ := os.ReadFile(path)
	r.Servers = parseServers(string(settings))
	return r
}

func words(line string) []string {
	if comment := strings.IndexAny(line, "#;"); comment >= 0 {
		line = line[:comment]
	}
	return strings.Fields(line)
}

// parseServers leaves out link-local servers, which the broker cannot reach.
func parseServers(text string) (servers []netip.AddrPort) {
	for line := range strings.Lines(text) {
		if w := words(line); len(w) >= 2 && w[0] == "nameserver" && len(servers) < maxServers {
			if address, err := netip.ParseAddr(w[1]); err == nil && address.Zone() == "" {
				servers = append(servers, netip.AddrPortFrom(address.Unmap(), broker.DNSPort))
			}
		}
	}
	if servers == nil {
		return []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), broker.DNSPort)}
	}
	return servers
}

// parseHosts keeps only the names that are allowed.
func parseHosts(text string, rules *policy.Network) (entries []policy.Pin) {
	for line := range strings.Lines(text) {
		w := words(line)
		for i := 1; i < len(w); i++ {
			if entry, err := policy.ParsePin(w[i] + "=" + w[0]); err == nil && rules.MayLookUp(entry.Name) {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}
