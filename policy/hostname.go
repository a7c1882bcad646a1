package policy

import (
	"errors"
	"fmt"
	"strings"
)

// A HostName is a name in its one spelling: ASCII in lower case, with no final dot.
// Every name passes through ParseHostName, whether it comes from a rule, a DNS
// question, a TLS hello or an HTTP request, so two are the same host if they are equal.
type HostName string

// The limits of DNS.
const (
	maxHostName = 253
	maxLabel    = 63
)

// ParseHostName refuses what another program might read as a different name, or as an address.
func ParseHostName(text string) (HostName, error) {
	name := []byte(strings.TrimSuffix(text, "."))
	if len(name) == 0 {
		return "", errors.New("the name is empty")
	} else if len(name) > maxHostName {
		return "", fmt.Errorf("the name is longer than %d characters", maxHostName)
	}
	for i, c := range name {
		switch {
		case 'A' <= c && c <= 'Z':
			name[i] = c - 'A' + 'a'
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '-', c == '_', c == '.':
		case c >= 0x80:
			return "", errors.New("the name is not ASCII; give an international name in its xn-- form")
		default:
			return "", fmt.Errorf("a name cannot contain %q", c)
		}
	}
	var last string
	for last = range strings.SplitSeq(string(name), ".") {
		if last == "" || len(last) > maxLabel {
			return "", fmt.Errorf("each part of a name must have 1 to %d characters", maxLabel)
		}
	}
	// libc takes 127.1, 0x7f000001 and 2130706433 for addresses.
	if hex, isHex := strings.CutPrefix(last, "0x"); strings.Trim(last, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == "" {
		return "", errors.New("a name cannot end in a number; write an IPv4 address as four decimal numbers with no leading zeros")
	}
	return HostName(name), nil
}

// Beneath reports whether n is parent with one or more labels in front.
func (n HostName) Beneath(parent HostName) bool {
	rest, ok := strings.CutSuffix(string(n), string(parent))
	return ok && strings.HasSuffix(rest, ".")
}
