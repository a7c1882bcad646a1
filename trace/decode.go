package trace

import (
	"encoding/json"
	"errors"
	"strings"
	"time"
	"unicode/utf8"
)

// decode sets the event from a line. It reuses the room of its lists.
func (e *Event) decode(line []byte) error {
	if !e.decodePlain(line) {
		*e = Event{}
		if err := json.Unmarshal(line, e); err != nil {
			return err
		}
	}
	if e.Kind == "" {
		return errors.New(`it has no "type"`)
	}
	return nil
}

// decodePlain is several times faster than package json, but takes only what
// AppendJSON commonly writes.
func (e *Event) decodePlain(line []byte) bool {
	*e = Event{Args: e.Args[:0], Paths: e.Paths[:0]}
	s := scanner{rest: string(line), bad: !utf8.Valid(line)}
	for s.expect("{"); !s.bad; s.expect(",") {
		key := s.text()
		s.expect(":")
		e.decodeField(&s, key)
		if s.rest == "}" {
			break
		}
	}
	return !s.bad
}

func (e *Event) decodeField(s *scanner, key string) {
	switch key {
	case "type":
		e.Kind = Kind(s.text())
	case "time":
		e.Time = time.Duration(s.number())
	case "pid":
		e.PID = s.pid()
	case "tid":
		e.TID = s.pid()
	case "program":
		e.Program = s.text()
	case "syscall":
		e.Syscall = s.text()
	case "code":
		e.Code = s.text()
	case "args":
		e.Args = s.list(e.Args[:0])
	case "paths":
		e.Paths = s.list(e.Paths[:0])
	case "result":
		if !s.skip("null") {
			e.Result = s.number()
		}
	case "result_text":
		e.ResultText = s.text()
	case "errno":
		e.Errno = s.text()
	case "unfinished":
		s.expect("true")
		e.Unfinished = true
	case "duration":
		e.Duration = time.Duration(s.number())
	case "mark":
		e.Mark = Mark(s.text())
	case "unsupported":
		e.Unsupported = Gap(s.text())
	case "signal":
		e.Signal = s.text()
	case "parent":
		e.Parent = s.pid()
	case "status":
		e.Status = int(s.number())
	default:
		s.bad = true
	}
}

// A scanner reads JSON that has no spaces. Once it is bad, its values mean nothing.
type scanner struct {
	rest string
	bad  bool
}

func (s *scanner) skip(token string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, token)
	return found
}

func (s *scanner) expect(token string) {
	if !s.skip(token) {
		s.bad = true
	}
}

func (s *scanner) number() (n int64) {
	const safeDigits = 18
	negative, i := s.skip("-"), 0
	for ; i < len(s.rest) && s.rest[i]-'0' < 10; i++ {
		n = n*10 + int64(s.rest[i]-'0')
	}
	s.bad = s.bad || i == 0 || i > safeDigits || i > 1 && s.rest[0] == '0'
	if s.rest = s.rest[i:]; negative {
		return -n
	}
	return n
}

func (s *scanner) pid() PID {
	n := s.number()
	s.bad = s.bad || int64(PID(n)) != n
	return PID(n)
}

func (s *scanner) text() string {
	s.expect(`"`)
	escapes := 0
	for i, rest := 0, s.rest; i < len(rest) && rest[i] >= ' '; i++ {
		if rest[i] == '"' {
			s.rest = rest[i+1:]
			return unescape(rest[:i], escapes)
		} else if rest[i] == '\\' {
			if i++; i == len(rest) || rest[i] != '"' && rest[i] != '\\' {
				break
			}
			escapes++
		}
	}
	s.bad = true
	return ""
}

func unescape(text string, escapes int) string {
	if escapes == 0 {
		return text
	}
	var plain strings.Builder
	plain.Grow(len(text) - escapes)
	for range escapes {
		at := strings.IndexByte(text, '\\')
		plain.WriteString(text[:at])
		plain.WriteByte(text[at+1])
		text = text[at+2:]
	}
	plain.WriteString(text)
	return plain.String()
}

func (s *scanner) list(list []string) []string {
	if s.expect("["); s.skip("]") {
		return list
	}
	for !s.bad {
		if list = append(list, s.text()); s.skip("]") {
			break
		}
		s.expect(",")
	}
	return list
}
