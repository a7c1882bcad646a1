package inspect

import (
	"bufio"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A length is the size of a body, or one of the constants.
type length int64

const (
	chunked  length = -1
	unstated length = -2 // A request then has no body, and a response's lasts until the end.
)

// bodyLength refuses every way of giving two lengths.
func (fs fields) bodyLength() (length, error) {
	sizes, codings := fs.values("Content-Length"), fs.values("Transfer-Encoding")
	switch {
	case len(sizes)+len(codings) == 0:
		return unstated, nil
	case len(sizes)+len(codings) > 1:
	case len(codings) == 1 && len(codings[0]) == len("chunked") && strings.EqualFold(codings[0], "chunked"):
		return chunked, nil
	case len(sizes) == 1:
		if size, err := strconv.ParseUint(sizes[0], 10, 63); err == nil {
			return length(size), nil
		}
	}
	return 0, ErrMalformed
}

// A body reads the content of one message.
type body struct {
	from   *bufio.Reader
	length length

	left     int64 // of the body, or of its current chunk
	inChunks bool  // a chunk has been read, so its line end comes next
	ended    bool
	trailers fields
}

func newBody(from *bufio.Reader, l length) *body {
	return &body{from: from, length: l, left: max(int64(l), 0)}
}

func (b *body) Read(into []byte) (int, error) {
	if b.length == unstated {
		return b.from.Read(into)
	}
	if b.left == 0 && b.length == chunked && !b.ended {
		if err := b.nextChunk(); err != nil {
			return 0, unexpected(err)
		}
	}
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.from.Read(into[:min(int64(len(into)), b.left)])
	if b.left -= int64(n); b.left == 0 {
		return n, nil
	}
	return n, unexpected(err)
}

func (b *body) nextChunk() error {
	room := maxHead
	if b.inChunks {
		if end, err := readLine(b.from, &room); err != nil {
			return err
		} else if end != "" {
			return ErrMalformed
		}
	}
	line, err := readLine(b.from, &room)
	if err != nil {
		return err
	}
	digits, _, _ := strings.Cut(line, ";")
	size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 63)
	if err != nil {
		return ErrMalformed
	}
	if b.left, b.inChunks, b.ended = int64(size), true, size == 0; b.ended {
		b.trailers, err = readFields(b.from, &room)
	}
	return err
}

// A chunker makes one chunk of each write.
type chunker struct{ to io.Writer }

func (c chunker) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	_, err := c.to.Write(slices.Concat(strconv.AppendInt(nil, int64(len(data)), 16), []byte("\r\n"), data, []byte("\r\n")))
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

func lastChunk(trailers fields) []byte { return trailers.appendTo([]byte("0\r\n")) }
