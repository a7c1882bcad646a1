package loader

import (
	"strings"

	"golang.org/x/sys/unix"
)

const (
	scriptMagic = "#!"

	// maxScriptLine is how much of a script Linux looks at.
	maxScriptLine = 256

	// maxScriptDepth is how many scripts may lead up to an ELF file.
	maxScriptDepth = 5
)

// parseScript returns the interpreter that a #! line names, and then its one
// argument, if any: the rest of the line, spaces and all.
func parseScript(head []byte) ([]string, error) {
	const blanks = " \t"
	line := string(head[len(scriptMagic):min(len(head), maxScriptLine)])
	if end := strings.IndexAny(line, "\n\x00"); end >= 0 && line[end] == '\n' {
		line = strings.TrimRight(line[:end], blanks)
	} else if end >= 0 {
		line = line[:end]
	} else if len(head) >= maxScriptLine {
		// The argument may be cut short, but not the interpreter's name.
		if !strings.ContainsAny(strings.TrimLeft(line, blanks), blanks) {
			return nil, refusal(unix.ENOEXEC, "the interpreter's name on its #! line is too long")
		}
		line = strings.TrimRight(line[:len(line)-1], blanks)
	}
	line = strings.TrimLeft(line, blanks)
	if line == "" {
		return nil, refusal(unix.ENOEXEC, "its #! line names no interpreter")
	}
	if end := strings.IndexAny(line, blanks); end >= 0 {
		return []string{line[:end], strings.TrimLeft(line[end:], blanks)}, nil
	}
	return []string{line}, nil
}
