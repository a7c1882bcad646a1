package guest

import "testing"

func TestExecutableFormats(t *testing.T) {
	t.Parallel()
	const hello = "testdata/hello.c"
	for name, command := range map[string][]string{
		"glibc-pie":        {"gcc", "-fPIE", "-pie", "-pthread", hello},
		"glibc-fixed":      {"gcc", "-no-pie", "-pthread", hello},
		"glibc-static":     {"gcc", "-static", "-pthread", hello},
		"glibc-static-pie": {"gcc", "-fPIE", "-static-pie", "-pthread", hello},
		"musl":             {"musl-gcc", hello},
		"musl-static":      {"musl-gcc", "-static", hello},
		"go":               {"go", "build", "./testdata/busy"},
		"go-pie":           {"go", "build", "-buildmode=pie", "./testdata/busy"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			agree(t, build(t, command...))
		})
	}
}
