package loader

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestScriptLineGivesAtMostOneArgument(t *testing.T) {
	long := strings.Repeat("a", 300)
	for text, want := range map[string][]string{
		"#!/bin/sh\necho":          {"/bin/sh"},
		"#!/bin/sh":                {"/bin/sh"},
		"#! \t/bin/sh \t\n":        {"/bin/sh"},
		"#!/bin/env  a  b \n":      {"/bin/env", "a  b"},
		"#!/bin/sh\r\n":            {"/bin/sh\r"},
		"#!/bin/sh -e\x00 -x\n":    {"/bin/sh", "-e"},
		"#!/bin/sh " + long + "\n": {"/bin/sh", long[:245]},
	} {
		if got, err := parseScript([]byte(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestScriptWithoutAWholeInterpreterIsRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"#!\n":                           "names no interpreter",
		"#!  \t\n/bin/sh":                "names no interpreter",
		"#!/" + strings.Repeat("a", 300): "too long",
	} {
		_, err := parseScript([]byte(text))
		checkRefusal(t, err, unix.ENOEXEC, cause)
	}
}
