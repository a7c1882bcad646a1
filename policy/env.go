package policy

import (
	"errors"
	"slices"
	"strings"
	"unicode"
)

// A Variable is one that the guest's environment is to have.
type Variable struct {
	Name, Value string

	// Inherited says that the value is the launcher's. If that has none, nothing is set.
	Inherited bool
}

// ParseVariable reads NAME=VALUE, or NAME.
func ParseVariable(text string) (Variable, error) {
	name, value, given := strings.Cut(text, "=")
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || r == '$' || r == '*' || r == ',' }) {
		return Variable{}, errors.New("use NAME=VALUE, or NAME to pass on your own value, with no spaces around the name")
	}
	return Variable{name, value, !given}, nil
}

func (p *Policy) setVariable(v Variable) {
	p.Env = append(slices.DeleteFunc(slices.Clone(p.Env), func(old Variable) bool { return old.Name == v.Name }), v)
}

// Environment returns the variables as NAME=VALUE. lookup reads the launcher's.
func (p *Policy) Environment(lookup func(string) (string, bool)) (env []string) {
	for _, v := range p.Env {
		value, set := v.Value, true
		if v.Inherited {
			value, set = lookup(v.Name)
		}
		if set {
			env = append(env, v.Name+"="+value)
		}
	}
	return env
}
