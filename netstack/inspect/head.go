package inspect

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strings"
)

// maxHead bounds the first line and the fields of a message, and a chunk's line or the trailers.
const maxHead = 64 << 10

// maxFields bounds the memory that a head of tiny fields would take.
const maxFields = 512

// A head is what precedes the body of an HTTP/1 message.
type head struct {
	line   string
	fields fields
}

// fields keep their order and their spelling.
type fields []field

type field struct{ name, value string }

// readLine returns a line without its end, and takes its length from room. It
// returns io.EOF only if there is nothing at all.
func readLine(from *bufio.Reader, room *int) (string, error) {
	var line []byte
	for {
		part, err := from.ReadSlice('\n')
		if *room -= len(part); *room < 0 {
			return "", ErrMalformed
		}
		if line = append(line, part...); err == nil {
			break
		} else if err == io.EOF && len(line) > 0 {
			return "", io.ErrUnexpectedEOF
		} else if err != bufio.ErrBufferFull {
			return "", err
		}
	}
	line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
	if slices.ContainsFunc(line, func(c byte) bool { return isControl(c) && c != '\t' }) {
		return "", ErrMalformed
	}
	return string(line), nil
}

func isControl(c byte) bool { return c < ' ' || c == 0x7f }

func isToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// unexpected is for an error in the middle of a message.
func unexpected(err error) error {
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}

func readHead(from *bufio.Reader) (h head, err error) {
	room := maxHead
	if h.line, err = readLine(from, &room); err == nil && h.line == "" {
		err = ErrMalformed
	} else if err == nil {
		h.fields, err = readFields(from, &room)
	}
	return h, err
}

// readFields refuses folded lines, and a space before the colon.
func readFields(from *bufio.Reader, room *int) (all fields, err error) {
	for {
		line, err := readLine(from, room)
		if err != nil || line == "" {
			return all, unexpected(err)
		}
		name, value, found := strings.Cut(line, ":")
		if !found || !isToken(name) || len(all) == maxFields {
			return nil, ErrMalformed
		}
		all = append(all, field{name, strings.Trim(value, " \t")})
	}
}

func (h head) bytes() []byte { return h.fields.appendTo([]byte(h.line + "\r\n")) }

func (fs fields) appendTo(text []byte) []byte {
	for _, f := range fs {
		text = append(append(append(append(text, f.name...), ": "...), f.value...), "\r\n"...)
	}
	return append(text, "\r\n"...)
}

func (f field) is(name string) bool { return strings.EqualFold(f.name, name) }

func (fs fields) values(name string) (values []string) {
	for _, f := range fs {
		if f.is(name) {
			values = append(values, f.value)
		}
	}
	return values
}

// get joins the values of a field that is repeated, in lower case.
func (fs fields) get(name string) string { return strings.ToLower(strings.Join(fs.values(name), ",")) }

func (fs *fields) remove(names ...string) {
	*fs = slices.DeleteFunc(*fs, func(f field) bool { return slices.ContainsFunc(names, f.is) })
}

func (fs *fields) set(name, value string) {
	fs.remove(name)
	*fs = append(*fs, field{name, value})
}
