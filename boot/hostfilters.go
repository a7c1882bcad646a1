package boot

import (
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/platform/ptrace"
	"github.com/redoubt-sandbox/redoubt/platform/systrap"
)

// A HostFilter is the seccomp list of one kind of process in a sandbox.
type HostFilter struct {
	Process string
	Rules   []filter.Rule
}

// HostFilters is all that a sandbox on a platform may ask of the host: the lists that
// its processes install. The gofer's is the one without --host-uds or a workspace.
func HostFilters(p Platform) []HostFilter {
	var filters []HostFilter
	switch p {
	case "", Systrap:
		filters = append(filters, HostFilter{"stub", systrap.StubCalls()})
	case Ptrace:
		filters = append(filters, HostFilter{"stub", ptrace.StubCalls()})
	}
	return append(filters, HostFilter{"Sentry", HostCalls(p)}, HostFilter{"gofer", gofer.ServerCalls(0)}, HostFilter{"broker", broker.HostCalls()})
}
