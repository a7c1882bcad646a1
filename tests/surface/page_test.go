package surface

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// hostile closes each context that a page could have it in.
const hostile = `"'><img src=x onerror=alert(1)><svg onload=alert(2)>&amp;<!--`

func TestThePageWorksInABrowser(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := `cp /bin/true "$0"; "./$0" "</script></title></style>"; ls -l "/proc/$0" /usr/bin >/dev/null; true`
	succeed(t, redoubt(t, dir, "surface", "--format=html", "-o", "page.html", "--", "sh", "-c", script, hostile))
	b, url := startBrowser(t), "file://"+dir+"/page.html"
	b.resize(1280, 900)
	b.open(url)
	texts := func(selector string) []string {
		return evaluate[[]string](b, "[...document.querySelectorAll(`"+selector+"`)].filter(e => e.checkVisibility()).map(e => e.textContent)")
	}

	for _, selector := range []string{"#programs td", "#paths td", "#timeline .lane"} {
		same(t, "the guest's text is in "+selector, strings.Contains(strings.Join(texts(selector), ""), hostile), true)
	}
	same(t, "elements that could act", evaluate[int](b, `document.querySelectorAll("img, svg, script, [onerror], [onload]").length`), 1)
	same(t, "processes", len(texts("#timeline .lane:not(.axis)")), 4)
	same(t, "the host's processes", evaluate[int](b, `document.querySelectorAll("#host h3").length`), 4)

	listed := strings.Count(succeed(t, redoubt(t, dir, "syscalls")), "\n") - 1
	same(t, "syscalls on the map", len(texts("#map .groups li")), listed)
	b.tabTo("#only-used")
	b.press(space)
	names := slices.Sorted(slices.Values(texts("#syscalls td:first-child")))
	same(t, "the used ones", slices.Sorted(slices.Values(texts("#map .groups li"))), names)
	b.tabTo(`[href="#syscall-execve"]`)
	b.press(enter)
	harness.Await(t, "the map's link to lead to its row", func() bool { return slices.Equal(texts(":target td:first-child"), []string{"execve"}) })

	b.tabTo("#syscalls input")
	b.do("Input.insertText", object{"text": "EXEC"})
	same(t, "filtered rows", texts("#syscalls td:first-child"), []string{"execve"})
	for range 4 {
		b.press(key{"Backspace", "", 8})
	}
	b.tabTo("#syscalls th button")
	b.press(enter)
	same(t, "rows by name", texts("#syscalls td:first-child"), names)
	// Times have several units, so their text is in another order than their values.
	b.tabTo("#syscalls th:nth-child(5) button")
	for _, order := range []string{"descending", "ascending"} {
		b.press(enter)
		times := evaluate[[]int](b, `[...document.querySelectorAll("#syscalls td:nth-child(5)")].map(cell => +cell.dataset.value)`)
		if order == "descending" {
			slices.Reverse(times)
		}
		same(t, "rows by time, "+order, slices.IsSorted(times) && len(times) == len(names), true)
		same(t, "the marked heading", texts("#syscalls [aria-sort="+order+"]"), []string{"Time"})
	}

	b.resize(320, 640)
	same(t, "the width of the page on a narrow screen", evaluate[int](b, "document.documentElement.scrollWidth"), 320)

	var requests []string
	for _, event := range b.events["Network.requestWillBeSent"] {
		var sent struct{ Request struct{ URL string } }
		_ = json.Unmarshal(event, &sent)
		requests = append(requests, sent.Request.URL)
	}
	same(t, "requests", requests, []string{url})
	for _, name := range []string{"Log.entryAdded", "Runtime.exceptionThrown", "Page.javascriptDialogOpening"} {
		same(t, name, fmt.Sprintf("%s", b.events[name]), "[]")
	}
}
