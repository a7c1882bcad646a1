package docs

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchors names the headings as GitHub does.
func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, heading := range p.headings {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

// brokenLinks does not follow those to other sites.
func brokenLinks(all []page) (broken []string) {
	anchors := map[string][]string{}
	for _, p := range all {
		anchors[p.path] = p.anchors()
	}
	for _, p := range all {
		for _, l := range p.links {
			target, err := url.Parse(l.target)
			if err == nil && !target.IsAbs() {
				path := p.path
				if target.Path != "" {
					path = filepath.Join(filepath.Dir(p.path), target.Path)
				}
				if _, err = os.Stat(filepath.Join(repository, path)); err == nil && target.Fragment != "" && !slices.Contains(anchors[path], target.Fragment) {
					err = fmt.Errorf("%s has no such heading", path)
				}
			}
			if err != nil {
				broken = append(broken, fmt.Sprintf("%s: %s: %v", l.where, l.target, err))
			}
		}
	}
	return broken
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, fault := range brokenLinks(pages(t)) {
		t.Error(fault)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const source = "# The `do` command: why?\n# Twice\n# Twice\n\n" +
		"[good](#the-do-command-why) [good](#twice-1) [good](../go.mod) [good](https://example.com/#none)\n\n" +
		"| [bad](#twice-2) |\n|---|\n| ![bad](absent.png) |\n"
	got := brokenLinks([]page{parse("docs/cli.md", []byte(source))})
	if len(got) != 2 || !strings.HasPrefix(got[0], "docs/cli.md:7: #twice-2") || !strings.HasPrefix(got[1], "docs/cli.md:9: absent.png") {
		t.Errorf("got %q", got)
	}
}
