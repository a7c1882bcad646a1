package policy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// maxQuoted bounds what an error repeats of the user's text.
const maxQuoted = 80

func shorten(text string, most int) string {
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "..."
	}
	return text
}

func quote(text string) string { return strconv.Quote(shorten(text, maxQuoted)) }

// nearest returns the key that was most likely meant.
func nearest(name string, settings []Setting) string {
	name = strings.ToLower(shorten(name[strings.LastIndexByte(name, '.')+1:], maxQuoted))
	keys := []string{"version"}
	for _, s := range settings {
		keys = append(keys, s.Name)
	}
	// A key that is part of the name, or the other way round, is nearer than its letters say.
	score := func(key string) int {
		if strings.Contains(name, key) || strings.HasPrefix(key, name) {
			return distance(name, key) - maxQuoted
		}
		return distance(name, key)
	}
	return slices.MinFunc(keys, func(a, b string) int { return cmp.Compare(score(a), score(b)) })
}

// distance counts the bytes to insert, remove or replace to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
