package surface

import (
	"cmp"
	"maps"
	"slices"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/syscalls"
)

// Host is what the processes of a sandbox may ask of the host, whatever the guest is.
type Host struct {
	Platform  string        `json:"platform"`
	Processes []HostProcess `json:"processes"`
}

// A HostProcess is the stub, the Sentry, the gofer or the broker.
type HostProcess struct {
	Name     string     `json:"name"`
	Syscalls []HostCall `json:"syscalls"`
}

// A HostCall is a syscall that a filter can let through, with the filter's reasons.
type HostCall struct {
	Name    string    `json:"name"`
	Allowed Allowance `json:"allowed"`
	Why     []string  `json:"why"`
}

// An Allowance says which calls of a syscall pass.
type Allowance string

const (
	always     Allowance = "always"
	restricted Allowance = "restricted" // those with certain arguments
	byOrder    Allowance = "ordered"    // those that the Sentry has told a stub to make
)

// HostOf reads the filters of a platform.
func HostOf(platform boot.Platform) Host {
	names := map[filter.Syscall]string{}
	for _, d := range syscalls.List() {
		names[filter.Syscall(d.Number)] = d.Name
	}
	host := Host{Platform: string(cmp.Or(platform, boot.Systrap))}
	for _, f := range boot.HostFilters(platform) {
		host.Processes = append(host.Processes, HostProcess{f.Process, hostCalls(f.Rules, names)})
	}
	return host
}

func hostCalls(rules []filter.Rule, names map[filter.Syscall]string) []HostCall {
	calls := map[filter.Syscall]HostCall{}
	// The first rule that matches decides, so a refusal narrows or hides later rules.
	narrowed, closed := map[filter.Syscall]bool{}, map[filter.Syscall]bool{}
	for _, rule := range rules {
		call := calls[rule.Syscall]
		switch {
		case closed[rule.Syscall]:
			continue
		case rule.Action == filter.Notify:
			call.Allowed = cmp.Or(call.Allowed, byOrder)
		case rule.Action != filter.Allow:
			narrowed[rule.Syscall], closed[rule.Syscall] = true, len(rule.When) == 0
			continue
		case call.Allowed == always || len(rule.When) == 0 && !narrowed[rule.Syscall]:
			call.Allowed = always
		default:
			call.Allowed = restricted
		}
		if call.Name = names[rule.Syscall]; !slices.Contains(call.Why, rule.Why) {
			call.Why = append(call.Why, rule.Why)
		}
		calls[rule.Syscall] = call
	}
	return slices.SortedFunc(maps.Values(calls), func(a, b HostCall) int { return cmp.Compare(a.Name, b.Name) })
}
