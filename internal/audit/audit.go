// Package audit carries what a gofer or a broker did and refused to the monitor,
// by a way that the Sentry has no part in. It is not an API.
//
// An Event is one packet of JSON on a SOCK_SEQPACKET socket. Its strings are the
// guest's, so whoever shows one must escape it.
package audit

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// Kind is what an Event is about.
type Kind string

// The kinds of event.
const (
	File       Kind = "file"       // Op changed Path, or was denied
	Lookup     Kind = "lookup"     // Host was asked for in DNS
	Connection Kind = "connection" // to Address, which stands for Host if that is set
	Secret     Kind = "secret"     // the value of Variable was sent to Host, or was denied to it
	Program    Kind = "program"    // the Sentry says that it ran Path
)

// An Event is something that was done or denied.
type Event struct {
	Kind Kind `json:"kind"`

	// Op is a verb for a File, such as "create", and the protocol of a Connection.
	Op string `json:"op,omitempty"`

	// Path is the host's, but for a Program. To is the new name of a rename or link.
	Path Text   `json:"path,omitempty"`
	To   Text   `json:"to,omitempty"`
	Args []Text `json:"args,omitempty"`

	Host     Text   `json:"host,omitempty"`
	Address  string `json:"address,omitempty"`
	Variable string `json:"variable,omitempty"`

	// Denied is why it was refused, and is empty if it was not.
	Denied Reason `json:"denied,omitempty"`
}

// A Reason is the rule behind a denial.
type Reason string

// The reasons for a denial.
const (
	Hidden         Reason = "hidden"          // by a rule that the user gave
	Credential     Reason = "credential"      // hidden by default
	ReadOnly       Reason = "read-only"       // shown, but not for writing
	Reserved       Reason = "reserved"        // Redoubt's own, which no rule shows
	Covered        Reason = "covered"         // beneath another shared path, and reached round its mount
	SetID          Reason = "set-id"          // it would leave a file that runs with privilege
	NotAllowed     Reason = "not-allowed"     // no rule has this host and port
	PrivateAddress Reason = "private-address" // an allowed name led to an address that must be named
	ServerName     Reason = "server-name"     // TLS or HTTP named another host than the one allowed
	Unchecked      Reason = "unchecked"       // a name is allowed, but this traffic does not show that it is for that name
	Unverified     Reason = "unverified"      // the host of a secret did not prove by TLS that it is that host
	Cleartext      Reason = "cleartext"       // a secret's placeholder was sent without TLS, and stayed a placeholder
)

// Text is any bytes, as valid UTF-8: a backslash is doubled, and a byte that is
// not part of a character is written \xNN.
type Text string

// TextOf escapes a guest's string.
func TextOf(s string) Text {
	if utf8.ValidString(s) && !strings.Contains(s, `\`) {
		return Text(s)
	}
	var escaped []byte
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == '\\':
			escaped = append(escaped, `\\`...)
		case r == utf8.RuneError && size == 1:
			escaped = strconv.AppendUint(append(escaped, `\x`...), uint64(s[0]), 16)
		default:
			escaped = append(escaped, s[:size]...)
		}
		s = s[size:]
	}
	return Text(escaped)
}

// Raw undoes TextOf.
func (t Text) Raw() string {
	var raw []byte
	for s := string(t); len(s) > 0; {
		size := 1
		if r, _, rest, err := strconv.UnquoteChar(s, 0); s[0] == '\\' && err == nil {
			raw, size = append(raw, byte(r)), len(s)-len(rest)
		} else {
			raw = append(raw, s[0])
		}
		s = s[size:]
	}
	return string(raw)
}

// A Reporter sends events. A nil one drops them.
type Reporter struct {
	socket int

	// All says that a log is kept. Without one, only denials are sent.
	All bool
}

// NewReporter takes over a blocking socket.
func NewReporter(socket int, all bool) *Reporter { return &Reporter{socket, all} }

// Logs reports whether a log is kept.
func (r *Reporter) Logs() bool { return r != nil && r.All }

// Report waits while the monitor is behind, so that no event is lost. It makes no
// host call but write. It returns false if the monitor has stopped listening: the
// sandbox is then ending, and what has not been done yet must not be.
func (r *Reporter) Report(e Event) (heard bool) {
	if r == nil || e.Denied == "" && !r.All {
		return true
	}
	packet, _ := json.Marshal(e) // It has only strings.
	for {
		if _, err := unix.Write(r.socket, packet); err != unix.EINTR {
			return err == nil
		}
	}
}
