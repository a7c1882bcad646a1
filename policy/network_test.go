package policy

import (
	"net/netip"
	"strings"
	"testing"
)

// Nothing is dialled in this file: these are decisions alone.

func TestAHostRuleHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"Example.COM.": "example.com", " example.com.:0443 ": "example.com:443", "*.Example.com": "*.example.com", "*": "*", "*:443": "*:443",
		"_a.b-c": "_a.b-c", "xn--bcher-kva.example": "xn--bcher-kva.example", "1e100.net": "1e100.net", "0xg": "0xg",
		"192.0.2.1:80": "192.0.2.1:80", "::ffff:192.0.2.1": "192.0.2.1", "192.0.2.1/32": "192.0.2.1", "10.0.0.0/8:22": "10.0.0.0/8:22",
		"2001:DB8::1": "2001:db8::1", "[::1]": "::1", "[::1]:80": "[::1]:80", "fd00::/8": "fd00::/8", "[fd00::/8]:80": "[fd00::/8]:80",
	} {
		if rule, err := ParseHostRule(text); err != nil || rule.String() != want {
			t.Errorf("%q: got %v, %v, want %s", text, rule, err, want)
		}
	}
}

func TestAnAmbiguousHostIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", ".": "empty", "*.": "empty", ":80": "empty", "a..b": "each part", ".a": "each part", "a.b..": "each part",
		strings.Repeat("a", 64): "each part", strings.Repeat("a.", 127) + "a": "longer",
		"a\x00.b": "cannot contain", "a b": "cannot contain", "a@b": "cannot contain", "a%2eb": "cannot contain", "a,b": "cannot contain",
		"bücher.example": "xn--", "\u212aey.example": "xn--", "a\u3002b": "xn--",
		"127.1": "number", "2130706433": "number", "0x7f000001": "number", "0177.0.0.1": "number", "1.2.3.4.": "number", "*.1": "number",
		"*example.com": "first parts", "a.*.com": "first parts", "*.*.com": "first parts",
		"https://a.b": "URL", "a.b/path": "path", "a.b:": "port", "a.b:0": "port", "a.b:65536": "port", "a.b:+1": "port", "a.b:https": "port",
		"10.0.0.1/8": "write 10.0.0.0/8", "::ffff:10.0.0.0/104": "as IPv4", "fe80::1%eth0": "zone", "[a.b]": "not an IP", "224.0.0.1": "multicast",
	} {
		if rule, err := ParseHostRule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v, want an error with %q", text, rule, err, want)
		}
	}
}

func allowing(t *testing.T, rules string) *Network {
	n := new(Network)
	for text := range strings.FieldsSeq(rules) {
		rule, err := ParseHostRule(text)
		if err != nil {
			t.Fatal(err)
		}
		n.Allow = append(n.Allow, rule)
	}
	return n
}

func TestAWildcardKeepsToWholeLabels(t *testing.T) {
	n := allowing(t, "*.example.com exact.org:443 0.0.0.0/0")
	for name, want := range map[HostName]bool{
		"a.example.com": true, "a.b.example.com": true, "exact.org": true,
		"example.com": false, "badexample.com": false, "example.com.evil.org": false, "a.exact.org": false, "": false,
	} {
		if n.MayLookUp(name) != want || n.AllowsName(name, 443) != want || new(Network).MayLookUp(name) {
			t.Errorf("%q: want %t", name, want)
		}
	}
	if n.AllowsName("exact.org", 80) {
		t.Error("a rule's port was ignored")
	}
}

