package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// pagesAboutCode name files and identifiers, which a change elsewhere can outdate.
var pagesAboutCode = []string{"CONTRIBUTING.md", "docs/architecture.md", "docs/locks.md"}

var (
	repository = os.DirFS("../..")

	codeBlock    = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```\n")
	codeSpan     = regexp.MustCompile("`([^`\n]+)`")
	alternatives = regexp.MustCompile(`\{(.*?)\}`)
	sourceFile   = regexp.MustCompile(`^[\w/]+\.go$`)
	// A Go name has a dot or both cases, unlike a syscall, a constant of Linux's or a sysctl.
	goName    = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9]*(\.[a-zA-Z][a-zA-Z0-9]*)+|[a-z]+[A-Z][a-zA-Z0-9]*|[A-Z]+[a-z][a-zA-Z0-9]*)$`)
	qualified = regexp.MustCompile(`\b(?:kernel|vfs|guest|platform|tmpfs|textfs|fstest)\.[A-Z]\w*`)
)

// declarations has the files that declare each name. A member of a type is there as
// pkg.Type.member, Type.member and member, and anything else as pkg.name and name.
type declarations map[string][]string

func (d declarations) add(file string, parts ...string) {
	for i := range parts {
		name := strings.Join(parts[i:], ".")
		d[name] = append(d[name], file)
	}
}

func (d declarations) addType(file, pkg string, spec *ast.TypeSpec) {
	d.add(file, pkg, spec.Name.Name)
	ast.Inspect(spec.Type, func(n ast.Node) bool {
		field, ok := n.(*ast.Field)
		if ok {
			for _, name := range field.Names {
				d.add(file, pkg, spec.Name.Name, name.Name)
			}
		}
		return !ok
	})
}

func (d declarations) addFile(file string, f *ast.File) {
	ast.Inspect(f, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			parts := []string{f.Name.Name}
			if n.Recv != nil {
				for part := range ast.Preorder(n.Recv.List[0].Type) {
					if receiver, ok := part.(*ast.Ident); ok && len(parts) == 1 {
						parts = append(parts, receiver.Name)
					}
				}
			}
			d.add(file, append(parts, n.Name.Name)...)
		case *ast.TypeSpec:
			d.addType(file, f.Name.Name, n)
		case *ast.ValueSpec:
			for _, name := range n.Names {
				d.add(file, f.Name.Name, name.Name)
			}
		default:
			return true
		}
		return false
	})
}

func declared(t *testing.T) declarations {
	d := declarations{}
	err := fs.WalkDir(repository, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" || entry.Name() == "testdata" || file == "bin":
			return fs.SkipDir
		case path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		f, err := parser.ParseFile(token.NewFileSet(), "../../"+file, nil, parser.SkipObjectResolution)
		if err == nil {
			d.addFile(file, f)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// pathsIn returns the paths in the repository that a code span names, as in a/{b,c} or a/....
func pathsIn(span string) (paths []string) {
	top, _, nested := strings.Cut(span, "/")
	if _, err := fs.Stat(repository, top); (err != nil || !nested) && !sourceFile.MatchString(span) {
		return nil
	}
	span = strings.TrimSuffix(span, "/...")
	list := alternatives.FindStringSubmatch(span)
	if list == nil {
		return []string{span}
	}
	for each := range strings.SplitSeq(list[1], ",") {
		paths = append(paths, strings.Replace(span, list[0], each, 1))
	}
	return paths
}

func spansIn(text string) (spans []string) {
	for _, match := range codeSpan.FindAllStringSubmatch(text, -1) {
		spans = append(spans, match[1])
	}
	return spans
}

// outdated returns what a page names that is not there. In a table with a column of
// Functions and then one of Files, each function must be in one of its row's files.
func (d declarations) outdated(page string) (missing []string) {
	prose := codeBlock.ReplaceAllString(page, "")
	names := spansIn(prose)
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == "go" {
			names = append(names, qualified.FindAllString(block[2], -1)...)
		}
	}
	for _, name := range names {
		paths := pathsIn(name)
		for _, p := range paths {
			if _, err := fs.Stat(repository, p); err != nil {
				missing = append(missing, p)
			}
		}
		if paths == nil && goName.MatchString(name) && !strings.HasPrefix(name, "unix.") && d[name] == nil {
			missing = append(missing, name)
		}
	}
	inWalk := false
	for line := range strings.Lines(prose) {
		inWalk = strings.HasSuffix(line, "| Functions | Files |\n") || inWalk && strings.HasPrefix(line, "|")
		if !inWalk {
			continue
		}
		cells := strings.Split(line, "|")
		files := spansIn(cells[len(cells)-2])
		for _, name := range spansIn(cells[len(cells)-3]) {
			if !slices.ContainsFunc(d[name], func(file string) bool { return slices.Contains(files, file) }) {
				missing = append(missing, name+" in "+strings.Join(files, " or "))
			}
		}
	}
	return missing
}

func TestPagesNameWhatExists(t *testing.T) {
	d := declared(t)
	for _, page := range pagesAboutCode {
		text, err := fs.ReadFile(repository, page)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range d.outdated(string(text)) {
			t.Errorf("%s names %s, which does not exist", page, name)
		}
	}

	const stale = "`Task.Await`, `Task.Tarry`, `tarryFor`, `fork`, `SIGSYS`, `sentry/{vfs,gone}` and `gone.go`\n" +
		"```go\nvfs.New(vfs.Gone)\n```\n" +
		"| Functions | Files |\n|---|---|\n| `Task.run`, `read` | `sentry/kernel/run.go` |\n"
	want := []string{"Task.Tarry", "tarryFor", "sentry/gone", "gone.go", "vfs.Gone", "read in sentry/kernel/run.go"}
	if got := d.outdated(stale); !slices.Equal(got, want) {
		t.Errorf("in a stale page, found %q, want %q", got, want)
	}
}
