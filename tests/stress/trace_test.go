package stress

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
	"github.com/redoubt-sandbox/redoubt/trace"
)

func TestRandomSyscallsCanBeTraced(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "trace")
	g := startGuest(t, compile(t, "testdata/random/main.c"), "systrap", "--trace="+path)
	var made, events uint64
	for round := range uint64(shortRounds / 4) {
		_, err := fmt.Sscan(g.ask(strconv.FormatUint(*firstRound+round, 10)), &made)
		harness.Check(t, err)
	}
	harness.Check(t, g.input.Close())
	harness.Check(t, g.cmd.Wait())

	file, err := os.Open(path)
	harness.Check(t, err)
	defer file.Close()
	r, err := trace.NewReader(file)
	for ; err == nil; events++ {
		_, err = r.Next()
	}
	if err != io.EOF {
		t.Fatal(err)
	}
	if r.Warning() != "" || events < made {
		t.Errorf("%d events of %d calls: %s", events, made, r.Warning())
	}
}
