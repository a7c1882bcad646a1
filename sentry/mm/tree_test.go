package mm

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	modelPages           = 64
	arenaStart, arenaEnd = 4, 56
)

// A model is the obvious address space: a mapping, or none, for each page.
type model [modelPages]*Mapping

func pageAddr(page int) Addr { return Addr(page) * platform.PageSize }

func pageRange(start, end int) Range { return Range{Start: pageAddr(start), End: pageAddr(end)} }

func (pages *model) set(start, end int, like *Mapping) {
	for i := start; i < end; i++ {
		pages[i] = nil
		if like != nil {
			page := *like
			page.Range = pageRange(i, i+1)
			if page.object != nil {
				page.Offset += uint64(pageAddr(i - start))
			}
			pages[i] = &page
		}
	}
}

// runs joins the pages from start to end into the fewest mappings.
func (pages *model) runs(start, end int) (runs []Mapping) {
	var previous *Mapping
	for _, page := range pages[start:end] {
		switch {
		case page == nil:
		case previous != nil && previous.Prot == page.Prot && previous.Flags == page.Flags && previous.object == page.object &&
			(page.object == nil || previous.Offset+platform.PageSize == page.Offset):
			runs[len(runs)-1].End = page.End
		default:
			runs = append(runs, *page)
		}
		previous = page
	}
	return runs
}

func (pages *model) highestFree(count int) (int, bool) {
	for start := arenaEnd - count; start >= arenaStart; start-- {
		if len(pages.runs(start, start+count)) == 0 {
			return start, true
		}
	}
	return 0, false
}

func (pages *model) check(t *rapid.T, tr *tree) {
	if got, want := tr.overlapping(pageRange(0, modelPages)), pages.runs(0, modelPages); !slices.Equal(got, want) {
		t.Fatalf("the tree holds\n%v, want\n%v", got, want)
	}
	var usage Usage
	for _, page := range pages {
		if page != nil {
			usage.add(*page, +1)
		}
	}
	if tr.usage != usage {
		t.Fatalf("usage is %+v, want %+v", tr.usage, usage)
	}
}

func drawPages(t *rapid.T) (start, end int) {
	start = rapid.IntRange(0, modelPages-1).Draw(t, "start")
	return start, min(modelPages, start+rapid.IntRange(1, 12).Draw(t, "pages"))
}

// drawMapping draws from few choices, so that neighbours often merge.
func drawMapping(t *rapid.T, objects []vfs.InodeState, start, end int) Mapping {
	m := Mapping{
		Range: pageRange(start, end),
		Prot:  rapid.SampledFrom([]platform.Prot{platform.ProtRead, ProtAll}).Draw(t, "prot"),
		Flags: rapid.SampledFrom([]Flags{0, 0, Locked, Stack}).Draw(t, "flags"),
	}
	if i := rapid.IntRange(-1, len(objects)-1).Draw(t, "object"); i >= 0 {
		m.object = &objects[i]
		m.Offset = uint64(pageAddr(start + rapid.IntRange(0, 1).Draw(t, "skew")))
	}
	return m
}

// A failure prints its seed; -rapid.seed runs that case again.
func TestTreeAgreesWithAPageTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		objects := make([]vfs.InodeState, 2)
		var pages, forkedPages model
		tr, forked := newTree(pageRange(arenaStart, arenaEnd), new(Budget)), newTree(pageRange(arenaStart, arenaEnd), new(Budget))
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				start, end := drawPages(t)
				m := drawMapping(t, objects, start, end)
				tr.put(m)
				pages.set(start, end, &m)
			},
			"remove": func(t *rapid.T) {
				start, end := drawPages(t)
				tr.remove(pageRange(start, end))
				pages.set(start, end, nil)
			},
			"allocate": func(t *rapid.T) {
				count := rapid.IntRange(1, 8).Draw(t, "pages")
				start, fits := pages.highestFree(count)
				if got, ok := tr.findFree(uint64(pageAddr(count))); ok != fits || got != pageAddr(start) {
					t.Fatalf("findFree = %v, %v; want %v, %v", got, ok, pageAddr(start), fits)
				}
				if fits && rapid.Bool().Draw(t, "used") {
					m := drawMapping(t, objects, start, start+count)
					tr.put(m)
					pages.set(start, start+count, &m)
				}
			},
			"look": func(t *rapid.T) {
				start, end := drawPages(t)
				want, full := pages.runs(start, end), !slices.Contains(pages[start:end], nil)
				if got, covered := tr.within(pageRange(start, end)); !slices.Equal(got, want) || covered != full {
					t.Fatalf("within = %v, %v; want %v, %v", got, covered, want, full)
				}
				if free := tr.isFree(pageRange(start, end)); free != (len(want) == 0) {
					t.Fatalf("isFree = %v, with %v there", free, want)
				}
				if _, ok := tr.at(pageAddr(start) + 1); ok != (pages[start] != nil) {
					t.Fatalf("at = %v, with %v there", ok, pages[start])
				}
			},
			"fork": func(t *rapid.T) {
				forked, forkedPages = tr.clone(), pages
				if rapid.Bool().Draw(t, "follow the child") {
					tr, forked = forked, tr
				}
			},
			"": func(t *rapid.T) {
				pages.check(t, &tr)
				forkedPages.check(t, &forked)
			},
		})
	})
}
