package bundle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// maxSpec is far more than the arguments and the environment of a program can take.
const maxSpec = 64 << 20

func readSpec(path string) (*specs.Spec, error) {
	spec, err := readFile[specs.Spec](path)
	if errors.Is(err, unix.ENOTDIR) {
		return nil, errors.New("the bundle is not a folder; name the folder that holds config.json")
	} else if err != nil {
		return nil, err
	}
	if spec.Linux == nil {
		spec.Linux = &specs.Linux{}
	}
	restorePodVolumes(spec)
	return spec, nil
}

// ReadProcess reads the JSON of a process.
func ReadProcess(path string) (*specs.Process, error) {
	process, err := readFile[specs.Process](path)
	if err != nil {
		return nil, fmt.Errorf("process file %s: %w", path, err)
	}
	return process, nil
}

// ReadResources reads the JSON of linux.resources from a file, or for "-" from standard input.
func ReadResources(path string) (resources *specs.LinuxResources, err error) {
	if path == "-" {
		path = "standard input"
		resources, err = read[specs.LinuxResources](os.Stdin)
	} else {
		resources, err = readFile[specs.LinuxResources](path)
	}
	if err != nil {
		return nil, fmt.Errorf("resources in %s: %w", path, err)
	}
	return resources, nil
}

func readFile[T any](path string) (*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, cause(err)
	}
	defer file.Close()
	return read[T](file)
}

func read[T any](file io.Reader) (*T, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxSpec+1))
	if err != nil {
		return nil, cause(err)
	} else if len(text) > maxSpec {
		return nil, fmt.Errorf("it is larger than %d MiB", maxSpec>>20)
	}
	return parse[T](text)
}

func parse[T any](text []byte) (*T, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // Editors on Windows add this mark.
	if err := cmp.Or(checkEncoding(text), checkShape(text)); err != nil {
		return nil, err
	}
	var (
		value  T
		syntax *json.SyntaxError
		kind   *json.UnmarshalTypeError
	)
	switch err := json.Unmarshal(text, &value); {
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("it is empty")
	case errors.As(err, &syntax):
		return nil, fmt.Errorf("line %d: %w", lineOf(text, int(syntax.Offset)-1), err)
	case errors.As(err, &kind) && kind.Field != "":
		return nil, fmt.Errorf("line %d: %s cannot be a JSON %s", lineOf(text, int(kind.Offset)-1), kind.Field, kind.Value)
	case err != nil:
		return nil, errors.New("it is not a JSON object")
	}
	return &value, nil
}

// checkEncoding refuses bytes that package json would silently replace, which
// would change an argument, or the path that a mask is for.
func checkEncoding(text []byte) error {
	if bytes.IndexByte(text[:min(len(text), 4)], 0) >= 0 {
		return errors.New("it seems to be UTF-16 or UTF-32; save it as UTF-8")
	}
	for offset := 0; offset < len(text); {
		r, size := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("line %d: byte %#x is not UTF-8; save the file as UTF-8", lineOf(text, offset), text[offset])
		}
		offset += size
	}
	return nil
}

// lineOf counts from 1.
func lineOf(text []byte, offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }
