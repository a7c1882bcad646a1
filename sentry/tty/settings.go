package tty

import "golang.org/x/sys/unix"

// settings is Linux's struct termios2.
type settings struct {
	termios
	inputSpeed, outputSpeed uint32
}

// termios is the kernel's struct termios, which is shorter than libc's.
type termios struct {
	input, output, control, local uint32
	line                          uint8
	chars                         [19]uint8
}

// termio is the System V structure of TCGETA.
type termio struct {
	input, output, control, local uint16
	line                          uint8
	chars                         [8]uint8
	_                             uint8
}

// disabled is the value of a special character that is turned off.
const disabled = 0

func ctrl(letter byte) byte { return letter ^ 0x40 }

func defaultSettings() settings {
	return settings{inputSpeed: 38400, outputSpeed: 38400, termios: termios{
		input:   unix.ICRNL | unix.IXON,
		output:  unix.OPOST | unix.ONLCR,
		control: unix.B38400 | unix.CS8 | unix.CREAD,
		local:   unix.ISIG | unix.ICANON | unix.IEXTEN | unix.ECHO | unix.ECHOE | unix.ECHOK | unix.ECHOCTL | unix.ECHOKE,
		chars: [19]uint8{
			unix.VINTR: ctrl('C'), unix.VQUIT: ctrl('\\'), unix.VSUSP: ctrl('Z'), unix.VEOF: ctrl('D'),
			unix.VERASE: ctrl('?'), unix.VWERASE: ctrl('W'), unix.VKILL: ctrl('U'),
			unix.VSTART: ctrl('Q'), unix.VSTOP: ctrl('S'),
			unix.VREPRINT: ctrl('R'), unix.VDISCARD: ctrl('O'), unix.VLNEXT: ctrl('V'), unix.VMIN: 1,
		},
	}}
}

func (s *termios) in(bits uint32) bool    { return s.input&bits == bits }
func (s *termios) out(bits uint32) bool   { return s.output&bits == bits }
func (s *termios) doing(bits uint32) bool { return s.local&bits == bits }

// is reports whether c is the special character at that index.
func (s *termios) is(c byte, index int) bool { return c != disabled && s.chars[index] == c }

// canonical reports whether input is gathered into lines here.
func (s *termios) canonical() bool { return s.doing(unix.ICANON) && !s.doing(unix.EXTPROC) }

// standardFlow reports whether ^S and ^Q stop and start the output.
func (s *termios) standardFlow() bool {
	return s.in(unix.IXON) && s.is(ctrl('S'), unix.VSTOP) && s.is(ctrl('Q'), unix.VSTART)
}

// continues reports whether c is a later byte of a UTF-8 character.
func (s *termios) continues(c byte) bool { return s.in(unix.IUTF8) && c&0xc0 == 0x80 }

func (s *termios) termio() termio {
	return termio{
		input: uint16(s.input), output: uint16(s.output), control: uint16(s.control), local: uint16(s.local),
		line: s.line, chars: [8]uint8(s.chars[:]),
	}
}

func (s *termios) setTermio(old termio) {
	low := func(flags *uint32, bits uint16) { *flags = *flags&^0xffff | uint32(bits) }
	low(&s.input, old.input)
	low(&s.output, old.output)
	low(&s.control, old.control)
	low(&s.local, old.local)
	s.line = old.line
	copy(s.chars[:], old.chars[:])
}

// normalise does what a pty's driver does to new settings: it carries eight
// bits with no parity, and its speeds follow the control flags.
func (s *settings) normalise() {
	s.control = s.control&^(unix.CSIZE|unix.PARENB) | unix.CS8 | unix.CREAD
	s.outputSpeed = baud(s.control&unix.CBAUD, s.outputSpeed)
	if code := s.control >> unix.IBSHIFT & unix.CBAUD; code == unix.B0 {
		s.inputSpeed = s.outputSpeed
	} else {
		s.inputSpeed = baud(code, s.inputSpeed)
	}
}

// baud decodes one of unix.B*.
func baud(code, other uint32) uint32 {
	if code&unix.CBAUDEX == 0 {
		return [16]uint32{0, 50, 75, 110, 134, 150, 200, 300, 600, 1200, 1800, 2400, 4800, 9600, 19200, 38400}[code]
	}
	return [16]uint32{
		other, 57600, 115200, 230400, 460800, 500000, 576000, 921600,
		1000000, 1152000, 1500000, 2000000, 2500000, 3000000, 3500000, 4000000,
	}[code&^unix.CBAUDEX]
}
