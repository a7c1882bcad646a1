package guest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Describer is a syscall argument that prints what it points at. Other
// arguments print as fmt's %v does.
type Describer interface {
	Describe(m Memory) string
}

// Describe quotes the start of the text.
func (s String) Describe(m Memory) string {
	text, err := s.Load(m, 256)
	switch {
	case err == nil:
		return strconv.Quote(text)
	case errors.Is(err, unix.ENAMETOOLONG):
		return strconv.Quote(text) + "..."
	}
	return Addr(s).String()
}

// Describe quotes the start of the path.
func (p Path) Describe(m Memory) string { return String(p).Describe(m) }

// A Flag names some bits of a syscall argument.
type Flag struct {
	Bits uint64
	Name string
}

// FormatFlags prints value as names joined by |, with unnamed bits in hex.
func FormatFlags(value uint64, flags []Flag) string {
	var parts []string
	for _, f := range flags {
		if f.Bits != 0 && value&f.Bits == f.Bits {
			parts = append(parts, f.Name)
			value &^= f.Bits
		}
	}
	if value != 0 {
		parts = append(parts, fmt.Sprintf("%#x", value))
	}
	if parts == nil {
		return "0"
	}
	return strings.Join(parts, "|")
}
