package tty

import (
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// lineLimit is the most input that is held ready, and so the longest line
	// before its newline.
	lineLimit = 4095

	// bufferLimit is how far either end can write ahead of its reader.
	bufferLimit = 16 << 10
)

// A discipline turns keystrokes into input and signals, and prepares output.
type discipline struct {
	settings settings
	signal   func(unix.Signal)

	backlog  []byte // written by the master, and waiting for room in input
	scanned  int    // how much of backlog has had its say in flow control
	received bool   // some of backlog was processed

	input    []byte
	lineEnds []int // where in input each whole line ends. A last byte of 0 is an end of file.
	literal  bool  // the next byte was quoted by VLNEXT
	erasing  bool  // ECHOPRT has printed its opening backslash

	output     []byte
	heldEcho   []byte // waits while output is stopped
	column     int
	lineColumn int  // where the echo of the unfinished line began
	stopped    bool // by VSTOP, or because suspended
	suspended  bool // by tcflow, which no key undoes

	packets bool // the master is in TIOCPKT mode
	status  byte // unix.TIOCPKT_* that it has not read yet
}

// lineStart is where the unfinished line begins in input.
func (d *discipline) lineStart() int {
	if len(d.lineEnds) == 0 {
		return 0
	}
	return d.lineEnds[len(d.lineEnds)-1]
}

// readable is how much of input a read could consume.
func (d *discipline) readable() int {
	if d.settings.canonical() {
		return d.lineStart()
	}
	return len(d.input)
}

// unread answers FIONREAD, which does not count ends of file.
func (d *discipline) unread() int {
	n := d.readable()
	for _, end := range d.lineEnds {
		if d.input[end-1] == disabled {
			n--
		}
	}
	return n
}

// read takes what is readable: in canonical mode, at most a line.
func (d *discipline) read(dst []byte) int {
	if !d.settings.canonical() {
		n := copy(dst, d.input)
		d.input = slices.Delete(d.input, 0, n)
		return n
	}
	end := d.lineEnds[0]
	line := d.input[:end]
	if line[end-1] == disabled {
		line = line[:end-1]
	}
	n := copy(dst, line)
	consumed := n
	if n == len(line) {
		consumed, d.lineEnds = end, d.lineEnds[1:]
	}
	d.input = slices.Delete(d.input, 0, consumed)
	for i := range d.lineEnds {
		d.lineEnds[i] -= consumed
	}
	return n
}

// drainBacklog processes keystrokes while there is room for them.
func (d *discipline) drainBacklog() {
	done := 0
	for _, c := range d.backlog {
		if len(d.input) >= lineLimit {
			if !d.settings.canonical() || len(d.lineEnds) > 0 {
				break
			}
			// An overlong line loses its tail, but can still be edited and ended.
			d.input = d.input[:lineLimit]
		}
		d.receive(c, done < d.scanned)
		done++
	}
	d.received = done > 0
	d.backlog = slices.Delete(d.backlog, 0, done)
	// VSTART must get through to a program that cannot read until it has written.
	for _, c := range d.backlog[max(d.scanned-done, 0):] {
		d.controlsFlow(c, false)
	}
	d.scanned = len(d.backlog)
}

// controlsFlow reports whether c is VSTART or VSTOP, and obeys it unless that
// has been done.
func (d *discipline) controlsFlow(c byte, obeyed bool) bool {
	s := &d.settings
	if !s.in(unix.IXON) || !s.is(c, unix.VSTART) && !s.is(c, unix.VSTOP) {
		return false
	}
	if !obeyed {
		d.setStopped(!s.is(c, unix.VSTART))
	}
	return true
}

// receive processes one keystroke.
func (d *discipline) receive(c byte, flowObeyed bool) {
	s := &d.settings
	if s.in(unix.ISTRIP) {
		c &= 0x7f
	}
	if s.in(unix.IUCLC) && s.doing(unix.IEXTEN) && 'A' <= c && c <= 'Z' {
		c += 'a' - 'A'
	}
	literal := d.literal
	d.literal = false
	if s.doing(unix.EXTPROC) {
		d.input = append(d.input, c)
		return
	}
	if !literal && (d.controlsFlow(c, flowObeyed) || d.raisesSignal(c)) {
		return
	}
	if s.in(unix.IXON | unix.IXANY) {
		d.setStopped(false)
	}
	typed := c
	if !literal {
		switch {
		case c == '\r' && s.in(unix.IGNCR):
			return
		case c == '\r' && s.in(unix.ICRNL):
			c = '\n'
		case c == '\n' && s.in(unix.INLCR):
			c = '\r'
		}
		if s.canonical() && d.editsLine(c) {
			return
		}
	}
	if s.doing(unix.ECHO) {
		d.endErasing()
		if c == '\n' && typed == '\r' {
			d.echo('\n')
		} else {
			d.echoTyped(c)
		}
	}
	d.store(c)
}

func (d *discipline) store(c byte) {
	if c == 0xff && d.settings.in(unix.PARMRK) {
		d.input = append(d.input, c)
	}
	d.input = append(d.input, c)
}

// raisesSignal acts on VINTR, VQUIT and VSUSP, and reports whether c is one.
func (d *discipline) raisesSignal(c byte) bool {
	s := &d.settings
	switch {
	case !s.doing(unix.ISIG):
		return false
	case s.is(c, unix.VINTR):
		d.signal(unix.SIGINT)
	case s.is(c, unix.VQUIT):
		d.signal(unix.SIGQUIT)
	case s.is(c, unix.VSUSP):
		d.signal(unix.SIGTSTP)
	default:
		return false
	}
	if !s.doing(unix.NOFLSH) {
		d.heldEcho = nil
		d.flushOutput()
		d.flushProcessed()
	}
	if s.in(unix.IXON) {
		d.setStopped(false)
	}
	if s.doing(unix.ECHO) {
		d.echoVisibly(c)
	}
	return true
}

func (d *discipline) flushProcessed() {
	d.input, d.lineEnds, d.literal, d.erasing = d.input[:0], nil, false, false
	d.report(unix.TIOCPKT_FLUSHREAD, 0)
}

func (d *discipline) flushBacklog() { d.backlog, d.scanned = nil, 0 }

func (d *discipline) flushInput() {
	d.flushBacklog()
	d.flushProcessed()
}

// configure takes new settings. Input that is waiting stays: it becomes raw
// bytes, or one line.
func (d *discipline) configure(next settings) {
	next.normalise()
	old := d.settings
	d.settings = next
	if old.canonical() != next.canonical() {
		d.lineEnds, d.literal, d.erasing = nil, false, false
		if next.canonical() && len(d.input) > 0 {
			d.lineEnds = []int{len(d.input)}
		}
	}
	if old.in(unix.IXON) && !next.in(unix.IXON) {
		d.setStopped(false)
	}
	switch was, is := old.standardFlow(), next.standardFlow(); {
	case is && !was:
		d.report(unix.TIOCPKT_DOSTOP, unix.TIOCPKT_NOSTOP)
	case was && !is:
		d.report(unix.TIOCPKT_NOSTOP, unix.TIOCPKT_DOSTOP)
	}
	if old.doing(unix.EXTPROC) || next.doing(unix.EXTPROC) {
		d.report(unix.TIOCPKT_IOCTL, 0)
	}
}

// report tells a master in packet mode of an event, which cancels its opposite.
func (d *discipline) report(event, opposite byte) {
	if d.packets {
		d.status = d.status&^opposite | event
	}
}
