package surface

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

var (
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// A page is written only through put, so no text can become markup.
type page struct{ w io.Writer }

// markup is a format of this file's own. Its attributes are in double quotes.
type markup string

// put escapes every string among args.
func (p page) put(format markup, args ...any) {
	for i, arg := range args {
		switch arg.(type) {
		case int, int32, uint64, float64, trace.PID:
		default:
			args[i] = html.EscapeString(escape.Line(fmt.Sprint(arg)))
		}
	}
	fmt.Fprintf(p.w, string(format), args...)
}

func (r *Report) writeHTML(w io.Writer) {
	p, hash := page{w}, sha256.Sum256([]byte(pageScript))
	title := cmp.Or(r.commandLine(), "a trace")
	p.put(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-%s'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Surface of %s</title>
`, base64.StdEncoding.EncodeToString(hash[:]), title)
	fmt.Fprintf(w, "<style>\n%s</style>\n", pageStyle)
	all := syscalls.List()
	tables := append(slices.Insert(r.tables(), 2, r.pairTable()), r.hostTable())
	p.header(r, title, len(all))
	p.put(`<nav aria-label="Sections"><a href="#map">Map</a><a href="#timeline">Processes</a><a href="#host">Host</a>`)
	for _, t := range tables[:len(tables)-1] {
		p.put(`<a href="#%s">%s</a>`, t.id, t.title)
	}
	p.put("</nav>\n<main>\n")
	p.syscallMap(r, all)
	p.timeline(r)
	p.host(r)
	for _, t := range tables {
		p.table(t)
	}
	fmt.Fprintf(w, "</main>\n<script>%s</script>\n</html>\n", pageScript)
}

func (p page) header(r *Report, title string, linuxHas int) {
	p.put("<header><p>Redoubt · syscall surface</p><h1>%s</h1>\n<dl>", title)
	p.put("<div><dt>Syscalls used</dt><dd>%d <small>of %d</small></dd></div>", len(r.Syscalls), linuxHas)
	for _, figure := range [][2]string{
		{"Calls", count(r.Total.Calls).text}, {"Errors", count(r.Total.Errors).text}, {"Programs", fmt.Sprint(len(r.Programs))},
		{"Not supported", fmt.Sprint(len(r.Unsupported))}, {"Time", elapsed(r.Duration).text},
	} {
		p.put("<div><dt>%s</dt><dd>%s</dd></div>", figure[0], figure[1])
	}
	p.put("</dl>\n")
	for _, note := range r.Notes() {
		p.put("<p class=\"warning\"><b>Warning:</b> %s</p>\n", note)
	}
	p.put("</header>\n")
}

// heat is 1 for up to 9 calls, and rises with each digit to 5.
func heat(calls uint64) int { return min(int(math.Log10(float64(max(calls, 1))))+1, 5) }

func (p page) syscallMap(r *Report, all []syscalls.Description) {
	used := map[string]Syscall{}
	for _, s := range r.Syscalls {
		used[s.Name] = s
	}
	p.put(`<section id="map"><h2>Map</h2>
<label class="control"><input type="checkbox" id="only-used"> Only those used</label>
<ul class="chips legend"><li>unused</li><li class="h1">1+ calls</li><li class="h2">10+</li><li class="h3">100+</li><li class="h4">1,000+</li><li class="h5">10,000+</li><li class="none">Redoubt lacks it</li></ul>
<div class="groups">
`)
	for _, family := range syscalls.Families() {
		members := slices.DeleteFunc(slices.Clone(all), func(d syscalls.Description) bool { return d.Family != family })
		slices.SortStableFunc(members, func(a, b syscalls.Description) int { return cmp.Compare(used[b.Name].Calls, used[a.Name].Calls) })
		called := 0
		for called < len(members) && used[members[called].Name].Calls > 0 {
			called++
		}
		p.put(`<div><h3>%s <small>%d of %d</small></h3><ul class="chips">`, family, called, len(members))
		for i, d := range members {
			if s := used[d.Name]; i < called {
				p.put(`<li class="h%d %s"><a href="#syscall-%s" title="%s calls, %s errors">%[3]s</a></li>`,
					heat(s.Calls), d.Support, d.Name, count(s.Calls).text, count(s.Errors).text)
			} else {
				p.put(`<li class="unused %s">%s</li>`, d.Support, d.Name)
			}
		}
		p.put("</ul></div>\n")
	}
	p.put("</div></section>\n")
}

// lanes has the spans of each process. A PID may come again.
func lanes(spans []Span) (all [][]Span) {
	execing := map[trace.PID]int{}
	for _, s := range spans {
		lane, continued := execing[s.PID]
		if !continued {
			lane, all = len(all), append(all, nil)
		}
		all[lane] = append(all[lane], s)
		if delete(execing, s.PID); s.Ending == endedByExec {
			execing[s.PID] = lane
		}
	}
	return all
}

func (p page) timeline(r *Report) {
	const colours = 6
	colour := map[string]int{}
	percent := func(d time.Duration) float64 { return min(max(100*float64(d)/float64(max(r.Duration, 1)), 0), 100) }
	p.put(`<section id="timeline"><h2>Processes</h2><div class="scroll" tabindex="0" role="region" aria-label="Timeline of processes">`)
	p.put(`<div class="lane axis"><span>PID and program</span><span><span>0</span><span>%s</span><span>%s</span></span><span>Calls, ending</span></div>`,
		elapsed(r.Duration/2).text, elapsed(r.Duration).text)
	for _, lane := range lanes(r.Timeline) {
		last, calls := lane[len(lane)-1], uint64(0)
		_, args, _ := strings.Cut(last.Command, " ")
		p.put(`<div class="lane"><span title="%s (parent: %d)"><small>%d</small> <b>%s</b> %s</span><span class="track">`,
			cmp.Or(last.Command, last.Program), last.Parent, last.PID, path.Base(last.Program), args)
		for _, s := range lane {
			if _, has := colour[s.Program]; !has {
				colour[s.Program] = len(colour) % colours
			}
			calls += s.Calls
			about := fmt.Sprintf("%s, from %s to %s, %s calls", s.Program, elapsed(s.Start).text, elapsed(s.End).text, count(s.Calls).text)
			p.put(`<i class="c%d" style="left:%.2f%%;width:%.2f%%" role="img" aria-label="%s" title="%[4]s"></i>`,
				colour[s.Program], percent(s.Start), percent(s.End-s.Start), about)
		}
		p.put("</span><span>%s · %s</span></div>\n", count(calls).text, cmp.Or(last.Ending, "no exit"))
	}
	p.put("</div></section>\n")
}

func (p page) host(r *Report) {
	p.put(`<section id="host"><h2>The host's surface on %s</h2>
<p>No call of the guest's goes to the host. These are all that the sandbox's seccomp filters let through: * with certain arguments, + by the Sentry's order.</p>
<div class="groups">`, r.Host.Platform)
	for _, process := range r.Host.Processes {
		p.put(`<div><h3>%s <small>%d</small></h3><ul class="chips">`, process.Name, len(process.Syscalls))
		for _, call := range process.Syscalls {
			p.put(`<li class="allowed" title="%s">%s%s</li>`, strings.Join(call.Why, "; "), call.Name, call.Allowed.sign())
		}
		p.put("</ul></div>\n")
	}
	p.put("</div></section>\n")
}

func (r *Report) pairTable() table {
	t := tallied("pairs", "Syscalls by program", []string{"Program", "Syscall"})
	for _, program := range r.Programs {
		for _, use := range program.Syscalls {
			t.add([]string{program.Path, use.Syscall}, use.Tally)
		}
	}
	return t
}

func (r *Report) hostTable() table {
	t := table{id: "reasons", title: "Why the host's syscalls are allowed"}
	t.columns = []column{{"Process", false}, {"Syscall", false}, {"Allowed", false}, {"Why", false}}
	for _, process := range r.Host.Processes {
		for _, call := range process.Syscalls {
			t.rows = append(t.rows, []cell{words(process.Name), words(call.Name), words(string(call.Allowed)), words(strings.Join(call.Why, "; "))})
		}
	}
	return t
}

func (p page) table(t table) {
	p.put(`<section id="%s"><h2>%s <small>%d</small></h2>`, t.id, t.title, len(t.rows))
	if len(t.rows) == 0 {
		p.put("<p>None.</p></section>\n")
		return
	}
	p.put(`<input class="control" type="search" placeholder="Filter" aria-label="Filter %s">`, t.title)
	p.put(`<div class="scroll" tabindex="0" role="region" aria-label="%s"><table><thead><tr>`, t.title)
	for _, c := range t.columns {
		class := "text"
		if c.numeric {
			class = "number"
		}
		p.put(`<th scope="col" class="%s"><button type="button">%s</button></th>`, class, c.title)
	}
	p.put("</tr></thead><tbody>\n")
	for _, row := range t.rows {
		if t.id == "syscalls" {
			p.put(`<tr id="syscall-%s" tabindex="-1">`, row[0].text)
		} else {
			p.put("<tr>")
		}
		for i, c := range row {
			if t.columns[i].numeric {
				p.put(`<td data-value="%d">%s</td>`, c.value, c.text)
			} else {
				p.put("<td>%s</td>", c.text)
			}
		}
		p.put("</tr>\n")
	}
	p.put("</tbody></table></div></section>\n")
}
