package inspect

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Secret is a variable's value, and what the guest has in its place.
type Secret struct {
	Variable, Placeholder string
	Value                 Value
}

// A Value is never printed.
type Value string

// Format keeps the value out of any message.
func (Value) Format(f fmt.State, _ rune) { fmt.Fprint(f, "(secret)") }

// The bounds on a Value. A shorter one would be masked wherever it occurred by chance.
const (
	MinValue = 6
	maxValue = 16 << 10
)

// Check returns why a value cannot be sent in a header.
func (v Value) Check() error {
	switch {
	case len(v) < MinValue:
		return fmt.Errorf("its value is shorter than %d bytes, too short to be told from other text in a response", MinValue)
	case len(v) > maxValue:
		return fmt.Errorf("its value is longer than %d bytes", maxValue)
	case slices.ContainsFunc([]byte(v), isControl) || strings.TrimSpace(string(v)) != string(v):
		return errors.New("its value has a line break, a control character or a space at either end, which a header cannot carry")
	}
	return nil
}

// maxFills bounds how often a secret is put into one request, which grows each time.
const maxFills = 8

// fill puts the value of each secret in place of its placeholder, if allowed says so. That
// is asked once, and only about a secret that the fields have.
func (fs fields) fill(secrets []Secret, allowed func(Secret) bool) {
	for _, secret := range secrets {
		asked, fills := false, maxFills
		for i, f := range fs {
			// These have been checked as they stand.
			if f.is("Host") || f.is("Content-Length") || f.is("Transfer-Encoding") {
				continue
			}
			text, wrap := f.unwrap()
			count := min(strings.Count(text, secret.Placeholder), fills)
			if count == 0 {
				continue
			} else if !asked && !allowed(secret) {
				break
			}
			asked, fills = true, fills-count
			fs[i].value = wrap(strings.Replace(text, secret.Placeholder, string(secret.Value), count))
		}
	}
}

// unwrap returns the text in which to look for placeholders, and how to make a value of
// that again. Basic authorisation has its name and password in base64.
func (f field) unwrap() (text string, wrap func(string) string) {
	if scheme, encoded, _ := strings.Cut(f.value, " "); f.is("Authorization") && strings.EqualFold(scheme, "Basic") {
		if pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded)); err == nil {
			return string(pair), func(pair string) string { return scheme + " " + base64.StdEncoding.EncodeToString([]byte(pair)) }
		}
	}
	return f.value, func(text string) string { return text }
}
