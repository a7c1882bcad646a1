package policy

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"
)

// A Glob is a clean, absolute pattern for host paths. Each name in it is a pattern
// of path.Match, or "**", which stands for any number of folders.
type Glob string

const (
	anyFolders = "**"
	wildcards  = `*?[\`
	escapable  = wildcards + `]{},!^-~$ ()&;'"#`

	// maxGlob is the longest path that Linux takes.
	maxGlob = 4095
)

// ParseGlob reads a pattern as a user writes it. One with no slash, or that starts
// with "**/", matches at any depth. Any other is a path, which may start with "~"
// for home or be relative to dir.
func ParseGlob(text, home, dir string) (Glob, error) {
	glob, err := parseGlob(text, home, dir)
	if err != nil {
		return "", fmt.Errorf("pattern %q: %w", text, err)
	}
	return glob, nil
}

func parseGlob(text, home, dir string) (Glob, error) {
	switch {
	case text == "":
		return "", errors.New("it is empty")
	case len(text) > maxGlob || strings.Contains(text, "\x00"):
		return "", errors.New("it is too long for a path, or holds a zero byte")
	// Each of these would match nothing, and so leave a file in sight.
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("it holds a control character; put / between folders, and ? for such a character")
	case strings.HasPrefix(text, " ") || strings.HasSuffix(text, " ") && !strings.HasSuffix(text, `\ `):
		return "", errors.New(`it starts or ends with a space; remove that, or put \ before it`)
	case text[0] == '$' && strings.Contains(text, "/"):
		return "", errors.New("variables are not expanded; start with ~/ or /, or with ./ for a folder of that name")
	}
	text, err := fromShell(text)
	if err != nil {
		return "", err
	}
	base := "/"
	switch first, rest, _ := strings.Cut(text, "/"); {
	case first == "":
	case first == "~":
		if base, text = home, rest; !path.IsAbs(home) {
			return "", errors.New("~ needs a home folder; set HOME, or write the whole path")
		}
	case first[0] == '~' && rest != "":
		return "", errors.New("~NAME is not supported; write the whole path")
	case first == anyFolders, rest == "" && first != "." && first != "..":
		text = anyFolders + "/" + text
	default:
		if base = dir; !path.IsAbs(dir) {
			return "", errors.New("it is relative, and there is no folder to start from")
		}
	}
	var names []string
	for name := range strings.SplitSeq(path.Join(string(Literal(base)), text)[1:], "/") {
		if _, err := path.Match(name, ""); err != nil {
			return "", errors.New(`it has an unfinished [ ] or \`)
		}
		if name != anyFolders || len(names) == 0 || names[len(names)-1] != anyFolders {
			names = append(names, name)
		}
	}
	switch last := &names[len(names)-1]; *last {
	case "":
		return "", errors.New("it would hide every file")
	case anyFolders:
		*last = "*" // What is beneath a hidden folder is hidden.
	}
	return Glob("/" + strings.Join(names, "/")), nil
}

// fromShell accepts the shell's [!a], and refuses its {a,b}, which would match nothing.
func fromShell(text string) (string, error) {
	pattern := []byte(text)
	for i := 0; i < len(pattern); i++ {
		switch rest := text[i:]; {
		case rest[0] == '\\':
			if i++; i < len(text) && !strings.Contains(escapable, text[i:i+1]) {
				return "", errors.New(`\ only escapes a special character; put / between folders`)
			}
		case strings.HasPrefix(rest, "[!"):
			pattern[i+1] = '^'
		case strings.HasPrefix(rest, "[:"):
			return "", errors.New("[:class:] is not supported; use a range such as [0-9]")
		case rest[0] == '{' && strings.Contains(rest, ","):
			return "", errors.New(`{a,b} is not supported; give each pattern by itself, or write \{ for a brace`)
		}
	}
	return string(pattern), nil
}

// Literal returns the Glob that matches one clean, absolute path.
func Literal(hostPath string) Glob {
	var escaped []byte
	for _, b := range []byte(hostPath) {
		if strings.IndexByte(wildcards, b) >= 0 {
			escaped = append(escaped, '\\')
		}
		escaped = append(escaped, b)
	}
	return Glob(escaped)
}

// literalName returns the one name that a pattern matches, if there is just one.
func literalName(pattern string) (name string, ok bool) {
	if !strings.ContainsAny(pattern, wildcards) {
		return pattern, true
	}
	var plain []byte
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		} else if strings.IndexByte(wildcards, pattern[i]) >= 0 {
			return "", false
		}
		plain = append(plain, pattern[i])
	}
	return string(plain), true
}

// Split returns the path before the first wildcard, and the patterns that follow.
func (g Glob) Split() (prefix, rest string) {
	prefix, rest = "/", strings.TrimPrefix(string(g), "/")
	for rest != "" {
		first, others, _ := strings.Cut(rest, "/")
		name, ok := literalName(first)
		if !ok {
			break
		}
		prefix, rest = path.Join(prefix, name), others
	}
	return prefix, rest
}

// Beneath returns g with another path in place of the one before its first wildcard.
func (g Glob) Beneath(prefix string) Glob {
	_, rest := g.Split()
	return Glob(path.Join(string(Literal(prefix)), rest))
}

func (g Glob) String() string {
	if strings.HasPrefix(string(g), "/**/") {
		return string(g[1:])
	}
	return string(g)
}
