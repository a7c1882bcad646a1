package trace

import (
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// AppendJSON adds the header's line, of the current format, to b.
func (h Header) AppendJSON(b []byte) []byte {
	h.Format, h.Version = Format, Version
	line, _ := json.Marshal(struct { // Only a year beyond 9999 fails.
		Header
		Kind Kind `json:"type"`
	}{h, "header"})
	return append(append(b, escape.JSON(line)...), '\n')
}

// AppendJSON adds the event's line to b. It has the fields of its kind alone.
func (e *Event) AppendJSON(b []byte) []byte {
	b = appendString(append(b, `{"type":`...), string(e.Kind))
	b = appendNumber(b, `,"time":`, int64(e.Time))
	if e.Kind == End {
		b = appendNumber(b, `,"events":`, e.Events)
		return append(appendOptional(b, `,"lost":`, e.Lost), "}\n"...)
	}
	b = appendNumber(b, `,"pid":`, int64(e.PID))
	b = appendNumber(b, `,"tid":`, int64(e.TID))
	b = appendString(append(b, `,"program":`...), e.Program)
	switch e.Kind {
	case Syscall, Blocked:
		b = e.appendCall(b)
	case Signal:
		b = appendOptional(b, `,"signal":`, e.Signal)
		b = appendOptional(b, `,"address":`, e.Address)
	case Fork:
		b = appendNumber(b, `,"parent":`, int64(e.Parent))
	case Exec:
		b = appendNumber(b, `,"parent":`, int64(e.Parent))
		b = appendList(b, `,"args":`, e.Args)
	case Exit:
		b = appendNumber(b, `,"status":`, int64(e.Status))
		b = appendOptional(b, `,"signal":`, e.Signal)
	}
	return append(b, "}\n"...)
}

func (e *Event) appendCall(b []byte) []byte {
	b = appendString(append(b, `,"syscall":`...), e.Syscall)
	b = appendOptional(b, `,"code":`, e.Code)
	b = appendList(b, `,"args":`, e.Args)
	if len(e.Paths) > 0 {
		b = appendList(b, `,"paths":`, e.Paths)
	}
	switch {
	case e.Unfinished:
		b = append(b, `,"result":null,"unfinished":true`...)
	case e.Errno != "":
		b = appendOptional(b, `,"errno":`, e.Errno)
	default:
		b = appendNumber(b, `,"result":`, e.Result)
		b = appendOptional(b, `,"result_text":`, e.ResultText)
	}
	b = appendNumber(b, `,"duration":`, int64(e.Duration))
	b = appendOptional(b, `,"mark":`, string(e.Mark))
	return appendOptional(b, `,"unsupported":`, string(e.Unsupported))
}

func appendNumber(b []byte, key string, n int64) []byte {
	return strconv.AppendInt(append(b, key...), n, 10)
}

func appendOptional(b []byte, key, text string) []byte {
	if text == "" {
		return b
	}
	return appendString(append(b, key...), text)
}

func appendList(b []byte, key string, list []string) []byte {
	b = append(append(b, key...), '[')
	for i, text := range list {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendString(b, text)
	}
	return append(b, ']')
}

// appendString escapes more than JSON needs, so that a trace is safe to cat.
func appendString(b []byte, text string) []byte {
	b = append(b, '"')
	plain := 0
	for i := 0; i < len(text); {
		if c := text[i]; c >= ' ' && c <= '~' && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		b = append(b, text[plain:i]...)
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case !strconv.IsPrint(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, unit)
			}
		default:
			b = utf8.AppendRune(b, r)
		}
		i += size
		plain = i
	}
	return append(append(b, text[plain:]...), '"')
}
