package surface

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// maxReport is above the size of a report whose tables are all full.
const maxReport = 64 << 20

// Read takes a trace, or a Report in JSON. The Host of a trace is empty.
func Read(in io.Reader) (*Report, error) {
	buffered := bufio.NewReader(in)
	// A short file has an error here, which comes again below.
	opening, _ := buffered.Peek(buffered.Size())
	if !isReport(opening) {
		return Collect(buffered, nil)
	}
	text, err := io.ReadAll(io.LimitReader(buffered, maxReport+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxReport {
		return nil, fmt.Errorf("it is larger than any report, at over %d MiB", maxReport>>20)
	}
	// A newer version may give other fields other types.
	var first struct{ Version int }
	r := new(Report)
	if err = json.Unmarshal(text, &first); err == nil {
		if first.Version > reportVersion {
			return nil, fmt.Errorf("the report is of version %d, and this Redoubt reads only up to %d; use a newer one", first.Version, reportVersion)
		} else if err = json.Unmarshal(text, r); err == nil && r.Version < 1 {
			err = errors.New("it has no version")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the report is damaged: %w", err)
	}
	return r, nil
}

// isReport looks for the format among the fields that a file's opening has whole.
func isReport(opening []byte) bool {
	fields := json.NewDecoder(bytes.NewReader(opening))
	if brace, _ := fields.Token(); brace != json.Delim('{') {
		return false
	}
	for {
		var value json.RawMessage
		if name, err := fields.Token(); err != nil || fields.Decode(&value) != nil {
			return false
		} else if name == "format" {
			return string(value) == `"`+reportFormat+`"`
		}
	}
}

func writeJSON[T any](w io.Writer, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = w.Write(append(escape.JSON(text), '\n'))
	}
	return err
}
