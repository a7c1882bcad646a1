package network

import (
	"fmt"
	"testing"

	"github.com/redoubt-sandbox/redoubt/policy"
)

func oneHost() *policy.Network { return &policy.Network{Allow: []policy.HostRule{{Name: "one.test"}}} }

func TestTheHostsSettingsAreReadAsLibcDoes(t *testing.T) {
	for text, want := range map[string]string{
		"": "[127.0.0.1:53]",
		"#nameserver 192.0.2.9\nnameserver\t192.0.2.1 ; a\r\nnameserver bad\nnameserver fe80::1%eth0\nnameserver ::1\nnameserver 192.0.2.2\nnameserver 192.0.2.3": "[192.0.2.1:53 [::1]:53 192.0.2.2:53]",
	} {
		if got := fmt.Sprint(parseServers(text)); got != want {
			t.Errorf("%q: got %s", text, got)
		}
	}
	if got := fmt.Sprint(parseHosts("192.0.2.1 two.test ONE.test.\n192.0.2.2 x # one.test\n::1\tone.test\none.test", oneHost())); got != "[one.test:192.0.2.1 one.test:::1]" {
		t.Errorf("got %s", got)
	}
}

func FuzzHostSettings(f *testing.F) {
	f.Add("nameserver 192.0.2.1\n192.0.2.1 one.test two.test # three.test\n")
	f.Fuzz(func(t *testing.T, text string) {
		if servers := parseServers(text); len(servers) == 0 || len(servers) > maxServers {
			t.Errorf("got %v", servers)
		}
		for _, entry := range parseHosts(text, oneHost()) {
			if entry.Name != "one.test" || !entry.Address.IsValid() {
				t.Errorf("got %v", entry)
			}
		}
	})
}
