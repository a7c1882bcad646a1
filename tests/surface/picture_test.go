package surface

import (
	"bytes"
	"errors"
	"flag"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

var picture = flag.String("picture", "", "a `file` for the picture in docs/surface.md")

func TestDrawThePicture(t *testing.T) {
	if *picture == "" {
		t.Skip("make surface-picture runs this")
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "hello.c"), []byte("#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	succeed(t, redoubt(t, dir, "surface", "--format=html", "-o", "page.html", "--", "sh", "-c", "gcc hello.c && ./a.out"))
	b := startBrowser(t)
	b.resize(1100, 1200)
	b.open("file://" + dir + "/page.html")
	b.resize(1100, evaluate[int](b, `Math.ceil(document.querySelector("#host").offsetTop)`))
	var small bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.BestCompression}
	if err := errors.Join(encoder.Encode(&small, fewColours(b.screenshot())), os.WriteFile(*picture, small.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
}

// fewColours keeps the most frequent ones, which makes a much smaller file.
func fewColours(full image.Image) image.Image {
	counts, bounds := map[color.Color]int{}, full.Bounds()
	for i := range bounds.Dx() * bounds.Dy() {
		counts[full.At(i%bounds.Dx(), i/bounds.Dx())]++
	}
	var palette color.Palette
	for _, c := range slices.SortedFunc(maps.Keys(counts), func(a, b color.Color) int { return counts[b] - counts[a] }) {
		if len(palette) < 16 || len(palette) < 64 && !alike(c, palette.Convert(c)) {
			palette = append(palette, c)
		}
	}
	small := image.NewPaletted(bounds, palette)
	draw.Draw(small, bounds, full, image.Point{}, draw.Src)
	return small
}

func alike(a, b color.Color) bool {
	r1, g1, b1, _ := a.RGBA()
	r2, g2, b2, _ := b.RGBA()
	return max(max(r1, r2)-min(r1, r2), max(g1, g2)-min(g1, g2), max(b1, b2)-min(b1, b2)) < 0x1400
}
