package tty

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// editsLine acts on the special characters of canonical mode, and reports
// whether c is one.
func (d *discipline) editsLine(c byte) bool {
	s := &d.settings
	extended, echo := s.doing(unix.IEXTEN), s.doing(unix.ECHO)
	switch {
	case s.is(c, unix.VERASE):
		d.eraseCharacter(c)
	case s.is(c, unix.VWERASE) && extended:
		d.eraseWord()
	case s.is(c, unix.VKILL):
		d.eraseLine(c)
	case s.is(c, unix.VLNEXT) && extended:
		d.literal = true
		if echo {
			d.endErasing()
			if s.doing(unix.ECHOCTL) {
				d.echo('^', '\b')
			}
		}
	case s.is(c, unix.VREPRINT) && extended && echo:
		d.endErasing()
		d.echoVisibly(c)
		d.echo('\n')
		for _, typed := range d.line() {
			d.echoVisibly(typed)
		}
	case c == '\n':
		if echo || s.doing(unix.ECHONL) {
			d.echo('\n')
		}
		d.endLine(c)
	case s.is(c, unix.VEOF):
		d.endLine(disabled)
	case s.is(c, unix.VEOL), s.is(c, unix.VEOL2) && extended:
		if echo {
			d.echoTyped(c)
		}
		d.endLine(c)
	default:
		return false
	}
	return true
}

// line is the unfinished line.
func (d *discipline) line() []byte { return d.input[d.lineStart():] }

func (d *discipline) endLine(c byte) {
	d.store(c)
	d.lineEnds = append(d.lineEnds, len(d.input))
}

// lastCharacter returns the bytes of the unfinished line's last character, if
// it has a whole one.
func (d *discipline) lastCharacter() []byte {
	line := d.line()
	for i := len(line) - 1; i >= 0; i-- {
		if !d.settings.continues(line[i]) {
			return line[i:]
		}
	}
	return nil
}

func (d *discipline) eraseCharacter(key byte) {
	last := d.lastCharacter()
	if s := &d.settings; last != nil && s.doing(unix.ECHO) && !s.doing(unix.ECHOE) && !s.doing(unix.ECHOPRT) {
		d.input = d.input[:len(d.input)-len(last)]
		d.echoVisibly(key)
	} else if last != nil {
		d.rubOut(last)
	}
}

func (d *discipline) eraseWord() {
	inWord := false
	for last := d.lastCharacter(); last != nil; last = d.lastCharacter() {
		if isWord(last[0]) {
			inWord = true
		} else if inWord {
			return
		}
		d.rubOut(last)
	}
}

// isWord takes the upper half for Latin-1, as Linux does, which makes the first
// byte of almost any UTF-8 character a letter.
func isWord(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' || c >= 0xc0 && c != 0xd7 && c != 0xf7
}

func (d *discipline) eraseLine(key byte) {
	s := &d.settings
	if s.doing(unix.ECHO | unix.ECHOE | unix.ECHOK | unix.ECHOKE) {
		for last := d.lastCharacter(); last != nil; last = d.lastCharacter() {
			d.rubOut(last)
		}
		return
	}
	if len(d.line()) > 0 && s.doing(unix.ECHO) {
		d.endErasing()
		d.echoVisibly(key)
		if s.doing(unix.ECHOK) {
			d.echo('\n')
		}
	}
	d.input = d.input[:d.lineStart()]
}

// rubOut removes the last character from the line and from the screen.
func (d *discipline) rubOut(last []byte) {
	s := &d.settings
	d.input = d.input[:len(d.input)-len(last)]
	switch {
	case !s.doing(unix.ECHO):
	case s.doing(unix.ECHOPRT):
		if !d.erasing {
			d.echo('\\')
			d.erasing = true
		}
		d.echoVisibly(last[0])
		d.echo(last[1:]...)
		if len(d.line()) == 0 {
			d.endErasing()
		}
	case last[0] == '\t':
		for range tabWidth - d.echoedColumn()%tabWidth {
			d.echo('\b')
		}
	default:
		for range d.echoWidth(last[0]) {
			d.echo('\b', ' ', '\b')
		}
	}
}

// echoedColumn is where the echo of the unfinished line ends, but for whole tabs.
func (d *discipline) echoedColumn() int {
	line, column := d.line(), d.lineColumn
	if tab := bytes.LastIndexByte(line, '\t'); tab >= 0 {
		line, column = line[tab+1:], 0
	}
	for _, c := range line {
		column += d.echoWidth(c)
	}
	return column
}

func (d *discipline) echoWidth(c byte) int {
	switch {
	case isControl(c) && d.settings.doing(unix.ECHOCTL):
		return 2
	case isControl(c), d.settings.continues(c):
		return 0
	}
	return 1
}

func (d *discipline) endErasing() {
	if d.erasing {
		d.echo('/')
		d.erasing = false
	}
}
