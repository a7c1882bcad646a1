package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

const (
	// Version is that of the file's format.
	Version = 1

	// maxFile and maxRules bound the work of reading a file, and of checking its rules.
	maxFile  = 1 << 20
	maxRules = 4096
)

// Load reads a policy file.
func Load(path string, at Origin) (Policy, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFile+1))
	}
	var p Policy
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	} else if err == nil {
		p, err = Parse(data, at)
	}
	if err != nil {
		return Policy{}, fmt.Errorf("policy %s: %w", escape.Line(path), err)
	}
	return p, nil
}

// A document is a policy file that is being read. It takes the parser's syntax tree,
// because only that has the line of each value.
type document struct {
	parser unstable.Parser
	origin Origin
	policy Policy
	seen   map[string]unstable.Range
	rules  int

	// mistake is the first one.
	mistake error
}

// Parse reads the contents of a policy file.
func Parse(data []byte, at Origin) (Policy, error) {
	if len(data) > maxFile {
		return Policy{}, fmt.Errorf("it is larger than %v", Bytes(maxFile))
	}
	data, err := plainText(data)
	if err != nil {
		return Policy{}, err
	}
	d := &document{origin: at, seen: map[string]unstable.Range{}}
	d.parser.Reset(data)
	for d.parser.NextExpression() {
		if err := d.expression(d.parser.Expression()); err != nil {
			return Policy{}, err
		}
	}
	if d.mistake != nil {
		return Policy{}, d.mistake
	} else if err := d.parser.Error(); err != nil {
		return Policy{}, d.syntaxError(err)
	}
	return d.policy, nil
}

// expression fails only for another version, which explains any mistake before it.
func (d *document) expression(n *unstable.Node) error {
	var parts []string
	var where unstable.Range
	for key := n.Key(); key.Next() && len(parts) < 8; {
		parts, where = append(parts, string(key.Node().Data)), key.Node().Raw
	}
	name := strings.Join(parts, ".")
	if name == "version" && n.Kind == unstable.KeyValue {
		if text := string(n.Value().Data); text != strconv.Itoa(Version) {
			return d.errorAt(where, "version is %s, and this redoubt reads version %d", quote(text), Version)
		} else if d.mistake == nil {
			d.mistake = d.once(name, where)
		}
	} else if d.mistake == nil {
		d.mistake = d.entry(n, name, where)
	}
	return nil
}

func (d *document) once(name string, where unstable.Range) error {
	if first, again := d.seen[name]; again {
		return d.errorAt(where, "%s is on line %d already; give a key once", name, d.line(first))
	}
	d.seen[name] = where
	return nil
}

func (d *document) entry(n *unstable.Node, name string, where unstable.Range) error {
	if n.Kind != unstable.KeyValue {
		return d.errorAt(where, "a policy has no tables such as %s; remove this line, and name each key as its flag", quote(name))
	}
	settings := Settings()
	i := slices.IndexFunc(settings, func(s Setting) bool { return s.Name == name })
	if i < 0 {
		return d.errorAt(where, "unknown key %s; the nearest is %q", quote(name), nearest(name, settings))
	} else if err := d.once(name, where); err != nil {
		return err
	}
	s, value := settings[i], n.Value()
	if value.Kind != unstable.Array || !s.List {
		return d.rule(s, value, where)
	}
	for items := value.Children(); items.Next(); {
		if err := d.rule(s, items.Node(), where); err != nil {
			return err
		}
	}
	return nil
}

func (d *document) rule(s Setting, value *unstable.Node, key unstable.Range) error {
	text := string(value.Data)
	switch number := value.Kind == unstable.Integer || value.Kind == unstable.Float; {
	case value.Kind == unstable.String:
	case number && (!s.List || s.Name == "publish"):
		text = strings.TrimPrefix(strings.ReplaceAll(text, "_", ""), "+")
	case s.List:
		return d.errorAt(key, `%s takes a list of strings, as in %[1]s = ["...", "..."]`, s.Name)
	default:
		return d.errorAt(key, "%s takes one number or string", s.Name)
	}
	if d.rules++; d.rules > maxRules {
		return d.errorAt(value.Raw, "there are more than %d rules", maxRules)
	}
	if err := s.Set(&d.policy, text, d.origin); err != nil {
		return d.errorAt(value.Raw, "%w", err)
	}
	return nil
}

func (d *document) line(where unstable.Range) int { return lineAt(d.parser.Data(), int(where.Offset)) }

func (d *document) errorAt(where unstable.Range, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", d.line(where), fmt.Errorf(format, args...))
}

func (d *document) syntaxError(err error) error {
	mistake, ok := errors.AsType[*unstable.ParserError](err)
	if !ok {
		return err
	}
	// The highlight is a part of the data, or empty at its end.
	data := d.parser.Data()
	offset := min(max(cap(data)-cap(mistake.Highlight), 0), len(data))
	rest, _, _ := bytes.Cut(data[offset:], []byte("\n"))
	advice := ""
	if bytes.ContainsAny(rest, "“”‘’„«") {
		advice = `; use straight quotes (")`
	} else if r, _ := utf8.DecodeRune(rest); r > unicode.MaxASCII && unicode.In(r, unicode.Zs, unicode.Cf) {
		return fmt.Errorf("line %d: it has the invisible character %U; use a plain space", lineAt(data, offset), r)
	} else if before := bytes.TrimRight(data[:offset], "0123456789. "); len(rest) > 0 && bytes.LastIndexAny(before, "=[,") == len(before)-1 {
		advice = `; put text in quotes, as in memory = "512M"`
	}
	return fmt.Errorf("line %d: this is not TOML: %s%s", lineAt(data, offset), escape.Line(shorten(mistake.Message, 2*maxQuoted)), advice)
}
