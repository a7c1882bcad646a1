package guest

import (
	"strconv"
	"strings"
)

// Names has Linux's names for the values of an argument, or for its bits.
type Names []struct {
	Value uint64
	Name  string
}

// Of returns the first name that a value has.
func (list Names) Of(value uint64) (name string, ok bool) {
	for _, n := range list {
		if n.Value == value {
			return n.Name, true
		}
	}
	return "", false
}

// Find is the inverse of Of. It ignores case.
func (list Names) Find(name string) (value uint64, ok bool) {
	for _, n := range list {
		if strings.EqualFold(n.Name, name) {
			return n.Value, true
		}
	}
	return 0, false
}

// AppendName adds a value's name to text, or else its number.
func (list Names) AppendName(text []byte, value uint64) []byte {
	if name, ok := list.Of(value); ok {
		return append(text, name...)
	}
	return strconv.AppendInt(text, int64(value), 10)
}

// AppendFlags adds a value to text as names joined by |, with unnamed bits in hex. A name
// for several bits must come before the names of its parts.
func (list Names) AppendFlags(text []byte, value uint64) []byte {
	if value == 0 {
		return append(text, '0')
	}
	for _, n := range list {
		if n.Value != 0 && value&n.Value == n.Value {
			text, value = append(append(text, n.Name...), '|'), value&^n.Value
		}
	}
	if value != 0 {
		return strconv.AppendUint(append(text, "0x"...), value, 16)
	}
	return text[:len(text)-1]
}

// Flags is AppendFlags for a String method.
func (list Names) Flags(value uint64) string {
	if value == 0 {
		return "0"
	}
	return string(list.AppendFlags(make([]byte, 0, 128), value))
}
