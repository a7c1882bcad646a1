package syscalls

import "github.com/redoubt-sandbox/redoubt/sentry/kernel"

// Support is how much of a syscall is implemented.
type Support string

// The levels of support.
const (
	Full        Support = "full"
	Partial     Support = "partial"
	Unsupported Support = "none"
)

// A Description is one line of the listing.
type Description struct {
	Number  kernel.SyscallNumber
	Name    string
	Family  Family
	Support Support
	Limits  string // what a partial syscall leaves out
}

// List describes every syscall that Linux has, in order of number.
func List() []Description {
	entries, familyOf := index(Services{}), familyIndex()
	var list []Description
	for number, name := range names {
		if name == "" {
			continue
		}
		d := Description{Number: kernel.SyscallNumber(number), Name: name, Family: familyOf[number], Support: Unsupported}
		if e := entries[number]; e != nil {
			d.Support, d.Limits = Full, e.limits
			if e.limits != "" {
				d.Support = Partial
			}
		}
		list = append(list, d)
	}
	return list
}
