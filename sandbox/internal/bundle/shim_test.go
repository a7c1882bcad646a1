package bundle

import (
	"fmt"
	"testing"

	"github.com/redoubt-sandbox/redoubt/boot"
)

func TestOnlyAPodsTmpfsWithAHostPathIsShared(t *testing.T) {
	for _, c := range []struct {
		annotation, source string
		want               boot.MountKind
	}{
		{PodTypeAnnotation, t.TempDir(), boot.Bind},
		{PodTypeAnnotation, "shm", boot.Tmpfs},
		{"other", t.TempDir(), boot.Tmpfs},
	} {
		b, err := load(t, fmt.Sprintf(`"annotations": {%q: "container"}, "mounts": [{"destination": "/dev", "type": "tmpfs", "source": %q}]`, c.annotation, c.source))
		if err != nil {
			t.Fatal(err)
		}
		if got := b.Config.Mounts[0].Kind; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
