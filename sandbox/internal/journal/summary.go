package journal

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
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
	address, _ := netip.ParseAddrPort(e.Address)
	switch e.Kind {
	case audit.File:
		d.what = show(path)
		if e.To != "" {
			d.what = fmt.Sprintf("%s of %s to %s", show(e.Op), show(path), show(e.To.Raw()))
		}
	case audit.Lookup:
		d.what = "the name " + show(host)
	case audit.Secret:
		d.what = "$" + show(e.Variable) + " to " + show(host)
	default:
		d.what = "a connection to " + show(e.Address)
		if host != "" {
			d.what = fmt.Sprintf("a connection to %s at %s", show(host), show(e.Address))
		}
	}
	switch {
	case e.Kind == audit.Secret:
		d.remedy = allow("--secret", e.Variable+"="+host)
	case e.Denied == audit.Hidden:
		d.remedy = "a --hide rule covers it"
	case e.Denied == audit.Credential:
		flag := "--read"
		if !slices.Contains([]string{"", "lookup", "open", "read", "list", "stat"}, e.Op) {
			flag = "--write"
		}
		d.remedy = "it may hold credentials; " + allow(flag, cmp.Or(e.To.Raw(), path))
		// Package managers and shells look for the system's settings at every start.
		d.routine = strings.HasPrefix(path, "/etc/") || strings.HasPrefix(path, "/usr/")
	case e.Denied == audit.ReadOnly:
		d.what, d.remedy = "a change to "+show(path), allow("--write", path)
	case e.Denied == audit.PrivateAddress && address.IsValid():
		d.remedy = "that address is not public; " + allow("--add-host", host+":"+address.Addr().String())
	case e.Denied == audit.ServerName:
		d.remedy = "it asked the server for another name than the one that it looked up"
	case e.Kind == audit.Lookup:
		d.remedy = allow("--allow-host", host)
	case host != "" && address.IsValid():
		d.remedy = allow("--allow-host", host+":"+strconv.Itoa(int(address.Port())))
	default:
		d.remedy = allow("--allow-host", e.Address)
	}
	return d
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
