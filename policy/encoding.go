package policy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// plainText turns what an editor has saved into UTF-8 with newlines and no byte order mark.
func plainText(data []byte) ([]byte, error) {
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, errors.New("it is UTF-16 that ends in half a character")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data = bytes.TrimLeft(data, "\ufeff")
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for at := 0; at < len(data); {
		// A guess at another encoding could make a rule miss the file that it is to hide.
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError || r == 0 {
			return nil, fmt.Errorf("line %d: this is not Unicode text; save the file as UTF-8", lineAt(data, at))
		}
		at += size
	}
	return data, nil
}

// utf16Order goes by the byte order mark, or else by the first character, which is ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
