package observer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/syscalls"
)

// A Selection is the syscalls that a trace has. The last is all that have no name.
type Selection [syscalls.TableSize + 1]bool

// Select reads a filter. Each word adds a syscall, a family such as %file, all or none,
// or after a ! takes that away. A filter that is empty, or starts with a !, starts from all.
func Select(words []string) (*Selection, error) {
	s := new(Selection)
	if len(words) == 0 || strings.HasPrefix(words[0], "!") {
		words = slices.Concat([]string{"all"}, words)
	}
	for _, word := range words {
		word, without := strings.CutPrefix(word, "!")
		matches, err := matcher(word)
		if err != nil {
			return nil, err
		}
		for number := range s {
			if matches(number) {
				s[number] = !without
			}
		}
	}
	return s, nil
}

func matcher(word string) (func(number int) bool, error) {
	if word == "all" || word == "none" {
		return func(int) bool { return word == "all" }, nil
	}
	if wanted, ok := syscalls.Number(word); ok {
		return func(number int) bool { return number == int(wanted) }, nil
	}
	family, all := syscalls.Family(strings.TrimPrefix(word, "%")), syscalls.Families()
	if !slices.Contains(all, family) {
		var list []string
		for _, f := range all {
			list = append(list, "%"+string(f))
		}
		return nil, fmt.Errorf("%q is no syscall and no class; `redoubt syscalls` lists the former, and the latter are %s", word, strings.Join(list, ", "))
	}
	var members Selection
	for _, d := range syscalls.List() {
		members[d.Number] = d.Family == family
	}
	return func(number int) bool { return members[number] }, nil
}

func (s *Selection) has(call *kernel.Syscall) bool {
	if call.Foreign {
		return s[syscalls.TableSize]
	}
	return s[min(call.Number, syscalls.TableSize)]
}
