// Package docs follows the Markdown pages as a reader would: it runs their
// examples and follows their links. BUILD.md describes the marks by which a page
// says how to treat a block.
package docs

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

const repository = "../.."

// A page is what a Markdown file has that can be checked.
type page struct {
	path     string // in the repository
	blocks   []block
	links    []link
	headings []string
	// faults are the mistakes in its marks.
	faults []string
}

type block struct {
	where, language, text string
	marks                 marks
}

type link struct{ where, target string }

func pages(t *testing.T) (all []page) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(repository), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{".git", "bin", "dist"}, path), entry.Name() == "testdata":
			return fs.SkipDir
		case filepath.Ext(path) == ".md":
			source, err := os.ReadFile(filepath.Join(repository, path))
			all = append(all, parse(path, source))
			return err
		}
		return nil
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("found %d pages: %v", len(all), err)
	}
	return all
}

func parse(path string, source []byte) page {
	p := page{path: path}
	where := func(node ast.Node) string {
		return fmt.Sprintf("%s:%d", path, 1+bytes.Count(source[:max(node.Pos(), 0)], []byte("\n")))
	}
	var pending marks
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			p.headings = append(p.headings, plainText(node, source))
		case *ast.Link:
			p.links = append(p.links, link{where(node), string(node.Destination)})
		case *ast.Image:
			p.links = append(p.links, link{where(node), string(node.Destination)})
		case *ast.CodeBlock:
			p.faults = append(p.faults, where(node)+": an indented block is not tested: put it in a fence")
		case *ast.FencedCodeBlock:
			p.blocks = append(p.blocks, block{where(node), string(node.Language(source)), string(node.Lines().Value(source)), pending})
			pending = marks{}
		case *ast.HTMLBlock:
			comment := string(node.Lines().Value(source))
			if node.HasClosure() {
				comment += string(node.ClosureLine.Value(source))
			}
			mark, ok := strings.CutPrefix(comment, "<!-- test:")
			if !ok {
				break
			}
			if next := node.NextSibling(); next == nil || next.Kind() != ast.KindFencedCodeBlock && next.Kind() != ast.KindHTMLBlock {
				p.faults = append(p.faults, where(node)+": no block follows this mark")
			} else if err := pending.add(strings.TrimSuffix(strings.TrimSpace(mark), "-->")); err != nil {
				p.faults = append(p.faults, fmt.Sprintf("%s: %v", where(node), err))
			}
		}
		return ast.WalkContinue, nil
	})
	return p
}

func plainText(node ast.Node, source []byte) (plain string) {
	if words, ok := node.(*ast.Text); ok {
		return string(words.Value(source))
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		plain += plainText(child, source)
	}
	return plain
}
