// Package policy says what a sandbox may reach: it parses the rules, and answers
// allow or deny. It is not an API.
//
// It does no I/O but read a policy file. The gofer and the broker enforce its
// answers, outside the Sentry. The rules can be sent to them with gob.
package policy

import (
	"cmp"
	"fmt"
	"slices"
)

// A Policy is all the rules of a sandbox. Its zero value adds nothing to what a
// sandbox has by default, and allows no host.
type Policy struct {
	Files   Files
	Network Network
	Env     []Variable
	Limits  Limits
}

// Add puts later rules on top of p. Lists grow, and a limit or a variable that is
// set again takes its later value.
func (p *Policy) Add(later Policy) {
	f, n, l := &p.Files, &p.Network, &p.Limits
	f.Read = slices.Concat(f.Read, later.Files.Read)
	f.Write = slices.Concat(f.Write, later.Files.Write)
	f.Hide = slices.Concat(f.Hide, later.Files.Hide)
	n.Allow = slices.Concat(n.Allow, later.Network.Allow)
	n.Pins = slices.Concat(n.Pins, later.Network.Pins)
	n.Publish = slices.Concat(n.Publish, later.Network.Publish)
	n.Secrets = slices.Concat(n.Secrets, later.Network.Secrets)
	for _, v := range later.Env {
		p.setVariable(v)
	}
	l.Memory = cmp.Or(later.Limits.Memory, l.Memory)
	l.CPUs = cmp.Or(later.Limits.CPUs, l.CPUs)
	l.Tasks = cmp.Or(later.Limits.Tasks, l.Tasks)
	l.Timeout = cmp.Or(later.Limits.Timeout, l.Timeout)
}

// Check reports rules that contradict each other, or would give a secret away. getenv
// reads the launcher's variables.
func (p *Policy) Check(getenv func(string) string) error {
	for _, secret := range p.Network.Secrets {
		if slices.ContainsFunc(p.Env, func(v Variable) bool { return v.Name == secret.Variable }) {
			return fmt.Errorf("%s is both a secret and in env, which would show the guest its value; drop it from env", secret.Variable)
		} else if value, err := ParseHostName(getenv(secret.Variable)); err == nil && value == secret.Host.Name {
			// It would be in the record, and in the certificate that the guest is shown.
			return fmt.Errorf("secret %s: what follows = is its value, and must be the host that is to get it, as in %[1]s=api.example.com", secret.Variable)
		}
	}
	for i, a := range p.Network.Publish {
		for _, b := range p.Network.Publish[:i] {
			if a.UDP == b.UDP && (a.Host == b.Host) != (a.Guest == b.Guest) {
				return fmt.Errorf("publish has both %v and %v, and a port can lead to only one other; drop one", b, a)
			}
		}
	}
	return nil
}
