# slow
# packages: golang-go gcc libc6-dev
# Builds a program, and tests it under the race detector.
export GOPROXY=off
go mod init example
cat >main.go <<'END'
package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
)

func fetch() string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") }))
	defer server.Close()
	reply, _ := http.Get(server.URL)
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}

func main() { fmt.Println(fetch()) }
END
cat >main_test.go <<'END'
package main

import "testing"

func TestFetch(t *testing.T) {
	if fetch() != "served" {
		t.Fail()
	}
}
END
go build
[ "$(./example)" = served ]
go test -race -cover
