package bundle

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for _, text := range []string{"\ufeff{\"hostname\": \"café\"}", "{\r\n\t\"hostname\": \"café\"\r\n}\r\n", `{"hostname": "caf\u00e9"}`} {
		if spec, err := parse[specs.Spec]([]byte(text)); err != nil || spec.Hostname != "café" {
			t.Errorf("%q: got %+v, %v", text, spec, err)
		}
	}
	for text, want := range map[string]string{
		" \n":                           "it is empty",
		"\xff\xfe{\x00}\x00":            "UTF-16",
		"\x00{\x00}":                    "UTF-16",
		"{\n\"hostname\": \"caf\xe9\"}": "line 2: byte 0xe9 is not UTF-8",
		"{\n\"hostname\": \"unended\n}": "line 2: invalid character",
		"{\n\n\"hostname\": [\"a\"]\n}": "line 3: hostname cannot be a JSON array",
		"[]":                            "not a JSON object",
	} {
		if _, err := parse[specs.Spec]([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestWhatIsNoConfiguration(t *testing.T) {
	endless := t.TempDir()
	if err := os.Symlink("/dev/zero", filepath.Join(endless, "config.json")); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{endless: "larger than", filepath.Join(endless, "config.json"): "name the folder that holds"} {
		if _, err := Load(dir, FileOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", dir, err, want)
		}
	}
}

func TestCostlyJSONIsRefusedBeforeItIsDecoded(t *testing.T) {
	for want, text := range map[string]string{
		"line 2: it nests deeper than 32 levels":  "{\n\"x\": " + strings.Repeat("[", 1<<20),
		"more than 131072 objects and arrays":     `{"mounts": [` + strings.Repeat("{},", maxGroups) + "{}]}",
		"line 1: it has more than 1048576 values": `{"process": {"env": [` + strings.Repeat(`"",`, maxValues) + `""]}}`,
	} {
		if _, err := parse[specs.Spec]([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	name := `\\\"` + strings.Repeat("[{", maxDepth)
	if spec, err := parse[specs.Spec]([]byte(`{"hostname": "` + name + `"}`)); err != nil || len(spec.Hostname) != len(name)-2 {
		t.Errorf("brackets in a string: %+v, %v", spec, err)
	}
}
