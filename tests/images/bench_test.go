package images

import (
	"flag"
	"os/exec"
	"slices"
	"testing"
	"time"

	. "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
)

var rootfs = flag.String("rootfs", "", "a Debian `tree` for the benchmark")

// BenchmarkStart takes turns at plain `do` and a cached image, so that both meet the
// same noise, and reports the medians.
func BenchmarkStart(b *testing.B) {
	if *rootfs == "" {
		b.Skip("it needs -rootfs; see make bench-images")
	}
	layer, err := exec.Command("tar", "--numeric-owner", "--one-file-system", "-cC", *rootfs, ".").Output()
	must(b, err)
	r, p := startRegistry(b, false), me(b)
	ref := r.push(b, "debian:latest", Image{Layers: [][]byte{layer}, Compress: Gzip}.Build())
	timed := func(args ...string) time.Duration {
		cmd := p.command(args...)
		start := time.Now()
		must(b, cmd.Run())
		return time.Since(start)
	}
	pull := timed("do", "--image", ref, "--", "/bin/true")
	r.stop()
	var plain, image []time.Duration
	for b.Loop() {
		plain = append(plain, timed("do", "--", "/bin/true"))
		image = append(image, timed("do", "--image", ref, "--", "/bin/true"))
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(plain), "plain-ms")
	b.ReportMetric(median(image), "image-ms")
	b.ReportMetric(median(image)/median(plain), "image/plain")
	b.ReportMetric(pull.Seconds(), "pull-s")
	b.ReportMetric(float64(len(layer))/1e6, "files-MB")
}
