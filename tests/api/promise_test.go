package api

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var offer = flag.Bool("offer", false, "add what is new in package sandbox to "+offered)

const offered = "testdata/offered.txt"

// declarations has a line for each thing that a file of package sandbox exports.
func declarations(file *ast.File) (lines []string) {
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			name := node.Name.Name
			if node.Recv != nil {
				receiver := types.ExprString(node.Recv.List[0].Type)
				if name = "(" + receiver + ") " + name; !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
					return false
				}
			}
			lines = append(lines, "func "+name+"("+typesOf(node.Type.Params)+") ("+typesOf(node.Type.Results)+")")
			return false
		case *ast.ValueSpec:
			for _, name := range node.Names {
				lines = append(lines, "value "+name.Name)
			}
		case *ast.TypeSpec:
			fields, isStruct := node.Type.(*ast.StructType)
			if !isStruct {
				lines = append(lines, "type "+node.Name.Name+" "+types.ExprString(node.Type))
				return false
			}
			lines = append(lines, "type "+node.Name.Name+" struct")
			for _, field := range fields.Fields.List {
				for _, name := range field.Names {
					lines = append(lines, "field "+node.Name.Name+"."+name.Name+" "+types.ExprString(field.Type))
				}
			}
		}
		return true
	})
	return lines
}

func typesOf(fields *ast.FieldList) string {
	var all []string
	for i := 0; fields != nil && i < len(fields.List); i++ {
		all = append(all, slices.Repeat([]string{types.ExprString(fields.List[i].Type)}, max(len(fields.List[i].Names), 1))...)
	}
	return strings.Join(all, ", ")
}

// The list only grows. It makes each addition a decision, and each removal a failure.
func TestWhatWasOfferedStays(t *testing.T) {
	var present []string
	paths, _ := filepath.Glob("../../sandbox/*.go")
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			must(t, err)
			present = append(present, declarations(file)...)
		}
	}
	text, err := os.ReadFile(offered)
	must(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("this has gone, or changed: %s", line)
		}
	}
	qualifier, standard := regexp.MustCompile(`\b[a-z]+\.`), []string{"context.", "fs.", "io.", "os.", "syscall.", "time."}
	for _, line := range present {
		for _, name := range qualifier.FindAllString(line, -1) {
			if !slices.Contains(standard, name) {
				t.Errorf("this would make another package an API: %s", line)
			}
		}
		if !slices.Contains(promised, line) {
			if promised = append(promised, line); !*offer {
				t.Errorf("this is new: %s; if it is to stay for good, run this test with -offer", line)
			}
		}
	}
	if slices.Sort(promised); *offer {
		must(t, os.WriteFile(offered, []byte(strings.Join(promised, "\n")+"\n"), 0o644))
	}
}
