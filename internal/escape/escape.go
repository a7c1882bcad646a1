// Package escape makes a guest's text safe to show: nothing in the result can move
// a terminal's cursor, reorder a line or hide from the reader. It is not an API.
package escape

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// unsafe reports the control characters, the format characters (which include the
// bidirectional and the invisible ones), and the separators of lines and paragraphs.
func unsafe(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Line writes unsafe characters, and bytes that are not UTF-8, as \n, \x1b or \u202e.
// A backslash is left alone, so the result is for reading and cannot be undone.
func Line(s string) string { return replace(s, "") }

// Text is Line, but keeps newlines and tabs.
func Text(s string) string { return replace(s, "\n\t") }

func replace(s, kept string) string {
	var out []byte
	done := 0
	for at := 0; at < len(s); {
		r, size := utf8.DecodeRuneInString(s[at:])
		invalid := r == utf8.RuneError && size == 1
		if invalid || unsafe(r) && !strings.ContainsRune(kept, r) {
			out, done = append(out, s[done:at]...), at+size
			switch short := strings.IndexRune("\n\t\r", r); {
			case short >= 0:
				out = append(out, '\\', "ntr"[short])
			case size == 1:
				out = fmt.Appendf(out, `\x%02x`, s[at])
			case r <= 0xffff:
				out = fmt.Appendf(out, `\u%04x`, r)
			default:
				out = fmt.Appendf(out, `\U%08x`, r)
			}
		}
		at += size
	}
	if done == 0 {
		return s
	}
	return string(append(out, s[done:]...))
}

// JSON escapes the unsafe characters that encoding/json leaves in what it has encoded.
// The result decodes to the same values.
func JSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r < ' ' || !unsafe(r) { // The former can only be white space between values.
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// Word quotes s as one word of a shell's command line, for advice that may be pasted.
func Word(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:=@+,", r)
	}
	switch {
	case s != "" && !strings.ContainsFunc(s, special):
		return s
	case Line(s) == s:
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	// A shell that lacks this form must still see no quote in it.
	return "$'" + Line(strings.NewReplacer(`\`, `\\`, "'", `\x27`).Replace(s)) + "'"
}
