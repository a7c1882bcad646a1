package workspace

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// A Selection is the changes at and beneath some paths, or without any, all. A relative
// path starts from Dir if that is in the workspace's folder, and otherwise from that folder.
type Selection struct {
	Paths []string
	Dir   string
}

// selected returns those changes, with the ones that they depend on.
func (r *review) selected(s Selection) ([]*change, error) {
	paths := s.Paths
	if len(paths) == 0 {
		return r.changes, nil
	}
	from := r.Folder
	if policy.Within(s.Dir, r.Folder) {
		from = s.Dir
	}
	chosen, repositories := map[*change]bool{}, map[string]bool{}
	choose := func(c *change) {
		chosen[c] = true
		for parent := r.parent(c); parent != nil && parent.makesFolder(); parent = r.parent(parent) {
			chosen[parent] = true
		}
	}
	for _, given := range paths {
		path := filepath.Clean(given)
		if !filepath.IsAbs(path) {
			path = filepath.Join(from, path)
		}
		if given == "" || !policy.Within(path, r.Folder) {
			return nil, fmt.Errorf("%q is not in its folder, %s", given, escape.Line(r.Folder))
		}
		path = strings.TrimPrefix(path[len(r.Folder):], "/")
		start, _ := slices.BinarySearchFunc(r.changes, path, func(c *change, path string) int { return cmp.Compare(c.path, path) })
		for _, c := range r.changes[start:] {
			if !strings.HasPrefix(c.path, path) {
				break
			} else if path == "" || policy.Within(c.path, path) {
				choose(c)
				repositories[c.repository] = true
			}
		}
		if f, _ := r.host.look(path); f.Mode == 0 && r.log.Find(path) == nil && r.log.Base(path).Mode == 0 && !r.host.unfinished.found {
			return nil, fmt.Errorf("neither it nor the host has %q", given)
		}
	}
	for _, c := range r.changes {
		if repositories[c.repository] && r.addsObject(c) {
			choose(c)
		}
	}
	return slices.DeleteFunc(slices.Clone(r.changes), func(c *change) bool { return !chosen[c] }), nil
}
