package minimize

import (
	"fmt"
	"io"
	"strings"
	"sync"
)

// A Progress shows how far a search is: as a bar, or as a line for each phase.
type Progress struct {
	Out io.Writer
	// Columns is the width of a terminal, or 0 if Out is none.
	Columns int

	mu          sync.Mutex
	phase       string
	done, total int
}

func (p *Progress) begin(phase string) {
	p.change(func() { p.phase, p.done, p.total = phase, 0, 0 })
	if p.Columns == 0 {
		fmt.Fprintln(p.Out, "redoubt:", phase)
	}
}

// expect adds to the phase's trials. Their number grows while a combination is repaired.
func (p *Progress) expect(trials int) { p.change(func() { p.total += trials }) }
func (p *Progress) advance()          { p.change(func() { p.done++ }) }

func (p *Progress) change(do func()) {
	const width = 30
	p.mu.Lock()
	defer p.mu.Unlock()
	if do(); p.Columns == 0 {
		return
	}
	full := width * p.done / max(p.total, 1)
	line := fmt.Sprintf("[%-*s] %d/%d %s", width, strings.Repeat("#", full), p.done, p.total, p.phase)
	// A line that wraps cannot be drawn again.
	fmt.Fprintf(p.Out, "\r%.*s\x1b[K", p.Columns-1, line)
}

func (p *Progress) clear() {
	if p.Columns > 0 {
		fmt.Fprint(p.Out, "\r\x1b[K")
	}
}
