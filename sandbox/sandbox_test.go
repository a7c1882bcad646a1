package sandbox

import (
	"strings"
	"testing"
)

// This test binary does not call Init, so a copy of it would run the tests again.
func TestNothingStartsWithoutInit(t *testing.T) {
	var r Runtime
	_, doError := r.Do([]string{"true"})
	_, runError := r.Run("one", t.TempDir())
	for _, err := range []error{doError, runError} {
		if err == nil || !strings.Contains(err.Error(), "sandbox.Init") {
			t.Errorf("got %v, want an error that names sandbox.Init", err)
		}
	}
}
