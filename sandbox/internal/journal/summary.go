package journal

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/policy"
)

const (
	// maxKept bounds the distinct denials of each kind in a Summary, so that a flood of
	// one kind does not crowd out the others.
	maxKept = 5

	// maxShown bounds the bytes of a guest's text in a line.
	maxShown = 200
)

// A Summary counts denials in bounded memory. Its zero value is empty.
type Summary struct {
	kept   []denial
	others int
}

type denial struct {
	kind         audit.Kind
	what, remedy string
	count        int

	// routine says that ordinary programs ask for this, and do well without it.
	routine bool
}

// Add counts an event, if it is a denial.
func (s *Summary) Add(e audit.Event) {
	if e.Denied == "" {
		return
	}
	d := describe(e)
	alike := 0
	for i, old := range s.kept {
		if old.what == d.what && old.remedy == d.remedy {
			s.kept[i].count++
			return
		} else if old.kind == d.kind && old.routine == d.routine {
			alike++
		}
	}
	if alike < maxKept {
		s.kept = append(s.kept, d)
	} else if !d.routine {
		s.others++
	}
}

// Lines tells what was denied, and what would allow it. Routine denials are told
// only if the program failed, since they may be why.
func (s *Summary) Lines(failed bool) (lines []string) {
	for _, d := range s.kept {
		if d.routine && !failed {
			continue
		}
		times := ""
		if d.count > 1 {
			times = fmt.Sprintf(" (%d times)", d.count)
		}
		lines = append(lines, "denied "+d.what+times+"; "+d.remedy)
	}
	if s.others > 0 {
		lines = append(lines, fmt.Sprintf("denied %d more; --audit-log FILE records them all", s.others))
	}
	return lines
}

func describe(e audit.Event) denial {
	d := denial{kind: e.Kind, count: 1}
	path, host := e.Path.Raw(), e.Host.Raw()
	switch e.Kind {
	case audit.File:
		d.what, d.remedy = show(path), fileRemedy(e)
		if e.To != "" {
			d.what = fmt.Sprintf("the %s of %s to %s", show(e.Op), show(path), show(e.To.Raw()))
		} else if !isRead(e) {
			d.what = "a change to " + show(path)
		}
		d.routine = isRoutine(e)
	case audit.Lookup:
		d.what, d.remedy = "the name "+show(host), notAName
		if _, err := policy.ParseHostName(host); err == nil {
			d.remedy = allow("--allow-host", host)
		}
	case audit.Secret:
		d.what, d.remedy = fmt.Sprintf("the secret %s to %s", show(e.Variable), show(cmp.Or(host, e.Address))), networkRemedy(e)
	default:
		d.what, d.remedy = "a connection to "+show(destination(e)), networkRemedy(e)
	}
	return d
}

func isRoutine(e audit.Event) bool {
	path := e.Path.Raw()
	if e.Denied == audit.ReadOnly {
		// Python tries to cache each module beside it, and git to refresh the index that it reads.
		return strings.Contains(path+"/", "/__pycache__/") || strings.HasSuffix(path, "/.git/index.lock")
	}
	// Package managers and shells look for the system's settings at every start.
	return e.Denied == audit.Credential && isRead(e) && (strings.HasPrefix(path, "/etc/") || strings.HasPrefix(path, "/usr/"))
}

func isRead(e audit.Event) bool { return e.Op == "lookup" || e.Op == "open" }

// changesName reports whether it is the folder that has to be writable.
func changesName(e audit.Event) bool {
	return e.Op != "write" && e.Op != "setattr" && e.Op != "setxattr"
}

func fileRemedy(e audit.Event) string {
	path := e.Path.Raw()
	switch e.Denied {
	case audit.Hidden:
		return "a --hide rule covers it"
	case audit.Credential:
		if isRead(e) {
			return "it may hold credentials; " + allow("--read", path)
		} else if e.To != "" {
			return "that could uncover or replace credentials"
		}
		return "it may hold credentials; " + allow("--write", path)
	case audit.ReadOnly:
		if changesName(e) {
			path = filepath.Dir(path)
		}
		return allow("--write", path)
	case audit.Reserved:
		return "it is Redoubt's own"
	case audit.SetID:
		return "no flag allows a file that runs with privilege"
	}
	return "another shared path covers it"
}

// destination is the host and port of a connection, as --allow-host takes them.
func destination(e audit.Event) string {
	host := e.Host.Raw()
	address, err := netip.ParseAddrPort(e.Address)
	switch {
	case err != nil:
		return cmp.Or(host, e.Address)
	case address.Port() == 0:
		return cmp.Or(host, address.Addr().String())
	case host != "":
		return host + ":" + strconv.Itoa(int(address.Port()))
	}
	return e.Address
}

// notAName is for a guest's text such as * or 0.0.0.0/0, which as a rule would allow far more.
const notAName = "that is not a host's name"

func isOneHost(text string) bool {
	_, notName := policy.ParseHostName(text)
	_, notAddress := netip.ParseAddr(text)
	return notName == nil || notAddress == nil
}

func networkRemedy(e audit.Event) string {
	host := e.Host.Raw()
	switch address, err := netip.ParseAddrPort(e.Address); {
	case host != "" && !isOneHost(host):
		return notAName
	case address.Addr().IsMulticast():
		return "multicast is not carried"
	case e.Denied == audit.PrivateAddress && err == nil:
		return "its address is not public; " + allow("--add-host", host+":"+address.Addr().String())
	case e.Denied == audit.ServerName:
		return "it was asked for at another host's address; with a connection by that name, " + allow("--allow-host", host)
	case e.Denied == audit.Unchecked && host == "":
		return "the host of a secret takes only HTTP/1 that names it"
	case e.Denied == audit.Unchecked:
		return "the traffic does not name its host; with the address in place of the name, " + allow("--allow-host", destination(audit.Event{Address: e.Address}))
	case e.Denied == audit.Cleartext:
		return "a secret is sent only over https"
	case e.Denied == audit.Unverified:
		return "the host's certificate is not trusted; set SSL_CERT_FILE to its authority"
	case e.Kind == audit.Secret:
		return "only if that host is to have the value, " + allow("--secret", e.Variable+"="+cmp.Or(host, e.Address))
	}
	return allow("--allow-host", destination(e))
}

// allow gives a flag that is safe to paste into a shell.
func allow(flag, value string) string {
	if len(value) > maxShown {
		return flag + " would allow it"
	}
	return flag + " " + escape.Word(value) + " would allow it"
}

// show quotes what is not one plain word, so that a name cannot pose as advice.
func show(text string) string {
	if len(text) > maxShown {
		text = text[:maxShown/2] + "..." + text[len(text)-maxShown/2:]
	}
	return escape.Word(text)
}
