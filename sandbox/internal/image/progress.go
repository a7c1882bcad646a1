package image

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// A Size is in bytes.
type Size int64

func (s Size) String() string {
	value, units := float64(s), "kMGT"
	if s < 1000 {
		return fmt.Sprintf("%d B", int64(s))
	}
	for value /= 1000; value >= 999.95 && len(units) > 1; units = units[1:] {
		value /= 1000
	}
	return fmt.Sprintf("%.1f %cB", value, units[0])
}

// A meter counts what is read, unless count is nil, and ends with a context.
type meter struct {
	ctx   context.Context
	from  io.Reader
	count *atomic.Int64
}

func (m *meter) Read(p []byte) (int, error) {
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	n, err := m.from.Read(p)
	if m.count != nil {
		m.count.Add(int64(n))
	}
	return n, err
}

const redrawEvery = 100 * time.Millisecond

// A progress tells the user of one pull. It says nothing until there is work to do.
type progress struct {
	out      io.Writer
	terminal *os.File // out, or nil
	name     string

	// These are in compressed bytes.
	toDownload, downloaded, toUnpack, unpacked atomic.Int64

	mu       sync.Mutex
	activity string
	layers   int
	redraw   *time.Timer // nil unless there is a line to redraw
}

func newProgress(out io.Writer, name string) *progress {
	p := &progress{out: out, name: escape.Line(name)}
	if f, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(f.Fd())) {
		p.terminal = f
	} else if out == nil {
		p.out = io.Discard
	}
	return p
}

// begin takes the words that go before the image's name.
func (p *progress) begin(activity string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.activity = activity; p.terminal == nil {
		fmt.Fprintf(p.out, "redoubt: %s %s\n", activity, p.name)
		return
	} else if p.redraw == nil {
		p.redraw = time.AfterFunc(redrawEvery, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.draw()
		})
	}
	p.draw()
}

func (p *progress) start(r *recipe, pulled bool) {
	for _, l := range r.layers {
		p.toUnpack.Add(l.size)
	}
	if p.layers = len(r.layers); pulled {
		p.begin("pulling")
	} else {
		p.begin("unpacking")
	}
}

// draw shortens the words, not the figures, where the line would wrap.
func (p *progress) draw() {
	if p.redraw == nil {
		return
	}
	p.redraw.Reset(redrawEvery)
	figures := ""
	if total := p.toDownload.Load(); total > 0 {
		figures = fmt.Sprintf(", %v of %v", Size(p.downloaded.Load()), Size(total))
	}
	if total := p.toUnpack.Load(); total > 0 {
		figures += fmt.Sprintf(", %d%% unpacked", min(100, p.unpacked.Load()*100/total))
	}
	width, _, _ := term.GetSize(int(p.terminal.Fd()))
	if width <= 0 {
		width = 80
	}
	line := fmt.Sprintf("%.*s%s", max(0, width-1-len(figures)), "redoubt: "+p.activity+" "+p.name, figures)
	fmt.Fprintf(p.out, "\r%.*s\x1b[K", width-1, line)
}

// step tells of one layer.
func (p *progress) step(index int, what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal == nil {
		fmt.Fprintf(p.out, "redoubt: layer %d of %d %s\n", index+1, p.layers, what)
	}
}

func (p *progress) finish(r *recipe) {
	if p.close(); r.digest.Hex != "" {
		fmt.Fprintf(p.out, "redoubt: %s is ready, with the digest %v\n", p.name, r.digest)
	} else {
		fmt.Fprintf(p.out, "redoubt: %s is ready\n", p.name)
	}
}

// close leaves a terminal's line empty.
func (p *progress) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.redraw != nil {
		p.redraw.Stop()
		p.redraw = nil
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
