package image

import (
	"fmt"
	"slices"
	"strings"
)

// A match says how well an entry of a catalogue fits the tag that was asked for.
type match int

const (
	noMatch match = iota
	byEnding
	byFullName
	exactly
)

// matchTag lets debian:12 be chosen by any spelling of its full name, or else as 12. So
// too Podman's localhost/app:1 as app:1.
func matchTag(tag, wanted string) match {
	a, errA := parseRemote(tag)
	b, errB := parseRemote(wanted)
	switch {
	case tag == wanted:
		return exactly
	case errA == nil && errB == nil && a == b:
		return byFullName
	case strings.HasSuffix(tag, ":"+wanted), tag == "localhost/"+wanted, tag == "localhost/"+wanted+":latest":
		return byEnding
	}
	return noMatch
}

// pick returns the entries of a catalogue that a tag fits best, or all if it is empty. There
// is at least one, and if there are several then no tag tells them apart.
func pick[E any](entries []E, wanted string, describe func(E) (tags []string, id string)) (chosen []E, err error) {
	var known, names, ids []string
	best := byEnding
	for _, e := range entries {
		tags, id := describe(e)
		known = append(known, tags...)
		fit, first := noMatch, ""
		if wanted == "" || wanted == id {
			fit = exactly
		}
		for _, tag := range tags {
			fit, first = max(fit, matchTag(tag, wanted)), tags[0]
		}
		if fit > best {
			best, chosen, names, ids = fit, nil, nil, nil
		}
		if fit == best {
			chosen, names, ids = append(chosen, e), append(names, first), append(ids, id)
		}
	}
	slices.Sort(known)
	list := strings.Join(slices.Compact(known), ", ")
	switch {
	case len(entries) == 0:
		return nil, fmt.Errorf("%w: it holds none", ErrNotFound)
	case len(chosen) == 0 && list == "":
		return nil, fmt.Errorf("%w: it has no tags, so leave out :%s", ErrNotFound, wanted)
	case len(chosen) == 0:
		return nil, fmt.Errorf("%w: its tags are %s", ErrNotFound, list)
	case len(slices.Compact(names)) > 1 && len(slices.Compact(ids)) > 1:
		return nil, fmt.Errorf("it has several images; add :TAG to choose among %s", list)
	}
	return chosen, nil
}