func TestAPrivateAddressMustBeNamedOrPinned(t *testing.T) {
	own := Own{netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("2001:db8::7")}
	open := allowing(t, "* 0.0.0.0/0 ::/0 0.0.0.0/1 128.0.0.0/1 8000::/1 203.0.113.0/24 2001:db8::/32")
	for text := range strings.FieldsSeq(`0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.1 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254
		100.64.0.1 100.100.100.200 192.0.0.192 168.63.129.16 198.18.0.1 240.0.0.1 255.255.255.255 203.0.113.7
		:: ::1 fe80::1 fec0::1 fd00:ec2::254 2001:db8::7 ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::ffff:203.0.113.7 ::127.0.0.1 ::ffff:0:a00:1
		64:ff9b::7f00:1 64:ff9b::a9fe:a9fe 64:ff9b::cb00:7107 64:ff9b:1::1 2002:7f00:1:: 2002:a9fe:a9fe::1 2001:0:1::1`) {
		address := netip.MustParseAddr(text)
		to := netip.AddrPortFrom(address, 80)
		if open.AllowsAddress(to, own) || open.AllowsAnswer("a.test", to, own) {
			t.Errorf("%s is allowed by broad rules", text)
		}
		if named := allowing(t, "a.test "+text); !named.AllowsAddress(to, own) || !named.AllowsAnswer("a.test", to, own) {
			t.Errorf("%s is refused although it is named", text)
		}
		pinned := allowing(t, "a.test b.test")
		pinned.Pins = []Pin{{"a.test", address.Unmap()}, {"c.test", address.Unmap()}}
		if !pinned.AllowsAnswer("a.test", to, own) || pinned.AllowsAnswer("b.test", to, own) || pinned.AllowsAnswer("c.test", to, own) || pinned.AllowsAddress(to, own) {
			t.Errorf("%s: a pin is for its own name, if that is allowed, and for nothing else", text)
		}
	}
	for text := range strings.FieldsSeq("192.0.2.1 172.32.0.1 100.128.0.1 203.0.113.8 2001:db8::8 ::ffff:192.0.2.1 64:ff9b::c000:201") {
		to := netip.AddrPortFrom(netip.MustParseAddr(text), 80)
		if !open.AllowsAddress(to, own) || !allowing(t, "a.test").AllowsAnswer("a.test", to, own) || allowing(t, "a.test").AllowsAddress(to, own) {
			t.Errorf("%s is public", text)
		}
	}
}

func TestAnAddressRuleKeepsToItsRangeAndPort(t *testing.T) {
	n := allowing(t, "10.0.0.0/8:22 192.168.1.0/24 localhost:8000 192.0.0.0/2")
	for to, want := range map[string]bool{
		"10.9.9.9:22": true, "10.9.9.9:23": false, "10.9.9.9:0": false, "192.168.1.9:0": true, "192.168.2.9:80": false,
		"127.0.0.1:8000": true, "[::1]:8000": true, "127.0.0.2:8000": false, "127.0.0.1:8001": false, "224.0.0.251:5353": false,
	} {
		if n.AllowsAddress(netip.MustParseAddrPort(to), nil) != want {
			t.Errorf("%s: want %t", to, want)
		}
	}
}

func TestPinsPortsAndSecretsAreParsed(t *testing.T) {
	check := func(text, want string, got interface{ String() string }, err error) {
		t.Helper()
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v, want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{"DB.test.:127.0.0.1": "db.test:127.0.0.1", "a=[::1]": "a:::1", "a:::ffff:1.2.3.4": "a:1.2.3.4", "a": "", "a:b": "", "*.a:1.2.3.4": ""} {
		got, err := ParsePin(text)
		check(text, want, got, err)
	}
	for text, want := range map[string]string{"80": "80", "8080:80/TCP": "8080:80", "127.0.0.1:1:2/udp": "1:2/udp", "0.0.0.0:1:2": "", "[::]:1:2": "", "0": "", "1/sctp": "", "1:": ""} {
		got, err := ParsePort(text)
		check(text, want, got, err)
	}
	for text, want := range map[string]string{"Key = API.test.:443": "Key=api.test:443", "K=192.0.2.1": "K=192.0.2.1", "K": "", "=a": "", "1K=a": "", "K-1=a": "", "K=*.a": "", "K=*": "", "K=10.0.0.0/8": ""} {
		got, err := ParseSecret(text)
		check(text, want, got, err)
	}
}

func FuzzNetworkRules(f *testing.F) {
	for seed := range strings.FieldsSeq("Example.com.:443 *.a.b * [fd00::/8]:1 10.0.0.0/8 ::ffff:1.2.3.4 0x7f.1 a:::1 8080:80/udp KEY=a.b:1") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		survives(t, text, ParseHostRule)
		survives(t, text, ParsePin)
		survives(t, text, ParsePort)
		survives(t, text, ParseSecret)
		if name, err := ParseHostName(text); err == nil {
			if _, err := netip.ParseAddr(string(name)); err == nil || string(name) != strings.ToLower(strings.TrimSuffix(text, ".")) {
				t.Errorf("%q became the name %q", text, name)
			}
		}
	})
}

// survives checks that a rule means the same once it has been printed.
func survives[T interface {
	comparable
	String() string
}](t *testing.T, text string, parse func(string) (T, error)) {
	if rule, err := parse(text); err == nil {
		if again, err := parse(rule.String()); err != nil || again != rule {
			t.Errorf("%q is %#v, but %q is %#v (%v)", text, rule, rule.String(), again, err)
		}
	}
}
