package tty

import "golang.org/x/sys/unix"

const tabWidth = 8

func isControl(c byte) bool { return c < ' ' || c == 0x7f }

func (d *discipline) canWrite() bool { return !d.stopped && len(d.output) < bufferLimit }

// write adds as much of src to the output as there is room for.
func (d *discipline) write(src []byte) int {
	if !d.canWrite() {
		return 0
	}
	if !d.settings.out(unix.OPOST) {
		src = src[:min(len(src), bufferLimit-len(d.output))]
		d.output = append(d.output, src...)
		return len(src)
	}
	for i, c := range src {
		if len(d.output) >= bufferLimit {
			return i
		}
		d.output = d.render(d.output, c)
	}
	return len(src)
}

// render appends what OPOST makes of c, and follows the cursor.
func (d *discipline) render(to []byte, c byte) []byte {
	s := &d.settings
	switch {
	case c == '\n':
		if s.out(unix.ONLCR) {
			to = append(to, '\r')
		}
		if s.out(unix.ONLCR) || s.out(unix.ONLRET) {
			d.column = 0
		}
		d.lineColumn = d.column
	case c == '\r':
		if s.out(unix.ONOCR) && d.column == 0 {
			return to
		}
		if s.out(unix.OCRNL) {
			c = '\n'
		}
		if c == '\r' || s.out(unix.ONLRET) {
			d.column, d.lineColumn = 0, 0
		}
	case c == '\t':
		width := tabWidth - d.column%tabWidth
		d.column += width
		if s.out(unix.XTABS) {
			return append(to, "        "[:width]...)
		}
	case c == '\b':
		d.column = max(d.column-1, 0)
	case isControl(c), s.continues(c):
	default:
		d.column++
		if s.out(unix.OLCUC) && 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
	}
	return append(to, c)
}

// echo never waits. It may go a little beyond the limit, and after that is lost.
func (d *discipline) echo(text ...byte) {
	if len(d.output)+len(d.heldEcho) >= bufferLimit+lineLimit {
		return
	}
	to := &d.output
	if d.stopped {
		to = &d.heldEcho
	}
	for _, c := range text {
		if d.settings.out(unix.OPOST) {
			*to = d.render(*to, c)
		} else {
			*to = append(*to, c)
		}
	}
}

// echoVisibly shows a control character as ^X, if ECHOCTL says so.
func (d *discipline) echoVisibly(c byte) {
	if isControl(c) && c != '\t' && d.settings.doing(unix.ECHOCTL) {
		d.echo('^', ctrl(c))
	} else {
		d.echo(c)
	}
}

// echoTyped echoes a character that is about to join the input.
func (d *discipline) echoTyped(c byte) {
	if len(d.line()) == 0 {
		d.lineColumn = d.column
	}
	d.echoVisibly(c)
}

func (d *discipline) setStopped(stop bool) {
	if stop == d.stopped || d.suspended {
		return
	}
	if d.stopped = stop; stop {
		d.report(unix.TIOCPKT_STOP, unix.TIOCPKT_START)
		return
	}
	d.output, d.heldEcho = append(d.output, d.heldEcho...), nil
	d.report(unix.TIOCPKT_START, unix.TIOCPKT_STOP)
}

// suspend is tcflow's TCOOFF and TCOON.
func (d *discipline) suspend(on bool) {
	if on != d.suspended {
		d.suspended = false
		d.setStopped(on)
		d.suspended = on
	}
}

// flushOutput spares what, on Linux, has reached the master's own input queue.
func (d *discipline) flushOutput() {
	d.output = d.output[:min(len(d.output), lineLimit)]
	d.report(unix.TIOCPKT_FLUSHWRITE, 0)
}
