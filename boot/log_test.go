package boot

import (
	"fmt"
	"io"
	"os"
	"testing"
)

func TestLibrariesCannotPrint(t *testing.T) {
	reader, taken, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer func(in, out *os.File) { os.Stdin, os.Stderr = in, out }(os.Stdin, os.Stderr)
	os.Stdin, os.Stderr = reader, taken
	muteLibraries()
	fmt.Fprint(taken, "a library's")
	fmt.Fprint(os.Stderr, "ours")
	os.Stderr.Close()
	if text, err := io.ReadAll(reader); string(text) != "ours" {
		t.Errorf("got %q (%v)", text, err)
	}
}
