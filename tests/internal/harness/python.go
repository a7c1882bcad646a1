package harness

import (
	"archive/zip"
	"fmt"
	"net/http"
	"path"
)

// PythonIndex serves, under any folder, an index for pip that has version 1.0 of one module.
func PythonIndex(module, source string) http.HandlerFunc {
	release := module + "-1.0"
	wheel := release + "-py3-none-any.whl"
	return func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) != wheel {
			fmt.Fprintf(w, `<!DOCTYPE html><a href="%s">%[1]s</a>`, wheel)
			return
		}
		// It is left to pip to notice a failure.
		archive := zip.NewWriter(w)
		for name, text := range map[string]string{
			module + ".py":                  source,
			release + ".dist-info/METADATA": "Metadata-Version: 2.1\nName: " + module + "\nVersion: 1.0\n",
			release + ".dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			release + ".dist-info/RECORD":   "",
		} {
			if file, err := archive.Create(name); err == nil {
				fmt.Fprint(file, text)
			}
		}
		_ = archive.Close()
	}
}
