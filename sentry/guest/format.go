package guest

import "strconv"

// A Flag names some bits of a syscall argument.
type Flag struct {
	Bits uint64
	Name string
}

// FormatFlags prints value as names joined by |, with unnamed bits in hex.
func FormatFlags(value uint64, flags []Flag) string {
	if value == 0 {
		return "0"
	}
	text := make([]byte, 0, 128)
	for _, f := range flags {
		if f.Bits != 0 && value&f.Bits == f.Bits {
			text = append(append(text, '|'), f.Name...)
			value &^= f.Bits
		}
	}
	if value != 0 {
		text = strconv.AppendUint(append(text, "|0x"...), value, 16)
	}
	return string(text[1:])
}
